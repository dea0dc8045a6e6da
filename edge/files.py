"""Where files go, and writing one so that an interruption leaves the old one whole."""

import os
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        os.fsync(file.fileno())
    partial.replace(path)


def user_folder(variable: str, under_home: str) -> Path:
    """emberwatch's folder in one of the XDG base directories."""
    return Path(os.environ.get(variable) or Path.home() / under_home) / "emberwatch"
