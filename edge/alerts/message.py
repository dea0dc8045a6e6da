"""The alert: what receivers get, as JSON."""

import secrets
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from edge.config.schema import CameraConfig
from edge.telemetry.bearing import bearing_deg
from edge.tracking.incident import Sighting
from edge.tracking.tracker import Event

SCHEMA = 1


@dataclass(frozen=True)
class AlertWriter:
    """Writes one camera's alerts."""

    device_id: str
    camera: CameraConfig
    model_id: str
    replay: bool
    drill: bool
    # Random, so that ids never repeat across restarts, even with no clock and no saved state.
    id_prefix: str = field(default_factory=lambda: secrets.token_hex(8))

    def incident_id(self, number: int) -> str:
        return f"{self.id_prefix}-{number}"

    def __call__(self, event: Event) -> dict[str, Any]:
        frame, capture, finding = event.sighting.frame, event.sighting.capture, event.sighting.finding
        pose, verdict = capture.pose, finding.verdict
        return {
            "schema": SCHEMA,
            "incident_id": self.incident_id(event.number),
            "revision": event.revision,
            "state": event.state,
            "device_id": self.device_id,
            "camera_id": self.camera.id,
            "label": finding.label,
            "confidence": round(finding.score, 3),
            "captured_at": _iso(capture.utc_s),
            "time_source": capture.time_source,
            "frame": frame.index,
            "box_xyxy": [round(edge) for edge in finding.box_xyxy.tolist()],
            "verifier": verdict and {"label": verdict.label, "probability": round(verdict.probability, 3)},
            "observer": pose
            and {
                "lat_deg": round(pose.lat_deg, 7),
                "lon_deg": round(pose.lon_deg, 7),
                "alt_msl_m": _rounded(pose.alt_msl_m, 2),
                "heading_deg": _compass(pose.heading_deg),
                "age_s": _rounded(pose.age_s, 3),
            },
            "bearing_deg": _compass(self._bearing_deg(event.sighting)),
            "target": None,
            "drill": self.drill,
            "replay": self.replay,
            "model": self.model_id,
        }

    def _bearing_deg(self, sighting: Sighting) -> float | None:
        """Towards the middle of the box's bottom edge, where a plume meets the ground."""
        pose, camera = sighting.capture.pose, self.camera
        if not (pose and pose.yaw_pitch_roll_deg and camera.mount and camera.hfov_deg) or sighting.is_patrolling:
            return None
        left, _, right, bottom = sighting.finding.box_xyxy.tolist()
        frame_hw = sighting.frame.image_bgr.shape[:2]
        return bearing_deg(
            ((left + right) / 2, bottom), frame_hw, camera.hfov_deg, camera.mount, pose.yaw_pitch_roll_deg
        )


def pilot_text(alert: dict[str, Any]) -> str:
    """For the 50 characters of a ground station's status line."""
    bearing = "" if alert["bearing_deg"] is None else f" brg {round(alert['bearing_deg']) % 360:03d}"
    test = "TEST " if alert["drill"] or alert["replay"] else ""
    return f"{test}{alert['label'].upper()} {alert['confidence']:.0%}{bearing} cam {alert['camera_id']}"


def _iso(utc_s: float | None) -> str | None:
    if utc_s is None:
        return None
    return (
        datetime.fromtimestamp(round(utc_s, 3), timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    )


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


def _compass(angle_deg: float | None) -> float | None:
    return None if angle_deg is None else round(angle_deg, 2) % 360
