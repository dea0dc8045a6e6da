"""The four attention parts: transformer block, coordinate attention, ASFF and CBAM."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from training.networks.blocks import Activation, Conv

HEAD_CHANNELS = 32


class TransformerBlock(nn.Module):
    """Position encoding, self-attention and an MLP over the cells of a feature map.

    The encoding is a depthwise convolution, so it fits any input size. The norms are batch norms, which fold into
    the convolutions at export.
    """

    def __init__(self, channels: int, act: Activation):
        super().__init__()
        self.heads = channels // HEAD_CHANNELS
        self.position = Conv(channels, channels, nn.Identity, 3, groups=channels)
        self.qkv = Conv(channels, 3 * channels, nn.Identity)
        self.project = Conv(channels, channels, nn.Identity)
        self.mlp = nn.Sequential(Conv(channels, 2 * channels, act), Conv(2 * channels, channels, nn.Identity))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.position(x)
        query, key, value = self.qkv(x).reshape(x.shape[0], 3 * self.heads, HEAD_CHANNELS, -1).split(self.heads, dim=1)
        weights = ((query * HEAD_CHANNELS**-0.5).transpose(2, 3) @ key).softmax(dim=3)
        x = x + self.project((weights @ value.transpose(2, 3)).transpose(2, 3).reshape(x.shape))
        return x + self.mlp(x)


class CoordinateAttention(nn.Module):
    """Gates each channel by row and by column (Hou et al. 2021)."""

    def __init__(self, channels: int, act: Activation, reduction: int = 8):
        super().__init__()
        hidden = max(16, channels // reduction)
        self.shared = Conv(channels, hidden, act)
        self.row_gate = nn.Conv2d(hidden, channels, 1)
        self.column_gate = nn.Conv2d(hidden, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        height = x.shape[2]
        joined = self.shared(torch.cat([x.mean(3, keepdim=True), x.mean(2, keepdim=True).transpose(2, 3)], dim=2))
        rows, columns = joined[:, :, :height], joined[:, :, height:].transpose(2, 3)
        return x * self.row_gate(rows).sigmoid() * self.column_gate(columns).sigmoid()


class AdaptiveFusion(nn.Module):
    """ASFF (Liu et al. 2019): one level's features become a per-pixel softmax blend of all three levels."""

    def __init__(self, level: int, widths: Sequence[int], act: Activation):
        super().__init__()
        self.upsampling = [2 ** max(source - level, 0) for source in range(len(widths))]
        self.adapt = nn.ModuleList(
            nn.Sequential(
                nn.MaxPool2d(2 ** (level - source)) if source < level else nn.Identity(),
                Conv(width, widths[level], act) if source != level else nn.Identity(),
            )
            for source, width in enumerate(widths)
        )
        self.logit = nn.ModuleList(nn.Conv2d(widths[level], 1, 1) for _ in widths)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        features, logits = [], []
        for x, adapt, logit, factor in zip(levels, self.adapt, self.logit, self.upsampling, strict=True):
            # Coarser levels are convolved before they are enlarged, where they have fewer pixels.
            adapted = adapt(x)
            features.append(upsample(adapted, factor))
            logits.append(upsample(logit(adapted), factor))
        alpha, beta, gamma = torch.cat(logits, dim=1).softmax(dim=1).split(1, dim=1)
        return features[0] * alpha + features[1] * beta + features[2] * gamma


def upsample(x: Tensor, factor: int) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="nearest") if factor > 1 else x


class BlockAttention(nn.Module):
    """CBAM (Woo et al. 2018): a gate for each channel, then a gate for each pixel."""

    def __init__(self, channels: int, reduction: int = 8):
        super().__init__()
        hidden = channels // reduction
        self.mlp = nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1))
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, x: Tensor) -> Tensor:
        x = x * (self.mlp(x.mean((2, 3), keepdim=True)) + self.mlp(x.amax((2, 3), keepdim=True))).sigmoid()
        return x * self.spatial(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], dim=1)).sigmoid()
