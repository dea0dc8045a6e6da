"""Smoke as the verifier meets it at run time: cut from a full frame around a box."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from edge.inference.anchors import LABELS, SMOKE
from edge.inference.preprocess import crop_box
from edge.pictures import read_picture
from training.detector.dataset import Sample


def write_smoke_crops(samples: Sequence[Sample], folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    count = 0
    for sample in samples:
        boxes = sample.boxes_xyxy[sample.class_ids == LABELS.index(SMOKE)]
        if not len(boxes):
            continue
        picture = read_picture(sample.path)
        for box in boxes * np.array(picture.shape[1::-1] * 2):
            cv2.imencode(".png", crop_box(picture, box))[1].tofile(folder / f"{sample.path.stem}-{count}.png")
            count += 1
    return count
