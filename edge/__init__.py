"""Everything that runs on the device. Imports no sibling package and never torch."""

import os
import sys

# Libraries read these when they load, and every entry point loads this package first.
# ONNX Runtime and OpenVINO report usage to their makers by default. OpenVINO stays silent if its reporter is missing.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
# NumPy's matrices here are small. Its threads would spin on the cores that the networks need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# FFmpeg's and OpenCV's own messages can hold a camera's password.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
