"""Boxes with scores and classes, and how the detector's raw output becomes them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from edge.inference.anchors import LABELS, anchor_grid, decode_xyxy
from edge.inference.preprocess import Letterbox

NMS_IOU = 0.5
MAX_DETECTIONS = 100


@dataclass(frozen=True)
class Detections:
    """Parallel arrays, best score first, in source pixels."""

    boxes_xyxy: np.ndarray
    scores: np.ndarray
    class_ids: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: np.ndarray | slice) -> "Detections":
        return Detections(self.boxes_xyxy[index], self.scores[index], self.class_ids[index])

    @property
    def labels(self) -> list[str]:
        return [LABELS[class_id] for class_id in self.class_ids]

    def labelled(self, labels: Collection[str]) -> "Detections":
        return self[np.array([label in labels for label in self.labels], bool)]


def sigmoid(logits: np.ndarray) -> np.ndarray:
    # tanh cannot overflow, where exp can.
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def logit(score: float) -> float:
    return -math.inf if score <= 0 else math.inf if score >= 1 else math.log(score / (1 - score))


def decode_detections(output: np.ndarray, fit: Letterbox, min_score: float) -> Detections:
    """Threshold one picture's (6, cells) output, then decode and suppress what is left."""
    logits = output[: len(LABELS)].ravel()
    candidates = np.flatnonzero(logits >= np.float32(logit(min_score)))
    candidates = candidates[np.argsort(-logits[candidates], kind="stable")]
    class_ids, cells = np.divmod(candidates, output.shape[1])
    centres_px, steps_px = anchor_grid(*fit.canvas_hw)
    boxes = decode_xyxy(output[len(LABELS) :, cells].T, centres_px[cells], steps_px[cells]) * fit.scale_xyxy
    boxes = boxes.clip(0, np.array(fit.source_hw[::-1] * 2, np.float32))
    found = Detections(boxes, sigmoid(logits[candidates]), class_ids)
    rest = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1))
    kept: list[int] = []
    while len(rest) and len(kept) < MAX_DETECTIONS:
        best, rest = rest[0], rest[1:]
        kept.append(best)
        rest = rest[(class_ids[rest] != class_ids[best]) | (iou_matrix(boxes[best, None], boxes[rest])[0] <= NMS_IOU)]
    return found[np.array(kept, int)]


def to_xywh(boxes_xyxy: np.ndarray) -> np.ndarray:
    return np.hstack([boxes_xyxy[:, :2], boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]])


def areas(boxes_xyxy: np.ndarray) -> np.ndarray:
    return (boxes_xyxy[..., 2:] - boxes_xyxy[..., :2]).clip(0).prod(axis=-1)


def area_share(box_xyxy: np.ndarray, frame_hw: Sequence[int]) -> float:
    return float(areas(box_xyxy)) / (frame_hw[0] * frame_hw[1])


def hull(boxes_xyxy: Sequence[np.ndarray]) -> np.ndarray:
    boxes = np.array(boxes_xyxy)
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def iou_matrix(first_xyxy: np.ndarray, second_xyxy: np.ndarray) -> np.ndarray:
    first, second = first_xyxy[:, None], second_xyxy[None]
    corners = np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])
    shared = areas(np.concatenate(corners, axis=-1))
    return shared / (areas(first) + areas(second) - shared)
