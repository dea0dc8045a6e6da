"""ABPNet (Li, Zhu, Hu and Zhang): the embedding of a prototypical network, with CBAM."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from training.networks.attention import BlockAttention
from training.networks.backbones import MOBILENET_WIDTHS, mobilenet_stages
from training.networks.blocks import Conv

FILTERS = 64
# The length of a normalised embedding, which sets how sharp the softmax over cosines can be.
COSINE_LENGTH = 3.0
PROJECTION_GAIN = 0.1


@dataclass(frozen=True)
class VerifierSpec:
    """The defaults are the paper's. `backbone` may be `mobilenet`, and `distance` may be `cosine`."""

    cbam_blocks: Sequence[int] = (1, 4)
    backbone: str = "conv4"
    distance: str = "euclidean"


class AbpNet(nn.Module):
    """Takes (batch, 64, 64, 3) uint8 BGR crops and returns an embedding of each."""

    def __init__(self, spec: VerifierSpec):
        super().__init__()
        self.spec = spec
        if spec.backbone == "conv4":
            widths = [FILTERS] * 4
            bodies = [[Conv(c_in, FILTERS, nn.ReLU, 3), nn.MaxPool2d(2)] for c_in in (3, *widths[1:])]
        else:
            widths, bodies = [32, *MOBILENET_WIDTHS], [[stage] for stage in mobilenet_stages()]
        # CBAM ends a block, where it has the fewest pixels to gate.
        self.blocks = nn.Sequential(
            *(
                nn.Sequential(*body, BlockAttention(width) if number in spec.cbam_blocks else nn.Identity())
                for number, (body, width) in enumerate(zip(bodies, widths, strict=True), 1)
            )
        )
        self.project = nn.Identity() if spec.backbone == "conv4" else self._keep_pretrained_features(widths[-1])

    def _keep_pretrained_features(self, width: int) -> nn.Module:
        """Open the gates, and give a last layer that at first only scales, so that training starts from ImageNet's."""
        for module in self.blocks.modules():
            if isinstance(module, BlockAttention):
                module.open_gates()
        project = nn.Conv2d(width, width, 1, bias=False)
        project.weight = nn.Parameter(PROJECTION_GAIN * torch.eye(width)[..., None, None])
        return project

    @property
    def stages(self) -> nn.ModuleList:
        """The backbone without its CBAMs."""
        return nn.ModuleList(next(block.children()) for block in self.blocks)

    def forward(self, crops_bgr: Tensor) -> Tensor:
        x = self.project(self.blocks(crops_bgr.float().permute(0, 3, 1, 2) * (1 / 255)))
        embeddings = x.flatten(1) if self.spec.backbone == "conv4" else x.mean((2, 3))
        if self.spec.distance == "cosine":
            # Between vectors of one length, squared distance falls as the cosine rises, so one classifier serves both.
            return embeddings * (COSINE_LENGTH * torch.rsqrt((embeddings * embeddings).sum(1, keepdim=True) + 1e-4))
        return embeddings
