"""The compass direction of a pixel, for a pinhole camera that is fixed to its carrier.

Every frame here is forward-right-down. Angles apply in the order yaw, pitch, roll.
"""

import math

import cv2
import numpy as np

from edge.config.schema import Mount

# Closer to straight down than this, a small error in attitude swings the bearing anywhere.
MIN_FROM_VERTICAL_DEG = 3.0


def rotation(yaw_deg: float, pitch_deg: float, roll_deg: float) -> np.ndarray:
    """Takes vectors from the turned frame to the frame that it was turned in."""
    turns = np.radians([[0, 0, yaw_deg], [0, pitch_deg, 0], [roll_deg, 0, 0]])
    return np.linalg.multi_dot([cv2.Rodrigues(turn)[0] for turn in turns])


def focal_length_px(width_px: int, hfov_deg: float) -> float:
    return width_px / 2 / math.tan(math.radians(hfov_deg) / 2)


def bearing_deg(
    pixel_xy: tuple[float, float],
    frame_hw: tuple[int, ...],
    hfov_deg: float,
    mount: Mount,
    yaw_pitch_roll_deg: tuple[float, float, float],
) -> float | None:
    height, width = frame_hw
    ray_camera = np.array([focal_length_px(width, hfov_deg), pixel_xy[0] - width / 2, pixel_xy[1] - height / 2])
    ned_from_camera = rotation(*yaw_pitch_roll_deg) @ rotation(mount.yaw_deg, mount.pitch_deg, mount.roll_deg)
    north, east, down = ned_from_camera @ ray_camera
    if math.degrees(math.atan2(math.hypot(north, east), abs(down))) < MIN_FROM_VERTICAL_DEG:
        return None
    return math.degrees(math.atan2(east, north)) % 360
