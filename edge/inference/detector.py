"""Fire and smoke boxes for one frame."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edge.inference.detections import Detections, decode_detections
from edge.inference.preprocess import letterbox

Infer = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Detector:
    """`infer` is the network on any back end: a batch of letterboxed pictures in, raw outputs out."""

    infer: Infer
    long_side_px: int
    min_score: float

    def __call__(self, image_bgr: np.ndarray) -> Detections:
        canvas, scale_xyxy = letterbox(image_bgr, self.long_side_px)
        output = self.infer(canvas[None])[0]
        return decode_detections(output, canvas.shape[:2], image_bgr.shape[:2], scale_xyxy, self.min_score)
