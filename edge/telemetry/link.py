"""A live autopilot. The companion listens and asks for message rates; it sends nothing that moves the vehicle."""

import logging
import math
import threading
import time
from contextlib import closing

from pymavlink.dialects.v20 import common as mavlink

from edge.telemetry.ports import Port, port_opener
from edge.telemetry.track import Pose, Track, is_autopilot_heartbeat, sender
from edge.worker import Worker

log = logging.getLogger(__name__)

RATES_HZ = {
    mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT: 10,
    mavlink.MAVLINK_MSG_ID_ATTITUDE: 20,
    mavlink.MAVLINK_MSG_ID_GPS_RAW_INT: 2,
    mavlink.MAVLINK_MSG_ID_SYSTEM_TIME: 1,
}
HEARTBEAT_PERIOD_S = 1.0
HEARTBEAT_TIMEOUT_S = 5.0
RATE_CHECK_PERIOD_S = 5.0
REOPEN_AFTER_S = 1.0
MEMORY_S = 60.0


class AutopilotLink(Worker):
    """Times are on the monotonic clock, stamped on arrival."""

    def __init__(self, url: str):
        super().__init__("autopilot link")
        self._url, self._open_port = url, port_opener(url)
        self._track, self._lock = Track(MEMORY_S), threading.Lock()
        self._autopilot: tuple[int, int] | None = None
        self._last_problem = ""
        self._disarmed_s = -math.inf

    def is_disarmed(self) -> bool:
        """False also when the autopilot is silent, since the vehicle may then be flying."""
        return time.monotonic() - self._disarmed_s < HEARTBEAT_TIMEOUT_S

    def pose_at(self, monotonic_s: float) -> Pose | None:
        with self._lock:
            return self._track.pose_at(monotonic_s)

    def utc_at(self, monotonic_s: float) -> float | None:
        offset_s = self._track.utc_minus_clock_s
        return None if offset_s is None else monotonic_s + offset_s

    def work(self) -> None:
        while not self.stopping.is_set():
            try:
                with closing(self._open_port()) as port:
                    self._converse(port)
            except OSError as error:
                if str(error) != self._last_problem:
                    log.warning(
                        "autopilot link %s: %s; retrying, and alerts have no position meanwhile", self._url, error
                    )
                self._last_problem = str(error)
                self.stopping.wait(REOPEN_AFTER_S)

    def _converse(self, port: Port) -> None:
        # Never system 255: a companion that passes for a ground station defeats the link-loss failsafe.
        codec = mavlink.MAVLink(port, srcSystem=1, srcComponent=mavlink.MAV_COMP_ID_ONBOARD_COMPUTER)
        codec.robust_parsing = True
        counts, heartbeat_due_s, rates_due_s = dict.fromkeys(RATES_HZ, 0), 0.0, 0.0
        while not self.stopping.is_set():
            data, now_s = port.read(), time.monotonic()
            for message in codec.parse_buffer(data) or []:
                if self._autopilot is None and is_autopilot_heartbeat(message) and message.get_srcSystem() != 255:
                    self._autopilot = sender(message)
                    log.info("autopilot found: system %d, component %d", *self._autopilot)
                if sender(message) == self._autopilot:
                    self._last_problem = ""
                    counts[message.get_msgId()] = counts.get(message.get_msgId(), 0) + 1
                    if message.get_type() == "HEARTBEAT":
                        self._disarmed_s = (
                            -math.inf if message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED else now_s
                        )
                    with self._lock:
                        self._track.add(now_s, message)
            if self._autopilot:
                codec.srcSystem = self._autopilot[0]
            if now_s >= heartbeat_due_s:
                heartbeat_due_s = now_s + HEARTBEAT_PERIOD_S
                kind, autopilot = mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_AUTOPILOT_INVALID
                codec.heartbeat_send(kind, autopilot, 0, 0, mavlink.MAV_STATE_ACTIVE)
            if self._autopilot and now_s >= rates_due_s:
                # Asked again whenever a rate is low, since a reboot or a ground station undoes the request.
                for message_id, rate_hz in RATES_HZ.items():
                    if counts[message_id] < rate_hz * RATE_CHECK_PERIOD_S / 2:
                        command = mavlink.MAV_CMD_SET_MESSAGE_INTERVAL
                        codec.command_long_send(*self._autopilot, command, 0, message_id, 1e6 / rate_hz, 0, 0, 0, 0, 0)
                counts, rates_due_s = dict.fromkeys(RATES_HZ, 0), now_s + RATE_CHECK_PERIOD_S
