#!/usr/bin/env bash
# Installs all that the tests need on Debian or Ubuntu, then lints, type-checks and tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

# A real broker, a real browser, and a real RTSP server with H.264 and H.265.
packages=(g++ git mosquitto openssl strace python3-venv python3-gi gir1.2-gst-rtsp-server-1.0
  gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad gstreamer1.0-plugins-ugly
  gstreamer1.0-libav faketime chromium mosquitto-clients systemd)
if ! dpkg --status "${packages[@]}" >/dev/null 2>&1; then
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

python3 -m venv .venv
# The PyTorch that trained and exported the bundled models.
.venv/bin/pip install --quiet "torch==2.13.0" --editable ".[train,rtx,dev]"
# The real bindings of each TensorRT that a Jetson may have, and the real plugin registry. Their names clash.
install_apart() { [ -d ".venv/tensorrt/$1" ] || .venv/bin/pip install --quiet --target ".venv/tensorrt/$1" "${@:2}"; }
install_apart 10.3 --no-deps tensorrt-cu12-bindings==10.3.0
install_apart 10.16 --no-deps tensorrt-cu13-bindings==10.16.1.11
install_apart 11.4 --no-deps tensorrt-cu13-bindings==11.4.0.106
install_apart lean tensorrt-lean-cu13==10.16.1.11

.venv/bin/ruff check .
.venv/bin/ruff format --check .
.venv/bin/mypy
.venv/bin/pytest "$@"
[ $# = 0 ] || exit 0

# The runtime again, as JetPack 6 has it: Python 3.10 and NumPy 1.26, with no torch. uv fetches that Python if need be.
python310=$(PYENV_VERSION=3.10 .venv/bin/uv python find 3.10 2>/dev/null || echo 3.10)
.venv/bin/uv venv --quiet --allow-existing --python "$python310" .venv/jetpack6
.venv/bin/uv pip install --quiet --python .venv/jetpack6 --editable ".[dev,onnxruntime]" "numpy==1.26.*"
.venv/jetpack6/bin/pytest tests/edge -m "not needs_torch"
