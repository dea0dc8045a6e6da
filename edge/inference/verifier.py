"""ABPNet's classifier at run time: is this embedding smoke, or one of the things that look like it?"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import load

from edge.bundle import SUPPORT_FILE, Bundle
from edge.inference.anchors import SMOKE
from edge.inference.prototypes import prototype_logits


@dataclass(frozen=True)
class Verdict:
    """The nearest class with its probability, and the probability of smoke, which alone decides."""

    label: str
    probability: float
    smoke_probability: float


class Verifier:
    """`support` holds each class's example embeddings."""

    def __init__(self, support: Mapping[str, np.ndarray]):
        self._labels = sorted(support)
        self._prototypes = np.stack([support[label].mean(axis=0, dtype=np.float32) for label in self._labels])

    @classmethod
    def of(cls, bundle: Bundle) -> "Verifier":
        return cls(load(bundle.read(SUPPORT_FILE)))

    def __call__(self, embedding: np.ndarray) -> Verdict:
        logits = prototype_logits(embedding[None], self._prototypes)[0].astype(np.float64)
        weights = np.exp(logits - logits.max())
        shares = weights / weights.sum()
        return Verdict(self._labels[shares.argmax()], float(shares.max()), float(shares[self._labels.index(SMOKE)]))
