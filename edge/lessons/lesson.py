"""A lesson: crops of one thing, under a name. It keeps crops, not embeddings, so that any model can read it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.inference.anchors import LABELS
from edge.inference.detections import area_share, hull
from edge.inference.findings import Finding
from edge.inference.preprocess import crop_box
from edge.inference.verifier import Taught
from edge.inference.vision import Infer, embed_crops

MAX_CROPS_PER_FRAME = 12
# Flame and smoke that are both this sure, in one frame, are a fire: what only looks like one is seldom both.
SURE_SCORE = 0.4


@dataclass(frozen=True)
class Example:
    """What one frame shows of the thing. `extent` is the share of the frame that it covers."""

    crops: Sequence[np.ndarray]
    extent: float
    has_flame_and_smoke: bool = False

    @classmethod
    def cut(cls, image_bgr: np.ndarray, findings: Sequence[Finding]) -> "Example":
        boxes_xyxy = [each.box_xyxy for each in findings[:MAX_CROPS_PER_FRAME]]
        sure_labels = {each.label for each in findings if each.score >= SURE_SCORE}
        extent = area_share(hull(boxes_xyxy), image_bgr.shape[:2])
        return cls([crop_box(image_bgr, box) for box in boxes_xyxy], extent, sure_labels == set(LABELS))


@dataclass(frozen=True)
class Lesson:
    name: str
    examples: Sequence[Example]

    def embedded(self, verifier: Infer) -> Taught:
        crops = [crop for example in self.examples for crop in example.crops]
        extent = max(example.extent for example in self.examples)
        return Taught(self.name, np.array(embed_crops(verifier, crops)), extent)
