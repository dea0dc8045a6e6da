"""The camera's view on the simulated flight: forest, hills, a plume and its flames, all made from noise."""

from collections.abc import Iterator

import cv2
import numpy as np

from edge.simulation import flight
from edge.telemetry.bearing import focal_length_px, rotation

FRAME_HW = (540, 960)
GROUND_TEXELS, GROUND_M_PER_TEXEL = 1024, 0.6
HAZE_BGR, SKY_BGR = np.array([226, 205, 182], np.float32), np.array([214, 150, 92], np.float32)
HAZE_DISTANCE_M = 3500.0
PLUME_HEIGHT_M, PLUME_WIDTH_M = 120.0, 150.0
PLUME_TEXELS = 256
# Where the fire is across the plume's picture. The wind bends the smoke to the right of it.
PLUME_FOOT_SHARE = 0.25


def fractal_noise(rng: np.random.Generator, side_px: int, feature_px: float, roughness: float = 1.0) -> np.ndarray:
    """A tiling square with mean 0 and deviation 1."""
    frequency = np.hypot(np.fft.fftfreq(side_px)[:, None], np.fft.rfftfreq(side_px)[None])
    spectrum = np.fft.rfft2(rng.standard_normal((side_px, side_px))) / (1 + (frequency * feature_px) ** 2) ** roughness
    noise = np.fft.irfft2(spectrum)
    return ((noise - noise.mean()) / noise.std()).astype(np.float32)


class Scene:
    def __init__(self, seed: int = 0):
        rng = np.random.default_rng(seed)
        height, width = FRAME_HW
        self._focal_px = focal_length_px(width, flight.HFOV_DEG)
        self._ned_from_camera = rotation(flight.HEADING_DEG, flight.MOUNT.pitch_deg, 0)
        self._forest = _forest(rng)
        self._billows = fractal_noise(rng, PLUME_TEXELS, 48, 1.15)
        self._flicker = fractal_noise(rng, PLUME_TEXELS, 9, 0.9)

        rows, columns = np.mgrid[:height, :width].astype(np.float32)
        rays_camera = np.dstack([np.full_like(rows, self._focal_px), columns - width / 2, rows - height / 2])
        north, east, down = np.moveaxis(rays_camera @ self._ned_from_camera.T.astype(np.float32), 2, 0)
        to_ground = flight.HEIGHT_M / np.maximum(down, 1.0)
        self._north_m, self._east_m = north * to_ground, east * to_ground
        clear = np.exp(-np.hypot(self._north_m, self._east_m) / HAZE_DISTANCE_M)

        # Sky and hills are so far off that the flight does not move them.
        elevation = -down / self._focal_px
        backdrop = HAZE_BGR + (SKY_BGR - HAZE_BGR) * (elevation[..., None] / 0.2).clip(0, 1) ** 0.7
        relief = fractal_noise(rng, width, 40, 0.9)[:height]
        for crest, nearness in ((0.022, 0.3), (-0.004, 0.45), (-0.04, 0.62)):
            ridge = crest + 0.008 * fractal_noise(rng, width, 250, 1.1)[0]
            hill = (nearness + 0.025 * relief)[..., None] * (np.array([58, 72, 44], np.float32) - HAZE_BGR) + HAZE_BGR
            backdrop = np.where((elevation < ridge)[..., None], hill, backdrop)
        self._ground_share = (clear * ((-0.045 - elevation) / 0.05).clip(0, 1)).astype(np.float32)
        self._backdrop = backdrop.astype(np.uint8)

    def render(self, time_s: float) -> np.ndarray:
        north_m, east_m = flight.north_east_m(time_s)
        texels = (-(self._north_m + north_m) / GROUND_M_PER_TEXEL, (self._east_m + east_m) / GROUND_M_PER_TEXEL / 2)
        ground = cv2.remap(self._forest, *texels, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
        frame = cv2.blendLinear(ground, self._backdrop, self._ground_share, 1 - self._ground_share)

        ahead_m, right_m, below_m = np.array([-north_m, -east_m, flight.HEIGHT_M]) @ self._ned_from_camera
        px_per_m = self._focal_px / ahead_m
        foot_x, foot_y = FRAME_HW[1] / 2 + right_m * px_per_m, FRAME_HW[0] / 2 + below_m * px_per_m
        width_px, height_px = PLUME_WIDTH_M * px_per_m, PLUME_HEIGHT_M * px_per_m
        placing = np.array(
            [
                [width_px / PLUME_TEXELS, 0, foot_x - PLUME_FOOT_SHARE * width_px],
                [0, height_px / PLUME_TEXELS, foot_y - height_px],
            ]
        )
        colour, opacity = (cv2.warpAffine(layer, placing, FRAME_HW[::-1]) for layer in self._plume(time_s))
        return cv2.blendLinear(colour, frame, opacity, 1 - opacity)

    def _plume(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = (np.mgrid[:PLUME_TEXELS, :PLUME_TEXELS] / (PLUME_TEXELS - 1)).astype(np.float32)
        up, across = 1 - rows, columns - PLUME_FOOT_SHARE
        billows = np.roll(self._billows, -round(12 * time_s), axis=0)
        from_axis = np.abs(across - 0.38 * up**1.4) / (0.05 + 0.24 * up)
        density = (1.7 * (1 - from_axis + 0.24 * billows)).clip(0, 1)
        opacity = 0.96 * density * ((0.98 - up + 0.04 * billows) * 3.5).clip(0, 1) * (up * 30).clip(0, 1)
        opacity *= (12 * np.minimum(rows, 1 - columns)).clip(0, 1)
        sunlit = billows - np.roll(billows, (5, 4), axis=(0, 1))
        grey = 118 + 85 * up**0.6 + 13 * sunlit + 8 * billows - 75 * (across - 0.38 * up**1.4) / (0.3 + up)
        colour = grey[..., None] * np.array([0.96, 0.98, 1.0], np.float32)

        flicker = np.roll(self._flicker, -round(45 * time_s), axis=0)
        heat = (1.15 - np.hypot(across / 0.085, (up - 0.02) / 0.11) + 0.2 * flicker).clip(0, 1) * (up * 60).clip(0, 1)
        flame = np.dstack([20 + 150 * heat**3, 60 + 190 * heat, 225 + 30 * heat])
        glow = (4 * heat).clip(0, 1)
        colour += glow[..., None] * (flame - colour)
        return colour.clip(0, 255).astype(np.uint8), np.maximum(opacity, glow).astype(np.float32)


def _forest(rng: np.random.Generator) -> np.ndarray:
    crowns, stands = fractal_noise(rng, GROUND_TEXELS, 9, 1.4), fractal_noise(rng, GROUND_TEXELS, 200)
    light = 1 + 0.2 * crowns + 0.2 * (crowns - np.roll(crowns, (-2, 2), axis=(0, 1))) + 0.08 * stands
    green_bgr = np.array([34, 68, 44]) + stands[..., None].clip(0) * np.array([2, 9, 14])
    return (green_bgr * light[..., None]).clip(0, 255).astype(np.uint8)


def sample_frames(count: int) -> Iterator[np.ndarray]:
    """Frames spread evenly over the flight."""
    return map(Scene().render, np.linspace(0, flight.DURATION_S, count).tolist())
