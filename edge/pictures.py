"""Finding and reading still pictures."""

import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from edge.errors import UserError

PICTURE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"})

# The pictures of one class, folder by folder.
PictureClass = list[list[Path]]


def is_picture(path: Path) -> bool:
    # Names that start with a dot are system files, such as macOS's "._a.jpg".
    return path.suffix.lower() in PICTURE_SUFFIXES and not path.name.startswith(".")


def list_pictures(folder: Path, *, recursive: bool = False) -> list[Path]:
    """The folder's pictures in counting order, so that frame2 comes before frame10."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder")
    paths = [path for path in folder.glob("**/*" if recursive else "*") if is_picture(path) and path.is_file()]
    if not paths:
        raise UserError(f"{folder}: no pictures ({', '.join(sorted(PICTURE_SUFFIXES))}) in this folder")
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path).lower()))


def list_classes(roots: Iterable[Path]) -> dict[str, PictureClass]:
    """The pictures of each class, where a class is a subfolder. Subfolders of the same name are one class."""
    classes: dict[str, PictureClass] = {}
    for root in roots:
        folders = sorted(path for path in root.iterdir() if path.is_dir() and not path.name.startswith("."))
        if not folders:
            raise UserError(f"{root}: expected one subfolder of pictures for each class")
        for folder in folders:
            groups = groupby(list_pictures(folder, recursive=True), lambda path: path.parent)
            classes.setdefault(folder.name.lower(), []).extend(list(paths) for _, paths in groups)
    return classes


def draw_evenly(folders: PictureClass, count: int, rng: np.random.Generator) -> list[Path]:
    """Up to `count` different pictures. Each folder counts alike, so that a large one does not drown a small one."""
    paths = [path for folder in folders for path in folder]
    chances = np.concatenate([np.full(len(folder), 1 / len(folder) / len(folders)) for folder in folders])
    return [paths[index] for index in rng.choice(len(paths), min(count, len(paths)), replace=False, p=chances)]


def read_picture(path: Path) -> np.ndarray:
    """Any picture as upright 8-bit BGR."""
    encoded = np.fromfile(path, np.uint8)
    image_bgr = cv2.imdecode(encoded, cv2.IMREAD_COLOR) if encoded.size else None
    if image_bgr is None:
        raise UserError(f"{path}: not a picture that can be decoded")
    return image_bgr
