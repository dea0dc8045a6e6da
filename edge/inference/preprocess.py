"""The one definition of what the networks see: uint8, BGR, channels last. Scaling to 0..1 is inside the graphs."""

from collections.abc import Sequence

import cv2
import numpy as np

from edge.inference.anchors import STRIDES_PX

PAD_GREY = 114
INTERPOLATION = cv2.INTER_LINEAR
SIZE_STEP_PX = STRIDES_PX[-1]
CROP_PX = 64
# The share of a box's side added on each edge of a crop: smoke is told from cloud by what it rises from.
CROP_MARGIN = 0.15


def letterbox(image_bgr: np.ndarray, long_side_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Scale to the long side, then pad right and bottom to a multiple of 32.

    Also returns the source pixels per network pixel, as (x, y, x, y).
    """
    source_h, source_w = image_bgr.shape[:2]
    zoom = long_side_px / max(source_h, source_w)
    height, width = max(1, round(source_h * zoom)), max(1, round(source_w * zoom))
    canvas = np.empty((height + -height % SIZE_STEP_PX, width + -width % SIZE_STEP_PX, 3), np.uint8)
    cv2.resize(image_bgr, (width, height), dst=canvas[:height, :width], interpolation=INTERPOLATION)
    canvas[height:] = PAD_GREY
    canvas[:, width:] = PAD_GREY
    return canvas, np.array([source_w / width, source_h / height] * 2, np.float32)


def shrink_crop(image_bgr: np.ndarray) -> np.ndarray:
    """A picture of any shape as the verifier's square input."""
    # Sampling to twice the size and averaging limits aliasing at a cost that does not grow with a 4K box.
    double = cv2.resize(image_bgr, (2 * CROP_PX, 2 * CROP_PX), interpolation=INTERPOLATION)
    return cv2.resize(double, (CROP_PX, CROP_PX), interpolation=cv2.INTER_AREA)


def crop_box(image_bgr: np.ndarray, box_xyxy: Sequence[float] | np.ndarray) -> np.ndarray:
    """The verifier's input for one box of the full-size frame."""
    height, width = image_bgr.shape[:2]
    x1, y1, x2, y2 = box_xyxy
    margin_x, margin_y = CROP_MARGIN * (x2 - x1), CROP_MARGIN * (y2 - y1)
    left, top = min(max(int(x1 - margin_x), 0), width - 1), min(max(int(y1 - margin_y), 0), height - 1)
    return shrink_crop(image_bgr[top : int(y2 + margin_y) + 1, left : int(x2 + margin_x) + 1])
