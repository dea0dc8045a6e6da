"""Frames in, alerts out. `run`, `demo`, `eval` and `bench` all go through here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from edge.alerts.message import AlertWriter
from edge.cameras.frame import Frame
from edge.config.schema import CameraConfig, Config
from edge.inference.analysis import Analyser, map_in_order
from edge.inference.findings import Finding
from edge.telemetry.locator import Capture
from edge.tracking.flicker import Flicker
from edge.tracking.framing import Follower, Observation
from edge.tracking.motion import MovingCamera
from edge.tracking.screening import Screen
from edge.tracking.tracker import Event, IncidentTracker
from edge.tracking.views import FixedViews

Alert = dict[str, Any]
# Is given an open incident's id with each frame that shows it.
Remember = Callable[[str, Frame, Sequence[Finding]], None]


def observe(
    analyse: Analyser, cameras: Sequence[CameraConfig], frames: Iterable[Frame], *, live: bool = False
) -> Iterator[Observation]:
    """All that needs the pixels. What follows is arithmetic, which can be replayed under other thresholds."""
    profile = analyse.backend.profile
    followers: dict[str, Follower] = {
        camera.id: FixedViews() if profile.has_fixed_views else MovingCamera(profile.close_after_s)
        for camera in cameras
    }
    screens, flickers = {each.id: Screen(each) for each in cameras}, {each.id: Flicker() for each in cameras}
    for frame, findings in map_in_order(lambda frame: analyse(frame.image_bgr), frames, live=live):
        name = frame.camera_id
        yield flickers[name](screens[name](followers[name](frame, findings)))


def watch(
    config: Config,
    analyse: Analyser,
    frames: Iterable[Frame],
    locate: Callable[[Frame], Capture],
    *,
    replay: bool,
    drill: bool = False,
    remember: Remember | None = None,
) -> Iterator[list[tuple[Alert, Event]]]:
    """Yields once for each frame, with the alerts that it raised."""
    profile, bundle = analyse.backend.profile, analyse.backend.bundle
    trackers = {camera.id: IncidentTracker(profile, bundle.manifest.thresholds) for camera in config.cameras}
    writers = {each.id: AlertWriter(config.device_id, each, bundle.model_id, replay, drill) for each in config.cameras}
    for seen in observe(analyse, config.cameras, frames, live=not replay):
        tracker, write = trackers[seen.frame.camera_id], writers[seen.frame.camera_id]
        yield [(write(event), event) for event in tracker.observe(seen, locate(seen.frame))]
        if remember:
            for number, findings in tracker.in_sight.items():
                remember(write.incident_id(number), seen.frame, findings)
