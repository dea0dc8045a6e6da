import cv2
import numpy as np
import pytest
from PIL import Image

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


@pytest.mark.parametrize(
    "names",
    [
        ("2016-06-19T19-59-13", "2016-06-19T20-00-13", "2016-06-19T20-02-13"),
        ("z_20160619_195913", "IMG_20160619_200013", "cam1 2016.06.19 at 20.02.13"),
        ("1532814126_-00060", "1532814186_+00000", "1532814306_+00120"),
        ("1532814126000", "1532814186000", "1532814306000"),
    ],
)
def test_times_in_names_set_a_folder_s_clock_and_order(tmp_path, names):
    for grey, name in enumerate(names):
        cv2.imwrite(str(tmp_path / f"{name}.png"), np.full((8, 8), grey, np.uint8))
    frames = open_recording(tmp_path, "a", 1)
    assert [(frame.clock_s, frame.image_bgr[0, 0, 0]) for frame in frames] == [(0, 0), (60, 1), (180, 2)]


def test_exif_sets_the_clock_and_a_burst_is_spread_over_its_second(tmp_path):
    for index, second in enumerate((10, 10, 14)):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2026:08:01 12:00:{second}"
        Image.new("RGB", (8, 8)).save(tmp_path / f"DJI_{index}.JPG", exif=exif)
    assert [frame.clock_s for frame in open_recording(tmp_path, "a", 60)] == [0, 0.5, 4]


def test_names_that_share_one_time_are_an_interval_apart(tmp_path):
    for index in range(3):
        cv2.imwrite(str(tmp_path / f"20260801_120000_{index}.png"), np.zeros((8, 8), np.uint8))
    assert [frame.clock_s for frame in open_recording(tmp_path, "a", 60)] == [0, 60, 120]


def test_an_exif_turn_is_applied(tmp_path):
    exif, picture = Image.Exif(), Image.new("L", (40, 20))
    exif[0x0112] = 6
    picture.paste(255, (0, 0, 20, 20))
    picture.save(tmp_path / "a.jpg", exif=exif)
    (frame,) = open_recording(tmp_path, "a", 1)
    assert (frame.image_bgr.shape, frame.image_bgr[5, 5, 0] > 200) == ((40, 20, 3), True)


def test_a_phone_s_sideways_video_is_turned(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "a.MOV"), cv2.VideoWriter.fourcc(*"mp4v"), 10, (64, 32))
    writer.write(np.tile(np.repeat([255, 0], 32).astype(np.uint8)[:, None], (32, 1, 3)))
    writer.release()
    content = bytearray((tmp_path / "a.MOV").read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = np.array([0, 65536, 0, -65536, 0], ">i4").tobytes()
    (tmp_path / "a.MOV").write_bytes(content)
    (frame,) = open_recording(tmp_path / "a.MOV", "a", 1)
    assert (frame.image_bgr.shape, frame.image_bgr[5, 5, 0] > 200) == ((64, 32, 3), True)
