"""One picture from one camera."""

import time
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Frame:
    camera_id: str
    index: int
    image_bgr: np.ndarray
    # Capture time: seconds into a recording, or the monotonic clock for a live camera.
    clock_s: float
    read_monotonic_s: float = field(default_factory=time.monotonic)
