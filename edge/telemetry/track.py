"""A vehicle's path, built from MAVLink messages and read back at any moment. No I/O."""

import bisect
import math
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from edge.telemetry.dialect import mavlink

# A sample further than this from the moment asked for says nothing about it.
MAX_AGE_S = 2.0
UNKNOWN_HEADING = 65535
METRES_PER_DEG = 111_320.0
# An estimator's flags for a position on the earth: one that it has, and one that it will have once armed.
HAS_POSITION = mavlink.ESTIMATOR_POS_HORIZ_ABS | mavlink.ESTIMATOR_PRED_POS_HORIZ_ABS

Sample = tuple[float, ...]


@dataclass(frozen=True)
class Pose:
    """Where a camera's carrier is. `age_s` is the time to the nearest position report."""

    lat_deg: float
    lon_deg: float
    alt_msl_m: float | None
    heading_deg: float | None = None
    age_s: float | None = None
    yaw_pitch_roll_deg: tuple[float, float, float] | None = None


def is_autopilot_heartbeat(message: Any) -> bool:
    """Ground stations, gimbals and companions send heartbeats too."""
    return (
        message.get_type() == "HEARTBEAT"
        and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID
        and message.type not in (mavlink.MAV_TYPE_GCS, mavlink.MAV_TYPE_GIMBAL, mavlink.MAV_TYPE_ONBOARD_CONTROLLER)
    )


def sender(message: Any) -> tuple[int, int]:
    return message.get_srcSystem(), message.get_srcComponent()


class Track:
    """Give it one autopilot's messages, in time order. Only the last `memory_s` is kept."""

    def __init__(self, memory_s: float = math.inf, has_fix: bool | None = None):
        self._memory_s = memory_s
        self._positions: list[Sample] = []
        self._attitudes: list[Sample] = []
        # Unknown until the receiver has reported.
        self.has_fix, self._has_estimate = has_fix, True

    def add(self, clock_s: float, message: Any) -> None:
        kind = message.get_type()
        if kind == "GPS_RAW_INT":
            # ArduPilot goes on sending its last position after the fix is lost.
            has_fix = message.fix_type >= mavlink.GPS_FIX_TYPE_3D_FIX
            if self.has_fix is None and not has_fix:
                self._positions.clear()
            self.has_fix = has_fix
        elif kind in ("EKF_STATUS_REPORT", "ESTIMATOR_STATUS"):
            # No flag at all comes from a vehicle that navigates without this estimator.
            self._has_estimate = not message.flags or bool(message.flags & HAS_POSITION)
        elif kind == "ATTITUDE" and math.isfinite(message.yaw + message.pitch + message.roll):
            self._append(self._attitudes, (clock_s, *map(math.degrees, (message.yaw, message.pitch, message.roll))))
        elif kind == "GLOBAL_POSITION_INT" and self.has_fix is not False and self._has_estimate:
            heading_deg = math.nan if message.hdg == UNKNOWN_HEADING else message.hdg / 100
            place = message.lat / 1e7, message.lon / 1e7, message.alt / 1e3
            self.add_position(clock_s, *place, heading_deg, (message.vx / 100, message.vy / 100))

    def add_position(
        self,
        clock_s: float,
        lat_deg: float,
        lon_deg: float,
        alt_msl_m: float,
        heading_deg: float,
        north_east_m_s: tuple[float, float] = (0, 0),
    ) -> None:
        """What is not known is NaN. 0, 0 is how a missing position is written."""
        if (lat_deg or lon_deg) and abs(lat_deg) < 90 and abs(lon_deg) <= 180:
            self._append(self._positions, (clock_s, lat_deg, lon_deg, alt_msl_m, heading_deg, *north_east_m_s))

    def pose_at(self, clock_s: float) -> Pose | None:
        if not (around := _around(self._positions, clock_s)):
            return None
        before, after, share = around
        lat_deg, alt_msl_m = (before[column] + share * (after[column] - before[column]) for column in (1, 3))
        lon_deg, heading_deg = (_blend_deg(before[column], after[column], share) for column in (2, 4))
        if before is after:
            # A live frame is usually newer than the newest report, so carry that report on at its velocity.
            lat_deg += before[5] * (clock_s - before[0]) / METRES_PER_DEG
            lon_deg += before[6] * (clock_s - before[0]) / METRES_PER_DEG / math.cos(math.radians(lat_deg))
        attitude = None
        if turning := _around(self._attitudes, clock_s):
            yaw, pitch, roll = (_blend_deg(turning[0][column], turning[1][column], turning[2]) for column in (1, 2, 3))
            attitude = yaw, pitch, roll
        if math.isnan(heading_deg) and attitude:
            heading_deg = attitude[0]
        age_s = min(abs(clock_s - before[0]), abs(after[0] - clock_s))
        heading = None if math.isnan(heading_deg) else heading_deg % 360
        return Pose(lat_deg, _wrap_deg(lon_deg), None if math.isnan(alt_msl_m) else alt_msl_m, heading, age_s, attitude)

    def _append(self, samples: list[Sample], sample: Sample) -> None:
        if not samples or sample[0] > samples[-1][0]:
            samples.append(sample)
            del samples[: bisect.bisect_left(samples, sample[0] - self._memory_s, key=itemgetter(0))]


def _around(samples: list[Sample], clock_s: float) -> tuple[Sample, Sample, float] | None:
    """The fresh samples on either side, or the one fresh sample twice, and how far between them the moment is."""
    index = bisect.bisect_left(samples, clock_s, key=itemgetter(0))
    fresh = [sample for sample in samples[max(index - 1, 0) : index + 1] if abs(sample[0] - clock_s) <= MAX_AGE_S]
    if not fresh:
        return None
    before, after = fresh[0], fresh[-1]
    return before, after, 0.0 if before is after else (clock_s - before[0]) / (after[0] - before[0])


def _wrap_deg(angle_deg: float) -> float:
    return (angle_deg + 180) % 360 - 180


def _blend_deg(first_deg: float, second_deg: float, share: float) -> float:
    return first_deg + share * _wrap_deg(second_deg - first_deg)
