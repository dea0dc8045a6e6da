"""Wiring the pipeline to an autopilot, an outbox and a broker."""

import json
import logging
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path

from edge.alerts.outbox import Message, Outbox
from edge.alerts.publisher import Broker, Publisher
from edge.cameras.frame import Frame
from edge.config.schema import Config
from edge.drawing import annotated_jpeg
from edge.engine_keeper import EngineKeeper
from edge.errors import UserError
from edge.inference.analysis import Analyser
from edge.inference.backends import open_backend
from edge.lessons.keeper import LessonKeeper
from edge.lessons.store import LessonStore
from edge.pipeline import Alert, watch
from edge.telemetry.link import AutopilotLink
from edge.telemetry.locator import Locator
from edge.telemetry.tlog import read_tlog
from edge.telemetry.track import Track
from edge.tracking.tracker import Event

log = logging.getLogger(__name__)

DRAIN_S = 5.0
# A short recording would be over before a live autopilot's first report.
REPLAY_WAITS_FOR_POSITION_S = 5.0


def alerts_topic(device_id: str) -> str:
    return f"emberwatch/{device_id}/alerts"


def serve(
    config: Config, frames: Iterable[Frame], show: Callable[[str], None], *, replay: bool, drill: bool = False
) -> None:
    """Watch until the frames end. Each alert is committed, then given to `show` as a line of JSON."""
    # All that can be wrong with the input is found before anything starts or is logged.
    broker = Broker.from_config(config.mqtt) if config.mqtt else None
    link, tlog = _open_telemetry(config, replay=replay)
    # A live camera must not go unwatched for the minutes that a build takes.
    analyse = Analyser(open_backend(config.model, config.profile, wait_for_engines=replay and not link))
    may_build = link.is_disarmed if link else lambda: True
    keeper = EngineKeeper(config.model, config.profile, analyse, may_build) if analyse.backend.awaits_engines else None

    def health() -> dict[str, str | None]:
        backend = analyse.backend
        return {
            "model": backend.bundle.model_id,
            "backend": backend.description,
            "engines": keeper.state if keeper else None,
        }

    if config.terrain or any(camera.lens for camera in config.cameras):
        log.warning("terrain and lens files are not used: `target` is null, and a bearing needs hfov_deg")
    with ExitStack() as stack:
        is_temporary = replay and not config.state_dir
        state_dir = config.state_folder
        # A trial heeds the site's lessons too, though it writes nothing there.
        lessons = LessonKeeper(LessonStore(state_dir), analyse)
        remember = None if is_temporary else lessons.remember
        if is_temporary:
            state_dir = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="emberwatch-")))
        outbox = stack.enter_context(closing(Outbox(state_dir)))
        publisher = Publisher(broker, config.device_id, outbox, None if replay else health) if broker else None
        workers = [stack.enter_context(worker) for worker in (link, publisher, keeper, lessons) if worker]
        if link and replay:
            _await_position(link)
        locate = Locator(config.site, link, tlog, replay=replay)
        frame_count, incident_count, started_s = 0, 0, time.monotonic()
        for alerts in watch(config, analyse, frames, locate, replay=replay, drill=drill, remember=remember):
            for alert, event in alerts:
                line = json.dumps(alert)
                outbox.add(_messages(line, alert, event))
                show(line)
                incident_count += event.state == "open"
            frame_count += 1
            for worker in workers:
                worker.raise_if_failed()
        log.info("frames: %d in %.1f s; incidents: %d", frame_count, time.monotonic() - started_s, incident_count)
        if publisher:
            publisher.drain(DRAIN_S)
            if waiting := len(outbox):
                fate = "are dropped with this trial" if is_temporary else f"wait in {state_dir}"
                log.warning("%d messages did not reach the broker, and %s", waiting, fate)


def _open_telemetry(config: Config, *, replay: bool) -> tuple[AutopilotLink | None, tuple[float, Track] | None]:
    if config.mavlink is None:
        return None, None
    url = config.mavlink.url
    if config.site:
        raise UserError("both a fixed site and a MAVLink source are given: a tower has the one, a drone the other")
    if not (url.lower().endswith(".tlog") or Path(url).is_file()):
        return AutopilotLink(url), None
    if not replay:
        raise UserError(f"{url}: a .tlog goes with a recording; a live camera needs a live MAVLink link")
    return None, read_tlog(Path(url))


def _await_position(link: AutopilotLink) -> None:
    deadline_s = time.monotonic() + REPLAY_WAITS_FOR_POSITION_S
    while link.pose_at(time.monotonic()) is None:
        if time.monotonic() > deadline_s:
            log.warning("no position from the autopilot after %.0f s; going on without", REPLAY_WAITS_FOR_POSITION_S)
            return
        time.sleep(0.05)


def _messages(line: str, alert: Alert, event: Event) -> list[Message]:
    topic, finding = alerts_topic(alert["device_id"]), event.sighting.finding
    messages = [Message(topic, line.encode())]
    if event.state != "closed":
        jpeg = annotated_jpeg(event.sighting.frame.image_bgr, [(finding.label, finding.score, finding.box_xyxy)])
        messages.append(Message(f"{topic}/{alert['incident_id']}/image", jpeg, is_picture=True))
    return messages
