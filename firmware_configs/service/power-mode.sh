#!/bin/sh
# By name, since a mode's number differs from one module and JetPack to the next.
number=$(sed -n "s/^< *POWER_MODEL  *ID=\([0-9]*\)  *NAME=$1 *>.*/\1/p" "${2:-/etc/nvpmodel.conf}")
if [ -z "$number" ]; then
  echo "this board has no power mode named $1" >&2
  exit 1
fi
# If the change needs a reboot, nvpmodel asks, and gets no for an answer.
echo no | nvpmodel -m "$number"
