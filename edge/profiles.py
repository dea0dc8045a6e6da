"""What differs between a drone and a tower."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    long_side_px: int
    # The time over which evidence builds and fades.
    evidence_time_s: float
    # An incident closes when it has been out of sight this long.
    close_after_s: float
    # How far from an incident a box may lie and still belong to it, as a share of the frame's long side.
    reach: float
    # The time between a folder's pictures, unless the camera's config gives it.
    folder_interval_s: float


PROFILES = {
    "uav": Profile(long_side_px=640, evidence_time_s=1.0, close_after_s=15.0, reach=0.08, folder_interval_s=1.0),
    "tower": Profile(long_side_px=1024, evidence_time_s=4.0, close_after_s=600.0, reach=0.02, folder_interval_s=60.0),
}
