import cv2
import numpy as np
import pytest


@pytest.fixture(scope="session")
def boxes_yaml(tmp_path_factory):
    """Red squares as fire and white squares as smoke, with the classes in D-Fire's order."""
    root, rng = tmp_path_factory.mktemp("boxes"), np.random.default_rng(0)
    for split, pictures in (("train", 24), ("val", 8)):
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True)
        for index in range(pictures):
            image, side, (x, y) = np.zeros((96, 128, 3), np.uint8), rng.integers(24, 44), rng.integers(4, 50, 2)
            image[y : y + side, x : x + side] = (0, 0, 255) if index % 2 else (255, 255, 255)
            cv2.imwrite(str(root / f"images/{split}/{index}.png"), image)
            label = f"{index % 2} {(x + side / 2) / 128} {(y + side / 2) / 96} {side / 128} {side / 96}\n"
            (root / f"labels/{split}/{index}.txt").write_text(label)
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [Smoke, Fire]\n")
    return root / "data.yaml"


@pytest.fixture
def class_folders(tmp_path):
    rng = np.random.default_rng(0)
    for channel, name in enumerate(["blue", "green", "red"]):
        (tmp_path / "classes" / name).mkdir(parents=True)
        for index in range(12):
            image = rng.integers(0, 128, (40, 40, 3), np.uint8)
            image[..., channel] += 100
            cv2.imwrite(str(tmp_path / "classes" / name / f"{index}.png"), image)
    return tmp_path / "classes"
