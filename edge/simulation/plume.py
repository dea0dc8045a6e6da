"""A rendered plume, and laying one over a picture."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge.simulation.noise import fractal_noise

# Where the fire is across the plume's square. The wind bends the smoke to the right of it.
FOOT_SHARE = 0.25
# The plume's box holds the smoke that is at least this share as opaque as its thickest part.
BOXED_OPACITY_SHARE = 0.2


@dataclass(frozen=True)
class Look:
    """Lengths are shares of the plume's square."""

    lean: float = 0.38
    spread: float = 0.24
    raggedness: float = 0.24
    sharpness: float = 1.7
    opacity: float = 0.96
    # The share of its opacity that the smoke has lost by the top.
    thinning: float = 0.0
    tint_bgr: tuple[float, float, float] = (0.96, 0.98, 1.0)
    shading: float = 1.0
    has_flame: bool = True


class Plume:
    def __init__(self, rng: np.random.Generator, look: Look, side_px: int = 256):
        self._look, self._side_px = look, side_px
        self._billows = fractal_noise(rng, side_px, side_px * 0.1875, 1.15)
        self._flicker = fractal_noise(rng, side_px, side_px * 0.035, 0.9) if look.has_flame else None

    def layers(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """The colour and the opacity of the plume's square."""
        look, side_px = self._look, self._side_px
        rows, columns = (np.mgrid[:side_px, :side_px] / (side_px - 1)).astype(np.float32)
        up, across = 1 - rows, columns - FOOT_SHARE
        billows = np.roll(self._billows, -round(0.047 * side_px * time_s), axis=0)
        off_axis = across - look.lean * up**1.4
        density = look.sharpness * (1 - np.abs(off_axis) / (0.05 + look.spread * up) + look.raggedness * billows)
        opacity = look.opacity * density.clip(0, 1) * (1 - look.thinning * up)
        opacity *= ((0.98 - up + look.raggedness / 6 * billows) * 3.5).clip(0, 1) * (up * 30).clip(0, 1)
        opacity *= (12 * np.minimum(rows, np.minimum(columns, 1 - columns))).clip(0, 1)
        sunlit = billows - np.roll(billows, (side_px // 50, side_px // 64), axis=(0, 1))
        relief = 85 * up**0.6 - 62 + 13 * sunlit + 8 * billows - 75 * off_axis / (0.3 + up)
        colour = (180 + look.shading * relief)[..., None] * np.array(look.tint_bgr, np.float32)
        if self._flicker is not None:
            flicker = np.roll(self._flicker, -round(0.176 * side_px * time_s), axis=0)
            heat = (1.15 - np.hypot(across / 0.085, (up - 0.02) / 0.11) + 0.2 * flicker).clip(0, 1)
            heat *= (up * 60).clip(0, 1)
            glow = (4 * heat).clip(0, 1)
            colour += glow[..., None] * (np.dstack([20 + 150 * heat**3, 60 + 190 * heat, 225 + 30 * heat]) - colour)
            opacity = np.maximum(opacity, glow)
        return colour.clip(0, 255).astype(np.uint8), opacity.astype(np.float32)

    def draw(
        self, image_bgr: np.ndarray, foot_xy: tuple[float, float], size_wh: tuple[float, float], time_s: float = 0.0
    ) -> np.ndarray | None:
        """Blend the plume into the picture, and return its box, if any shows. A negative width bends it left."""
        (foot_x, foot_y), (width_px, height_px) = foot_xy, size_wh
        origin_x = foot_x - FOOT_SHARE * width_px
        left, right = np.sort([origin_x, origin_x + width_px]).clip(0, image_bgr.shape[1]).astype(int).tolist()
        top, bottom = np.array([foot_y - height_px, foot_y + 1]).clip(0, image_bgr.shape[0]).astype(int).tolist()
        region = image_bgr[top:bottom, left:right]
        if not region.size:
            return None
        scale_x, scale_y = width_px / self._side_px, height_px / self._side_px
        placing = np.array([[scale_x, 0, origin_x - left], [0, scale_y, foot_y - height_px - top]])
        colour, opacity = self.layers(time_s)
        boxed_opacity = BOXED_OPACITY_SHARE * opacity.max()
        colour, opacity = (cv2.warpAffine(layer, placing, region.shape[1::-1]) for layer in (colour, opacity))
        region[:] = cv2.blendLinear(colour, region, opacity, 1 - opacity)
        x, y, width, height = cv2.boundingRect((opacity > boxed_opacity).astype(np.uint8))
        return np.array([left + x, top + y, left + x + width, top + y + height], np.float32) if width else None
