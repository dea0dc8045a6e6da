"""Boxes with scores and classes, and how the detector's raw output becomes them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge.inference.anchors import LABELS, anchor_grid, decode_xyxy
from edge.inference.preprocess import Letterbox

NMS_IOU = 0.5
MAX_DETECTIONS = 100
FIRST_CANDIDATES = 500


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
    if not len(candidates):
        return Detections(np.empty((0, 4), np.float32), logits[:0], candidates)
    candidates = candidates[np.argsort(-logits[candidates], kind="stable")]
    class_ids, cells = np.divmod(candidates, output.shape[1])
    centres_px, steps_px = anchor_grid(*fit.canvas_hw)
    boxes = decode_xyxy(output[len(LABELS) :, cells].T, centres_px[cells], steps_px[cells]) * fit.scale_xyxy
    boxes = np.minimum(np.maximum(boxes, 0), np.array(fit.source_hw[::-1] * 2, np.float32))
    boxes_xywh = to_xywh(boxes)
    valid = np.flatnonzero(boxes_xywh[:, 2:].min(axis=1) > 0)
    kept = valid[_unsuppressed(boxes_xywh[valid], class_ids[valid])]
    return Detections(boxes[kept], sigmoid(logits[candidates[kept]]), class_ids[kept])


def _unsuppressed(boxes_xywh: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
    """Greedy NMS of boxes that are in order. The first few decide it, unless too few of them are left."""
    count = FIRST_CANDIDATES
    while True:
        first = boxes_xywh[:count].tolist()
        kept = cv2.dnn.NMSBoxesBatched(first, range(len(first), 0, -1), class_ids[:count].tolist(), 0, NMS_IOU)
        if len(kept) >= MAX_DETECTIONS or count >= len(boxes_xywh):
            return np.array(kept[:MAX_DETECTIONS], int)
        count *= 4


def to_xywh(boxes_xyxy: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes_xyxy[:, :2], boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]], axis=1)


def areas(boxes_xyxy: np.ndarray) -> np.ndarray:
    return (boxes_xyxy[..., 2:] - boxes_xyxy[..., :2]).clip(0).prod(axis=-1)


def area_share(box_xyxy: np.ndarray, frame_hw: Sequence[int]) -> float:
    return float(areas(box_xyxy)) / (frame_hw[0] * frame_hw[1])


def hull(boxes_xyxy: Sequence[np.ndarray]) -> np.ndarray:
    boxes = np.array(boxes_xyxy)
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def gap(first_xyxy: np.ndarray, second_xyxy: np.ndarray) -> float:
    """Negative where the boxes overlap."""
    (left_a, top_a, right_a, bottom_a), (left_b, top_b, right_b, bottom_b) = first_xyxy.tolist(), second_xyxy.tolist()
    return max(left_a - right_b, left_b - right_a, top_a - bottom_b, top_b - bottom_a)


def iou_matrix(first_xyxy: np.ndarray, second_xyxy: np.ndarray) -> np.ndarray:
    first, second = first_xyxy[:, None], second_xyxy[None]
    corners = np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])
    shared = areas(np.concatenate(corners, axis=-1))
    return shared / (areas(first) + areas(second) - shared)
