"""Boxes with scores and classes, and how the detector's raw output becomes them."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge.inference.anchors import LABELS, anchor_grid, decode_xyxy

NMS_IOU = 0.5
MAX_DETECTIONS = 100
MAX_CANDIDATES = 2000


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


def decode_detections(
    output: np.ndarray, input_hw: tuple[int, ...], source_hw: tuple[int, ...], scale_xyxy: np.ndarray, min_score: float
) -> Detections:
    """Threshold one picture's (6, cells) output, then decode and suppress what is left."""
    # tanh cannot overflow, where exp can.
    all_scores = 0.5 + 0.5 * np.tanh(0.5 * output[: len(LABELS)].ravel())
    candidates = np.flatnonzero(all_scores >= min_score)
    candidates = candidates[np.argsort(-all_scores[candidates], kind="stable")[:MAX_CANDIDATES]]
    class_ids, cells = np.divmod(candidates, output.shape[1])
    centres_px, steps_px = anchor_grid(*input_hw)
    boxes = decode_xyxy(output[len(LABELS) :, cells].T, centres_px[cells], steps_px[cells]) * scale_xyxy
    boxes = boxes.clip(0, np.array(source_hw[::-1] * 2, np.float32))
    found = Detections(boxes, all_scores[candidates], class_ids)[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
    if len(found) < 2:
        return found
    kept = cv2.dnn.NMSBoxesBatched(to_xywh(found.boxes_xyxy), found.scores, found.class_ids, 0.0, NMS_IOU)  # type: ignore[arg-type]
    return found[np.asarray(kept, int)[:MAX_DETECTIONS]]


def to_xywh(boxes_xyxy: np.ndarray) -> np.ndarray:
    return np.hstack([boxes_xyxy[:, :2], boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]])


def areas(boxes_xyxy: np.ndarray) -> np.ndarray:
    return (boxes_xyxy[..., 2:] - boxes_xyxy[..., :2]).clip(0).prod(axis=-1)


def iou_matrix(first_xyxy: np.ndarray, second_xyxy: np.ndarray) -> np.ndarray:
    first, second = first_xyxy[:, None], second_xyxy[None]
    corners = np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])
    shared = areas(np.concatenate(corners, axis=-1))
    return shared / (areas(first) + areas(second) - shared)
