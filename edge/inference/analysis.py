"""Both networks on one frame, and on several frames at once."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from edge.inference.anchors import LABELS
from edge.inference.backends import Backend
from edge.inference.cpu import STREAMS
from edge.inference.findings import Finding
from edge.inference.verifier import Verifier
from edge.worker import wait_for

Item = TypeVar("Item")
Result = TypeVar("Result")


class Analyser:
    """At any time `backend` may be replaced by another for the same bundle, and `verifier` by a taught one."""

    def __init__(self, backend: Backend, min_score: float | None = None, *, embed_all: bool = False):
        self.backend, self.verifier = backend, Verifier.of(backend.bundle)
        self._min_score, self._embed_all = min_score or backend.bundle.manifest.thresholds.min_score, embed_all

    def __call__(self, image_bgr: np.ndarray) -> list[Finding]:
        verifier = self.verifier
        embedded = LABELS if self._embed_all else verifier.judged_labels
        found, embeddings = self.backend.vision(image_bgr, self._min_score, embed=embedded)
        findings = (
            Finding(label, float(score), box, embedding=embeddings.pop(0) if label in embedded else None)
            for label, score, box in zip(found.labels, found.scores, found.boxes_xyxy, strict=True)
        )
        return [verifier.judge(finding, image_bgr.shape[:2]) for finding in findings]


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
            wait_for(lambda: not feeder.is_alive(), 1)
