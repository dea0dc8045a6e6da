"""ABPNet (Li, Zhu, Hu and Zhang): the embedding of a prototypical network, with CBAM."""

from dataclasses import dataclass

from torch import Tensor, nn

from training.networks.attention import BlockAttention
from training.networks.blocks import Conv

FILTERS = 64


@dataclass(frozen=True)
class VerifierSpec:
    cbam_blocks: tuple[int, ...] = (1, 4)


class AbpNet(nn.Module):
    """Takes (batch, 64, 64, 3) uint8 BGR crops and returns (batch, 1024) embeddings."""

    def __init__(self, spec: VerifierSpec):
        super().__init__()
        self.spec = spec
        # CBAM follows the pooling, where it has a quarter of the pixels to gate.
        self.blocks = nn.Sequential(
            *(
                nn.Sequential(
                    Conv(3 if number == 1 else FILTERS, FILTERS, nn.ReLU, 3),
                    nn.MaxPool2d(2),
                    BlockAttention(FILTERS) if number in spec.cbam_blocks else nn.Identity(),
                )
                for number in (1, 2, 3, 4)
            )
        )

    def forward(self, crops_bgr: Tensor) -> Tensor:
        return self.blocks(crops_bgr.float().permute(0, 3, 1, 2) * (1 / 255)).flatten(1)
