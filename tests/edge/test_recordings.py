import cv2
import numpy as np
import pytest

from edge.cameras.recordings import open_recording


def test_a_video_has_its_own_clock(fire_video):
    assert [frame.clock_s for frame in open_recording(fire_video, "a", 1)] == pytest.approx(np.arange(30) / 10)


def test_a_cut_video_is_read_as_far_as_it_goes_and_says_so(fire_video, tmp_path, caplog):
    content = fire_video.read_bytes()
    (tmp_path / "cut.avi").write_bytes(content[: len(content) // 3])
    assert 8 <= len(list(open_recording(tmp_path / "cut.avi", "a", 1))) <= 11
    assert "of 3.0 s could be decoded" in caplog.text


def test_a_folder_is_read_in_counting_order_whatever_it_holds(tmp_path, caplog):
    cv2.imwrite(str(tmp_path / "shot2.PNG"), np.full((8, 8), 2, np.uint8))
    cv2.imwrite(str(tmp_path / "shot9.png"), np.full((8, 8, 4), 9, np.uint8))
    cv2.imwrite(str(tmp_path / "Shot11.tif"), np.full((8, 8, 3), 11 * 257, np.uint16))
    for name in ("shot10.jpg", "._shot2.PNG", "Thumbs.db"):
        (tmp_path / name).write_bytes(b"junk")
    frames = list(open_recording(tmp_path, "a", 60))
    found = [(frame.index, frame.clock_s, frame.image_bgr[0, 0].tolist()) for frame in frames]
    assert found == [(0, 0, [2] * 3), (1, 60, [9] * 3), (3, 180, [11] * 3)]
    assert [record.message.split("/")[-1] for record in caplog.records] == [
        "shot10.jpg: not a picture that can be decoded"
    ]
