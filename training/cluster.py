"""The processes that `torchrun` starts, or the one process of an ordinary run."""

import atexit
import os
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

Value = TypeVar("Value")


def join(device_type: str) -> str:
    """Returns this process's device."""
    if "LOCAL_RANK" not in os.environ:
        return device_type
    device = f"cuda:{os.environ['LOCAL_RANK']}" if device_type == "cuda" else device_type
    if device_type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device_type == "cuda" else "gloo")
    atexit.register(dist.destroy_process_group)
    return device


def rank() -> int:
    """Process 0 scores, saves and reports."""
    return dist.get_rank() if dist.is_initialized() else 0


def from_leader(value: Value) -> Value:
    """Process 0's value, in every process. Each must call this, and waits for process 0."""
    values: list[Any] = [value]
    if dist.is_initialized():
        dist.broadcast_object_list(values)
    return values[0]


def sharing_gradients(network: torch.nn.Module) -> torch.nn.Module:
    # Process 0 alone runs the averaged network, so a buffer broadcast would only cost time.
    return DistributedDataParallel(network, broadcast_buffers=False) if dist.is_initialized() else network
