"""The camera's view on the simulated flight: forest, hills, a plume and its flames, all made from noise."""

from collections.abc import Iterator

import cv2
import numpy as np

from edge.geo.lens import focal_length_px
from edge.geo.rotations import rotation
from edge.simulation import flight
from edge.simulation.noise import fractal_noise
from edge.simulation.plume import Look, Plume

FRAME_HW = (540, 960)
GROUND_TEXELS, GROUND_M_PER_TEXEL = 1024, 0.6
HAZE_BGR, SKY_BGR = np.array([226, 205, 182], np.float32), np.array([214, 150, 92], np.float32)
HAZE_DISTANCE_M = 3500.0
PLUME_HEIGHT_M, PLUME_WIDTH_M = 120.0, 150.0


class Scene:
    def __init__(self, seed: int = 0):
        rng = np.random.default_rng(seed)
        height, width = FRAME_HW
        self._focal_px = focal_length_px(width, flight.HFOV_DEG)
        self._ned_from_camera = rotation(flight.HEADING_DEG, flight.MOUNT.pitch_deg, 0)
        self._forest = _forest(rng)
        self._plume = Plume(rng, Look())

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
        self._plume.draw(frame, (foot_x, foot_y), (PLUME_WIDTH_M * px_per_m, PLUME_HEIGHT_M * px_per_m), time_s)
        return frame


def _forest(rng: np.random.Generator) -> np.ndarray:
    crowns, stands = fractal_noise(rng, GROUND_TEXELS, 9, 1.4), fractal_noise(rng, GROUND_TEXELS, 200)
    light = 1 + 0.2 * crowns + 0.2 * (crowns - np.roll(crowns, (-2, 2), axis=(0, 1))) + 0.08 * stands
    green_bgr = np.array([34, 68, 44]) + stands[..., None].clip(0) * np.array([2, 9, 14])
    return (green_bgr * light[..., None]).clip(0, 255).astype(np.uint8)


def sample_frames(count: int) -> Iterator[np.ndarray]:
    """Frames spread evenly over the flight."""
    return map(Scene().render, np.linspace(0, flight.DURATION_S, count).tolist())
