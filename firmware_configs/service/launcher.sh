#!/bin/sh
# The kit's libraries come before the system's, in this process alone. TensorRT is the system's.
PYTHONPATH="$(dirname "$(readlink -f "$0")")/lib" exec @PYTHON@ -s -c \
  'import sys; del sys.path[0]; from edge.cli import main; main()' "$@"
