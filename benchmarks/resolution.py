"""End-to-end speed for each frame size: from a decoded frame to verified findings and incidents."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np

from edge.cameras.frame import Frame
from edge.inference.analysis import Analyser
from edge.inference.backends import Backend
from edge.pipeline import replay_alone

PAPER_FRAME_SIZES_HW = ((256, 400), (334, 500), (720, 1280), (2160, 3840))
WARM_UP_FRAMES = 20
LATENCY_FRAMES = 40
CAMERA_FPS = 30


@dataclass(frozen=True)
class Speed:
    fps: float
    latency_ms: float
    boxes_per_frame: float


def at_size(pictures: Sequence[np.ndarray], frame_hw: tuple[int, int]) -> list[np.ndarray]:
    return [cv2.resize(picture, frame_hw[::-1], interpolation=cv2.INTER_AREA) for picture in pictures]


def measure(backend: Backend, pictures: Sequence[np.ndarray], seconds: float) -> Speed:
    """Sustained FPS through the production pipeline, and the median latency of one frame alone."""
    analyse = Analyser(backend)
    finished_s: list[float] = []

    def frames() -> Iterator[Frame]:
        for index in count():
            if len(finished_s) > WARM_UP_FRAMES + 1 and finished_s[-1] - finished_s[WARM_UP_FRAMES] > seconds:
                return
            yield Frame("main", index, pictures[index % len(pictures)], index / CAMERA_FPS)

    for _ in replay_alone(analyse, frames()):
        finished_s.append(time.perf_counter())
    fps = (len(finished_s) - 1 - WARM_UP_FRAMES) / (finished_s[-1] - finished_s[WARM_UP_FRAMES])

    latencies_s, boxes = [], 0
    for index in range(LATENCY_FRAMES):
        started_s = time.perf_counter()
        boxes += len(analyse(pictures[index % len(pictures)]))
        latencies_s.append(time.perf_counter() - started_s)
    return Speed(fps, 1000 * float(np.median(latencies_s)), boxes / LATENCY_FRAMES)
