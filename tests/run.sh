#!/usr/bin/env bash
# Installs all that the tests need on Debian or Ubuntu, then lints, type-checks and tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

# A real broker, and a real RTSP server with an H.264 encoder.
packages=(git mosquitto openssl strace python3-venv python3-gi gir1.2-gst-rtsp-server-1.0
  gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-ugly)
if ! dpkg --status "${packages[@]}" >/dev/null 2>&1; then
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

python3 -m venv .venv
# The PyTorch that trained and exported the bundled models.
.venv/bin/pip install --quiet "torch==2.13.0" --editable ".[train,rtx,dev]"

.venv/bin/ruff check .
.venv/bin/ruff format --check .
.venv/bin/mypy
.venv/bin/pytest "$@"
