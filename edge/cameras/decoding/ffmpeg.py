"""RTSP, MJPEG and USB cameras through OpenCV, which needs nothing from the system."""

import os
import re
from collections.abc import Iterator

import cv2
import numpy as np

from edge.cameras.decoding.causes import camera_error
from edge.cameras.sources import Source

# TCP first, since lost UDP packets smear frames; then UDP.
OPTIONS = "rtsp_flags;prefer_tcp|analyzeduration;500000|timeout;{}"
# FFmpeg reports a patched-up frame at its "info" level.
LOG_LEVEL = "32"
DECODING_ERROR = re.compile(r"error while decoding|concealing|could not find ref|cu_qp_delta|overread", re.IGNORECASE)


def frames(source: Source) -> Iterator[tuple[np.ndarray, bool]]:
    """Each frame, and whether it is damaged. The next frame overwrites it."""
    # OpenCV reports neither causes nor decoding errors. FFmpeg prints them, so they are read back.
    printed, printing = os.pipe()
    for descriptor in (printed, printing):
        os.set_blocking(descriptor, False)
    os.dup2(printing, 1)
    os.dup2(printing, 2)

    with os.fdopen(printed, "rb", buffering=0) as log:

        def news() -> str:
            return (log.read() or b"").decode(errors="replace")

        capture, is_damaged = _open(source), False
        is_read, image_bgr = capture.read()
        while is_read:
            is_key_frame = source.kind == "usb" or capture.get(cv2.CAP_PROP_FRAME_TYPE) == ord("I")
            # An error spoils every frame up to the next key frame.
            is_damaged = bool(DECODING_ERROR.search(news())) or (is_damaged and not is_key_frame)
            yield image_bgr, is_damaged
            is_read, image_bgr = capture.read(image_bgr)
        otherwise = "its stream ended" if capture.isOpened() else "it cannot be opened"
        raise camera_error(news() if source.kind != "usb" else "", otherwise)


def _open(source: Source) -> cv2.VideoCapture:
    if source.kind == "usb":
        return cv2.VideoCapture(int(source.address) if source.address.isdigit() else source.address)
    os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = OPTIONS.format(source.socket_timeout_us)
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = LOG_LEVEL
    # Frame-threaded decoding holds back one frame for each thread, which would make capture times late.
    return cv2.VideoCapture(source.address_with_login, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
