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
        captured_at = datetime.fromtimestamp(round(capture.utc_s, 3), timezone.utc).isoformat(timespec="milliseconds")
        return {
            "schema": SCHEMA,
            "incident_id": self.incident_id(event.number),
            "revision": event.revision,
            "state": event.state,
            "device_id": self.device_id,
            "camera_id": self.camera.id,
            "label": finding.label,
            "confidence": round(finding.score, 3),
            "captured_at": captured_at.replace("+00:00", "Z"),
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
        if not (pose and pose.yaw_pitch_roll_deg and camera.mount and camera.hfov_deg):
            return None
        left, _, right, bottom = sighting.finding.box_xyxy.tolist()
        frame_hw = sighting.frame.image_bgr.shape[:2]
        return bearing_deg(
            ((left + right) / 2, bottom), frame_hw, camera.hfov_deg, camera.mount, pose.yaw_pitch_roll_deg
        )


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


def _compass(angle_deg: float | None) -> float | None:
    return None if angle_deg is None else round(angle_deg, 2) % 360
