"""How often a fire box lies on flame whose place is known."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from calibration.replay import Recording
from edge.errors import UserError
from edge.inference.anchors import FIRE
from edge.inference.detections import iou_matrix

# By the clip's file name, then by frame.
FlameBoxes = dict[str, dict[int, np.ndarray]]


def read_flame_boxes(path: Path | None) -> FlameBoxes:
    boxes: FlameBoxes = defaultdict(dict)
    rows = csv.DictReader(path.read_text("utf-8-sig", "replace").splitlines() if path else [])
    for row in rows:
        try:
            boxes[row["clip"]][int(row["frame"])] = np.array([float(row[edge]) for edge in ("x1", "y1", "x2", "y2")])
        except (KeyError, TypeError, ValueError):
            raise UserError(
                f"{path}:{rows.line_num}: expected the comma-separated columns clip,frame,x1,y1,x2,y2"
            ) from None
    return dict(boxes)


def flame_scores(recordings: Sequence[Recording], boxes: FlameBoxes) -> dict[str, np.ndarray]:
    """For each clip, and each of its frames with flame: the best score of a fire box that overlaps the flame."""
    scores = {}
    for recording in (each for each in recordings if each.clip.path.name in boxes):
        findings, best = {seen.frame.index: seen.findings for seen in recording.seen}, []
        for index, flame_xyxy in boxes[recording.clip.path.name].items():
            fires = [each for each in findings.get(index, ()) if each.label == FIRE]
            on_flame = (each.score for each in fires if iou_matrix(each.box_xyxy[None], flame_xyxy[None]).any())
            best.append(max(on_flame, default=0.0))
        scores[recording.clip.path.name] = np.array(best)
    return scores
