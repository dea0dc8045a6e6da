"""Frames in, alerts out. `run`, `demo` and `bench` all go through here."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from edge.alerts.incidents import Event, IncidentTracker
from edge.alerts.message import AlertWriter
from edge.cameras.frame import Frame
from edge.config.schema import Config
from edge.inference.analysis import Analyser, map_in_order
from edge.telemetry.locator import Capture

Alert = dict[str, Any]


def watch(
    config: Config,
    analyse: Analyser,
    frames: Iterable[Frame],
    locate: Callable[[Frame], Capture],
    *,
    replay: bool,
    drill: bool = False,
) -> Iterator[list[tuple[Alert, Event]]]:
    """Yields once for each frame, with the alerts that it raised."""
    profile, bundle = analyse.backend.profile, analyse.backend.bundle
    trackers = {camera.id: IncidentTracker(profile, bundle.manifest.thresholds) for camera in config.cameras}
    writers = {each.id: AlertWriter(config.device_id, each, bundle.model_id, replay, drill) for each in config.cameras}
    for frame, findings in map_in_order(lambda frame: analyse(frame.image_bgr), frames, live=not replay):
        events = trackers[frame.camera_id].observe(frame, locate(frame), findings)
        yield [(writers[frame.camera_id](event), event) for event in events]
