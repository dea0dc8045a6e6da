"""What a camera's pictures say about the camera. Pictures and a time go in; there is no I/O."""

import math
from typing import Literal

import cv2
import numpy as np

Condition = Literal["ok", "night", "black", "covered", "frozen", "smeared"]

SAMPLE_PX = 320
BLACK_LEVEL = 20
NIGHT_LEVEL = 35
# A camera in its infrared mode gives grey pictures.
MONOCHROME_LEVELS = 1.0
# The strongest edge, in grey levels, that a bag, snow or dense fog leaves. The corners may hold a printed clock.
COVERED_EDGE_LEVELS, COVERED_PERCENTILE = 4, 99.5
# A sensor's noise changes some pixel in every few seconds, even through a video codec.
FROZEN_S = 8.0
# A decoder fills what it lost by repeating the last good row to the bottom, or with pure green.
SMEARED_ROWS_SHARE = 0.15
SMEARED_STREAK_LEVELS = 4.0


def sample_of(image_bgr: np.ndarray) -> np.ndarray:
    step = -(-max(image_bgr.shape[:2]) // SAMPLE_PX)
    size_wh = [max(1, side // step) for side in image_bgr.shape[1::-1]]
    return cv2.resize(image_bgr, size_wh, interpolation=cv2.INTER_NEAREST)


def is_monochrome(sample_bgr: np.ndarray) -> bool:
    return bool(cv2.absdiff(sample_bgr[..., 0], sample_bgr[..., 2]).mean() < MONOCHROME_LEVELS)


class ConditionWatcher:
    def __init__(self) -> None:
        self._previous, self._changed_s = np.empty(0, np.uint8), -math.inf

    def __call__(self, image_bgr: np.ndarray, clock_s: float) -> Condition:
        sample = sample_of(image_bgr)
        if not np.array_equal(sample, self._previous):
            self._previous, self._changed_s = sample, clock_s
        grey = cv2.blur(cv2.cvtColor(sample, cv2.COLOR_BGR2GRAY), (3, 3))
        height = len(grey)
        middle = grey[height // 8 : height - height // 8]
        if middle.max() < BLACK_LEVEL:
            return "black"
        if _is_smeared(sample):
            return "smeared"
        is_dark = grey.mean() < NIGHT_LEVEL
        edges = cv2.absdiff(middle, cv2.blur(middle, (9, 9)))
        if not is_dark and (edges > COVERED_EDGE_LEVELS).mean() < 1 - COVERED_PERCENTILE / 100:
            return "covered"
        if clock_s - self._changed_s >= FROZEN_S:
            return "frozen"
        return "night" if is_dark or is_monochrome(sample) else "ok"


def _is_smeared(sample_bgr: np.ndarray) -> bool:
    bottom = sample_bgr[-max(2, round(SMEARED_ROWS_SHARE * len(sample_bgr))) :]
    if min(bottom.shape[:2]) < 2 or cv2.absdiff(bottom[1:], bottom[:-1]).mean() > 0.2:
        return False
    blue, green, red = bottom[0].mean(axis=0)
    return bool(
        max(blue, red) < 16 < 100 < green or np.abs(np.diff(bottom[0, :, 1].astype(int))).mean() > SMEARED_STREAK_LEVELS
    )
