"""No engine is trusted because it built: it must agree with the FP32 graphs on rendered fires."""

import numpy as np

from edge.inference.cuda import GpuError
from edge.inference.detections import iou_matrix
from edge.inference.detector import Detector, Infer
from edge.inference.preprocess import crop_box
from edge.simulation.scene import sample_frames

CHECK_FRAMES = 8
MIN_REFERENCE_BOXES = 8
REFERENCE_SCORE, SCORE_TOLERANCE = 0.3, 0.15
MIN_IOU = 0.5
MIN_KEPT_SHARE = 0.9
MAX_EMBEDDING_ERROR = 0.15


def check_engines(engines: tuple[Infer, Infer], references: tuple[Infer, Infer], long_side_px: int) -> None:
    """Each pair is a detector and a verifier. Raises GpuError on disagreement."""
    reference = Detector(references[0], long_side_px, REFERENCE_SCORE)
    candidate = Detector(engines[0], long_side_px, REFERENCE_SCORE - SCORE_TOLERANCE)
    kept: list[bool] = []
    for frame in sample_frames(CHECK_FRAMES):
        wanted, found = reference(frame), candidate(frame)
        matches = iou_matrix(wanted.boxes_xyxy, found.boxes_xyxy) >= MIN_IOU
        matches &= wanted.class_ids[:, None] == found.class_ids
        matches &= np.abs(wanted.scores[:, None] - found.scores) <= SCORE_TOLERANCE
        kept += [row.any() for row in matches]
        for box in wanted.boxes_xyxy:
            crop = crop_box(frame, box)[None]
            true_embedding = references[1](crop)
            error = np.linalg.norm(engines[1](crop) - true_embedding) / np.linalg.norm(true_embedding)
            if not error <= MAX_EMBEDDING_ERROR:
                raise GpuError(f"the verifier engine's embedding is {error:.0%} off the FP32 graph's")
    if len(kept) < MIN_REFERENCE_BOXES:
        raise GpuError(f"the model finds only {len(kept)} boxes in the check pictures, too few to check an engine")
    if np.mean(kept) < MIN_KEPT_SHARE:
        raise GpuError(f"the detector engine finds only {sum(kept)} of the FP32 graph's {len(kept)} boxes")
