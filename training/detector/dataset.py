"""Reading a YOLO-format data set."""

import csv
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from edge.errors import UserError
from edge.inference.anchors import LABELS
from edge.pictures import list_pictures

# A scene of n pictures is drawn as often as n ** 0.75 single pictures, so neighbouring frames are not memorised.
SCENE_DAMPING = 0.25


@dataclass(frozen=True)
class Sample:
    """A picture with its boxes, as shares of its width and height."""

    path: Path
    class_ids: np.ndarray
    boxes_xyxy: np.ndarray
    weight: float = 1.0


def read_split(data_yaml: Path, split: str) -> list[Sample]:
    """The pictures of one split. Classes are matched by name, and those other than fire and smoke are left out."""
    try:
        description = yaml.safe_load(data_yaml.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{data_yaml}: not valid YAML: {error}") from error
    if not isinstance(description, dict) or not description.get("names") or not description.get(split):
        raise UserError(f"{data_yaml}: a data set file needs the keys 'names' and '{split}'")
    names = description["names"]
    numbered = names.items() if isinstance(names, dict) else enumerate(names)
    labels = {int(number): str(name).strip().lower() for number, name in numbered}
    if not set(labels.values()) & set(LABELS):
        raise UserError(f"{data_yaml}: no class is named 'fire' or 'smoke' (found {', '.join(labels.values())})")
    root = data_yaml.parent / description.get("path", ".")
    folders = description[split] if isinstance(description[split], list) else [description[split]]
    paths = [path for folder in folders for path in list_pictures(root / folder, recursive=True)]
    if not any(label_path(path).exists() for path in paths):
        raise UserError(f"{data_yaml}: no label files for '{split}'; expected ones like {label_path(paths[0])}")
    weights = _scene_weights(root)
    return [Sample(path, *_read_labels(label_path(path), labels), weights.get(path, 1.0)) for path in paths]


def read_negatives(folder: Path, total_weight: float) -> list[Sample]:
    """Pictures that hold no fire or smoke."""
    paths = list_pictures(folder, recursive=True)
    no_boxes = np.zeros(0, np.int64), np.zeros((0, 4), np.float32)
    return [Sample(path, *no_boxes, total_weight / len(paths)) for path in paths]


def label_path(picture: Path) -> Path:
    """The picture's path with its last `images` folder changed to `labels`."""
    before, found, after = picture.absolute().as_posix().rpartition("/images/")
    return (Path(before, "labels", after) if found else picture).with_suffix(".txt")


def _read_labels(path: Path, labels: dict[int, str]) -> tuple[np.ndarray, np.ndarray]:
    class_ids, boxes = [], []
    lines = path.read_text("utf-8-sig", "replace").splitlines() if path.exists() else []
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            number, x, y, width, height = map(float, line.split())
        except ValueError:
            raise UserError(f"{path}:{line_number}: expected 'class x y width height', found {line[:60]!r}") from None
        if number not in labels:
            raise UserError(f"{path}:{line_number}: class {number:g} is not among the data set's names")
        # Exporters round a full-frame box to just over 1.
        if not all(0 <= value <= 1.01 for value in (x, y, width, height)):
            raise UserError(f"{path}:{line_number}: coordinates must be shares of the picture, from 0 to 1")
        if labels[int(number)] in LABELS:
            class_ids.append(LABELS.index(labels[int(number)]))
            boxes.append([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
    return np.array(class_ids, np.int64), np.array(boxes, np.float32).reshape(-1, 4).clip(0, 1)


def _scene_weights(root: Path) -> dict[Path, float]:
    """Sampling weights from an optional `index.csv` with `file` and `scene` columns."""
    if not (root / "index.csv").exists():
        return {}
    rows = csv.DictReader((root / "index.csv").read_text("utf-8-sig").splitlines())
    scenes = {root / row["file"]: row["scene"] for row in rows if row.get("file") and row.get("scene")}
    sizes = Counter(scenes.values())
    return {path: sizes[scene] ** -SCENE_DAMPING for path, scene in scenes.items()}
