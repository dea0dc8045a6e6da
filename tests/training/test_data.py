import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.errors import UserError
from edge.inference.detections import Detections
from training.detector.dataset import read_split
from training.detector.mosaic import compose
from training.detector.scoring import coco_scores
from training.picture_cache import PictureCache


def with_label(boxes_yaml, tmp_path, text):
    shutil.copytree(boxes_yaml.parent, tmp_path / "set")
    (tmp_path / "set/labels/val/0.txt").write_text(text, "utf-8")
    return read_split(tmp_path / "set/data.yaml", "val")[0]


def test_classes_are_matched_by_name_in_a_file_as_windows_saves_it(boxes_yaml, tmp_path):
    sample = with_label(boxes_yaml, tmp_path, "\ufeff0\t0.5 0.5 0.5 1\r\n\r\n1.0 0.25 0.25 0.5 0.5 \r\n")
    assert sample.class_ids.tolist() == [1, 0]
    assert sample.boxes_xyxy.tolist() == [[0.25, 0, 0.75, 1], [0, 0, 0.5, 0.5]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.5 0.5", "expected"),
        ("7 0.5 0.5 0.1 0.1", "class 7"),
        ("0 64 48 20 20", "shares"),
        ("0 nan 0 0 0", "shares"),
    ],
)
def test_a_bad_label_names_its_file_and_line(boxes_yaml, tmp_path, line, cause):
    with pytest.raises(UserError, match=rf"0\.txt:2: .*{cause}"):
        with_label(boxes_yaml, tmp_path, f"0 0.5 0.5 0.1 0.1\n{line}\n")


@given(st.integers(0, 1000), st.sampled_from([1, 4]))
def test_boxes_follow_their_objects_through_a_mosaic(boxes_yaml, seed, count):
    fires = [sample for sample in read_split(boxes_yaml, "train") if sample.class_ids[0] == 0]
    canvas, rows = compose(fires[:count], PictureCache(), (192, 256), np.random.default_rng(seed))
    red = canvas[..., 2].astype(int) - canvas[..., 0] > 40
    assert len(rows)
    for x1, y1, x2, y2 in rows[:, 1:].round().astype(int):
        assert red[y1:y2, x1:x2].mean() > 0.85
        red[max(y1 - 3, 0) : y2 + 3, max(x1 - 3, 0) : x2 + 3] = False
    # Only slivers that are too small to label may be left.
    assert red.mean() < 0.02


def test_coco_scores_are_100_for_the_truth_and_0_for_a_class_that_is_missed(boxes_yaml):
    samples, picture = read_split(boxes_yaml, "val"), np.zeros((96, 128, 3))
    truth = [Detections(each.boxes_xyxy * [128, 96, 128, 96], np.ones(1), each.class_ids) for each in samples]
    assert coco_scores(samples, [(picture, found) for found in truth])["mAP50-95"] == pytest.approx(100)
    scores = coco_scores(samples, [(picture, found[found.class_ids == 0]) for found in truth])
    assert (scores["mAP50"], scores["AP50 fire"], scores["AP50 smoke"]) == pytest.approx((50, 100, 0))
