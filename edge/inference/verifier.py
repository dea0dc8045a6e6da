"""ABPNet at run time: is this crop smoke, or one of the things that look like it?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge.inference.detector import Infer
from edge.inference.engines import VERIFIER_MAX_BATCH
from edge.inference.preprocess import crop_box
from edge.inference.prototypes import prototype_logits

SMOKE = "smoke"


@dataclass(frozen=True)
class Verdict:
    """The nearest class with its probability, and the probability of smoke, which alone decides."""

    label: str
    probability: float
    smoke_probability: float


def embed(infer: Infer, crops: Sequence[np.ndarray]) -> np.ndarray:
    batches = (crops[start : start + VERIFIER_MAX_BATCH] for start in range(0, len(crops), VERIFIER_MAX_BATCH))
    return np.concatenate([infer(np.stack(batch)) for batch in batches])


class Verifier:
    """`support` holds each class's example embeddings."""

    def __init__(self, infer: Infer, support: Mapping[str, np.ndarray]):
        self._infer = infer
        self._labels = sorted(support)
        self._prototypes = np.stack([support[label].mean(axis=0, dtype=np.float32) for label in self._labels])

    def __call__(self, image_bgr: np.ndarray, boxes_xyxy: np.ndarray) -> list[Verdict]:
        return self.judge([crop_box(image_bgr, box) for box in boxes_xyxy])

    def judge(self, crops: Sequence[np.ndarray]) -> list[Verdict]:
        if not crops:
            return []
        logits = prototype_logits(embed(self._infer, crops), self._prototypes).astype(np.float64)
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        rows, smoke = weights / weights.sum(axis=1, keepdims=True), self._labels.index(SMOKE)
        return [Verdict(self._labels[row.argmax()], float(row.max()), float(row[smoke])) for row in rows]
