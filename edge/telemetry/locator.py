"""The place and time of a frame's capture, from whichever sources a site has."""

from dataclasses import dataclass
from datetime import datetime, timezone
from time import monotonic

from edge.cameras.frame import Frame
from edge.config.schema import Site
from edge.telemetry.link import AutopilotLink
from edge.telemetry.track import Pose, Track


@dataclass(frozen=True)
class Capture:
    utc_s: float
    time_source: str
    pose: Pose | None


class Locator:
    def __init__(
        self, site: Site | None, link: AutopilotLink | None, tlog: tuple[float, Track] | None, *, replay: bool
    ):
        # A tower stands level and faces north, so its mounts are measured from true north.
        self._site = Pose(site.lat_deg, site.lon_deg, site.alt_msl_m, yaw_pitch_roll_deg=(0, 0, 0)) if site else None
        self._link, self._tlog, self._replay = link, tlog, replay
        self._started_utc_s = _system_utc_s()

    def __call__(self, frame: Frame) -> Capture:
        if self._tlog:
            start_utc_s, track = self._tlog
            return Capture(start_utc_s + frame.clock_s, "tlog", track.pose_at(frame.clock_s))
        pose = self._link.pose_at(frame.read_monotonic_s) if self._link else self._site
        if self._replay:
            return Capture(self._started_utc_s + frame.clock_s, "replay", pose)
        if self._link and (utc_s := self._link.utc_at(frame.clock_s)):
            return Capture(utc_s, "gps", pose)
        return Capture(_system_utc_s() - (monotonic() - frame.clock_s), "system", pose)


def _system_utc_s() -> float:
    return datetime.now(timezone.utc).timestamp()
