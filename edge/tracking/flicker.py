"""Flame changes its shape from one frame to the next. A lamp, a roof or a rock does not, however the camera moves."""

from dataclasses import replace

import cv2
import numpy as np

from edge.cameras.frame import Frame
from edge.inference.anchors import FIRE
from edge.inference.findings import Finding
from edge.tracking.framing import Observation

MAX_GAP_S = 0.25
# A box that is surer than this needs no help.
MAX_SCORE, MAX_BOXES = 0.5, 4
# The box is sampled to the first size, and looked for in the previous frame within the second.
BOX_PX, SEARCH_PX = 20, 32
# One minus the best correlation: no flicker up to the first, and full from the second.
MISMATCH = (0.04, 0.15)
# In a flat box, noise alone would be a mismatch.
MIN_CONTRAST_LEVELS = 8.0


class Flicker:
    def __init__(self) -> None:
        self._previous: Frame | None = None

    def __call__(self, seen: Observation) -> Observation:
        previous, frame = self._previous, seen.frame
        self._previous = frame
        if (
            not previous
            or frame.clock_s - previous.clock_s > MAX_GAP_S
            or previous.image_bgr.shape != frame.image_bgr.shape
        ):
            return seen
        findings = list(seen.findings)
        for at in [at for at, each in enumerate(findings) if each.label == FIRE and each.score < MAX_SCORE][:MAX_BOXES]:
            change = max(findings[at].change, _flicker(previous.image_bgr, seen, findings[at]))
            findings[at] = replace(findings[at], change=change)
        return replace(seen, findings=findings)


def _flicker(previous_bgr: np.ndarray, seen: Observation, finding: Finding) -> float:
    centre_xy, size_wh = (finding.box_xyxy[:2] + finding.box_xyxy[2:]) / 2, finding.box_xyxy[2:] - finding.box_xyxy[:2]
    zoom_xy, before_xy = BOX_PX / np.maximum(size_wh, 8), centre_xy
    if (motion := seen.framing.motion) is not None:
        long_side_px = max(previous_bgr.shape[:2])
        before_xy = long_side_px * (cv2.invertAffineTransform(motion) @ [*(centre_xy / long_side_px), 1])
    now = _patch(seen.frame.image_bgr, centre_xy, zoom_xy, BOX_PX)
    if now.std() < MIN_CONTRAST_LEVELS:
        return 0.0
    best = cv2.matchTemplate(_patch(previous_bgr, before_xy, zoom_xy, SEARCH_PX), now, cv2.TM_CCOEFF_NORMED).max()
    return float(np.interp(1 - best, MISMATCH, (0, 1)))


def _patch(image_bgr: np.ndarray, centre_xy: np.ndarray, zoom_xy: np.ndarray, side_px: int) -> np.ndarray:
    # Sampled at twice the size and averaged, so that fine texture does not alias into a mismatch.
    placing = np.column_stack([np.diag(2 * zoom_xy), side_px - 2 * zoom_xy * centre_xy])
    double = cv2.warpAffine(image_bgr, placing, (2 * side_px, 2 * side_px), borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(cv2.cvtColor(double, cv2.COLOR_BGR2GRAY), (side_px, side_px), interpolation=cv2.INTER_AREA)
