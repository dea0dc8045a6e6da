"""The little of CUDA that running an engine needs, through cuda-bindings' driver API."""

from typing import Any

import numpy as np

from edge.errors import UserError


class GpuError(UserError):
    """The GPU, TensorRT or an engine cannot be used. The message says why."""


class Cuda:
    """The first GPU, with one stream. Pointers and the stream are plain integers."""

    def __init__(self) -> None:
        try:
            from cuda.bindings import driver

            self._driver: Any = driver
            self._call("cuInit", 0)
        except ImportError as error:
            raise GpuError("cuda-bindings is not installed") from error
        except RuntimeError as error:
            raise GpuError("there is no NVIDIA driver") from error
        device = self._call("cuDeviceGet", 0)
        self.name: str = self._call("cuDeviceGetName", 256, device).split(b"\0")[0].decode()
        # TensorRT works in the primary context, so the buffers must be in it too.
        self._context = self._call("cuDevicePrimaryCtxRetain", device)
        self.bind_thread()
        self.stream = int(self._call("cuStreamCreate", 0))

    def bind_thread(self) -> None:
        self._call("cuCtxSetCurrent", self._context)

    def allocate(self, size_bytes: int) -> int:
        return int(self._call("cuMemAlloc", size_bytes))

    def free(self, pointer: int) -> None:
        self._call("cuMemFree", pointer)

    def upload(self, pointer: int, array: np.ndarray) -> None:
        self._call("cuMemcpyHtoDAsync", pointer, array.ctypes.data, array.nbytes, self.stream)

    def download(self, array: np.ndarray, pointer: int) -> None:
        """Returns once the stream's work is done and the array is filled."""
        self._call("cuMemcpyDtoHAsync", array.ctypes.data, pointer, array.nbytes, self.stream)
        self._call("cuStreamSynchronize", self.stream)

    def _call(self, name: str, *arguments: Any) -> Any:
        status, *results = getattr(self._driver, name)(*arguments)
        if status != self._driver.CUresult.CUDA_SUCCESS:
            raise GpuError(f"{name} failed with {status.name}")
        return results[0] if results else None
