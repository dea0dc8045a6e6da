"""TensorRT engines on disk: plain plan files, with one record beside them of what they were built from and for."""

import hashlib
import importlib
import re
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from edge.bundle import Bundle
from edge.files import user_folder, write_atomically
from edge.inference.cuda import GpuError

# A plan loads only in the library that built it.
LIBRARIES = ("tensorrt", "tensorrt_rtx")
VERIFIER_MAX_BATCH = 16


class EngineRecord(BaseModel):
    format: Literal[1] = 1
    model: str
    library: Literal["tensorrt", "tensorrt_rtx"]
    version: str
    target: str
    long_side_px: int
    sha256: dict[str, str] = {}


def import_tensorrt(libraries: tuple[str, ...] = LIBRARIES) -> Any:
    for library in libraries:
        try:
            return importlib.import_module(library)
        except ImportError:
            continue
    raise GpuError(f"{' or '.join(libraries)} is not installed (JetPack has it; on a PC, pip install '.[rtx]')")


@cache
def tensorrt_logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given, so there is one and it is never freed."""
    return trt.Logger(trt.Logger.ERROR)


def cache_folder(bundle: Bundle, gpu_name: str, trt: Any, long_side_px: int) -> Path:
    key = f"{bundle.model_id} {gpu_name} {trt.__name__} {trt.__version__} {long_side_px}"
    return user_folder("XDG_CACHE_HOME", ".cache") / "engines" / re.sub(r"[^\w.]+", "-", key)


def record_path(folder: Path, precision: str) -> Path:
    return folder / f"engines.{precision}.json"


def engine_path(folder: Path, network: str, precision: str) -> Path:
    return folder / f"{network}.{precision}.engine"


def write_engines(folder: Path, precision: str, record: EngineRecord, plans: dict[str, bytes]) -> None:
    for network, plan in plans.items():
        write_atomically(engine_path(folder, network, precision), plan)
    hashes = {network: hashlib.sha256(plan).hexdigest() for network, plan in plans.items()}
    text = record.model_copy(update={"sha256": hashes}).model_dump_json(indent=2)
    write_atomically(record_path(folder, precision), f"{text}\n".encode())


def read_engines(folder: Path, precision: str) -> tuple[EngineRecord, dict[str, bytes]]:
    """The record and each network's plan. A damaged plan is refused here, since it could crash TensorRT."""
    try:
        record = EngineRecord.model_validate_json(record_path(folder, precision).read_bytes())
        plans = {network: engine_path(folder, network, precision).read_bytes() for network in record.sha256}
    except OSError as error:
        raise GpuError(f"{error.filename}: {error.strerror}") from error
    except ValidationError as error:
        raise GpuError(f"{record_path(folder, precision)}: not an engine record of format 1") from error
    for network, plan in plans.items():
        if hashlib.sha256(plan).hexdigest() != record.sha256[network]:
            raise GpuError(f"{engine_path(folder, network, precision)}: damaged, or not the engine that was built")
    return record, plans
