"""A background thread whose failure is never swallowed."""

import threading
from abc import ABC, abstractmethod
from typing import TypeVar

Self = TypeVar("Self", bound="Worker")


class Worker(ABC):
    """Runs `work` for the length of a `with` block. `work` returns soon after `stopping` is set."""

    def __init__(self, name: str):
        self.stopping = threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._guard, name=name, daemon=True)

    @abstractmethod
    def work(self) -> None: ...

    def raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure

    def __enter__(self: Self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stopping.set()
        self._thread.join(timeout=10)
        self.raise_if_failed()

    def _guard(self) -> None:
        try:
            self.work()
        except Exception as error:
            self._failure = error
