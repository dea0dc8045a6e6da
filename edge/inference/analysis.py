"""Both networks on one frame, and on several frames at once."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from edge.inference.anchors import SMOKE
from edge.inference.backends import Backend
from edge.inference.cpu import STREAMS
from edge.inference.verifier import Verdict, Verifier

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Finding:
    """One box. Only smoke has a verdict: flame is never put to the verifier."""

    label: str
    score: float
    box_xyxy: np.ndarray
    verdict: Verdict | None = None


class Analyser:
    """`backend` may be replaced at any time by another for the same bundle."""

    def __init__(self, backend: Backend):
        self.backend, self._verify = backend, Verifier.of(backend.bundle)

    def __call__(self, image_bgr: np.ndarray) -> list[Finding]:
        found, embeddings = self.backend.vision(
            image_bgr, self.backend.bundle.manifest.thresholds.min_score, embed=True
        )
        verdicts = map(self._verify, embeddings)
        return [
            Finding(label, float(score), box, next(verdicts) if label == SMOKE else None)
            for label, score, box in zip(found.labels, found.scores, found.boxes_xyxy, strict=True)
        ]


def map_in_order(
    work: Callable[[Item], Result], items: Iterable[Item], *, live: bool = False
) -> Iterator[tuple[Item, Result]]:
    """Work on a few items at once, while another thread fetches the next.

    Unlike `Executor.map`, this reads only a little ahead, and yields a result without waiting for a slow camera's
    next frame. Live items are fetched only when a worker is free, so that none goes stale in a queue.
    """
    pending: queue.Queue[tuple[Item, Future[Result]] | BaseException | None] = queue.Queue()
    room, abandoned = threading.Semaphore(STREAMS - 1 if live else 2 * STREAMS), threading.Event()

    def feed() -> None:
        try:
            for item in items:
                pending.put((item, pool.submit(work, item)))
                room.acquire()
                if abandoned.is_set():
                    break
            pending.put(None)
        except BaseException as error:
            pending.put(error)

    feeder = threading.Thread(target=feed, name="feeder", daemon=True)
    with ThreadPoolExecutor(STREAMS, "inference") as pool:
        feeder.start()
        try:
            while (entry := pending.get()) is not None:
                if isinstance(entry, BaseException):
                    raise entry
                yield entry[0], entry[1].result()
                room.release()
        finally:
            abandoned.set()
            room.release()
            # A decoder that is still running when Python exits aborts the process.
            feeder.join(timeout=1)
