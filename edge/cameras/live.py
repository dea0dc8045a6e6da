"""Network streams and USB cameras. Each is drained by its own thread, and only its newest frame is kept."""

import logging
import re
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import cv2

from edge.cameras.frame import Frame
from edge.config.schema import CameraConfig
from edge.errors import UserError
from edge.urls import redact, split_url

log = logging.getLogger(__name__)

STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")
USB_CAMERA = re.compile(r"\d+|/dev/(video\d+|v4l/.+)")
TIMEOUT_MS = 8000
FIRST_RETRY_S, LONGEST_RETRY_S = 0.5, 5.0
REMIND_EVERY_S = 60.0


def is_live(source: str) -> bool:
    # A folder of pictures may well be named 2024.
    return "://" in source or bool(USB_CAMERA.fullmatch(source) and not Path(source).is_dir())


def address(camera: CameraConfig) -> str:
    """The source, with the login that the config gives beside it. A login in the URL itself comes first."""
    if "://" not in camera.source:
        return camera.source
    url = split_url(camera.source, STREAM_SCHEMES, "rtsp://camera.local/stream1")
    login = ""
    if camera.username and not url.username:
        login = f"{quote(camera.username, safe='')}:{quote(camera.read_password() or '', safe='')}@"
    return f"{url.scheme}://{login}{camera.source.partition('://')[2]}"


def open_capture(source: str) -> cv2.VideoCapture:
    if USB_CAMERA.fullmatch(source):
        return cv2.VideoCapture(int(source) if source.isdigit() else source)
    # Frame-threaded decoding holds back one frame for each thread, which would make capture times late.
    settings = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, TIMEOUT_MS]
    return cv2.VideoCapture(source, cv2.CAP_FFMPEG, [*settings, cv2.CAP_PROP_N_THREADS, 1])


class LiveCameras:
    """Yields the cameras' frames in turn until `stop` is set. A lost camera is reopened for ever.

    With `must_start`, a camera that never gave a frame is an error instead: someone is trying an address by hand.
    """

    def __init__(self, cameras: Sequence[CameraConfig], stop: threading.Event, *, must_start: bool):
        sources = {camera.id: address(camera) for camera in cameras}
        self._stop, self._must_start = stop, must_start
        self._newest: dict[str, Frame | Exception] = {}
        self._arrived = threading.Condition()
        self._threads = [threading.Thread(target=self._guard, args=entry, daemon=True) for entry in sources.items()]
        for thread in self._threads:
            thread.start()
        if must_start:
            with self._arrived:
                self._arrived.wait_for(lambda: self._newest)
                for entry in self._newest.values():
                    _frame_or_raise(entry)

    def __iter__(self) -> Iterator[Frame]:
        while not self._stop.is_set():
            with self._arrived:
                if not self._arrived.wait_for(lambda: self._newest, timeout=0.2):
                    continue
                # A replaced frame keeps its camera's place in the dict, so the longest-waiting camera goes first.
                entry = self._newest.pop(next(iter(self._newest)))
            yield _frame_or_raise(entry)

    def close(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join(TIMEOUT_MS / 1000 + 1)

    def _offer(self, camera_id: str, entry: Frame | Exception) -> None:
        with self._arrived:
            self._newest[camera_id] = entry
            self._arrived.notify()

    def _guard(self, camera_id: str, source: str) -> None:
        try:
            self._drain(camera_id, source)
        except Exception as error:
            self._offer(camera_id, error)

    def _drain(self, camera_id: str, source: str) -> None:
        index, retry_s, warned_s = 0, FIRST_RETRY_S, None
        while not self._stop.is_set():
            capture = open_capture(source)
            while not self._stop.is_set() and (result := capture.read())[0]:
                if warned_s is not None:
                    log.info("camera %s is back", camera_id)
                self._offer(camera_id, Frame(camera_id, index, result[1], time.monotonic()))
                index, retry_s, warned_s = index + 1, FIRST_RETRY_S, None
            capture.release()
            if self._must_start and index == 0:
                raise UserError(f"no video from camera {redact(source)}: check its address, login and connection")
            if not self._stop.is_set() and (warned_s is None or time.monotonic() - warned_s > REMIND_EVERY_S):
                log.warning("camera %s (%s) gives no video, so nothing is watched there", camera_id, redact(source))
                warned_s = time.monotonic()
            self._stop.wait(retry_s)
            retry_s = min(2 * retry_s, LONGEST_RETRY_S)


def _frame_or_raise(entry: Frame | Exception) -> Frame:
    if isinstance(entry, Exception):
        raise entry
    return entry
