"""Wiring the pipeline to an autopilot, an outbox and a broker."""

import json
import logging
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from itertools import takewhile
from pathlib import Path

from edge.alerts.broker import Broker
from edge.alerts.message import pilot_text
from edge.alerts.outbox import Kind, Message, Outbox
from edge.alerts.publisher import Publisher
from edge.cameras.frame import Frame
from edge.cameras.live import LiveCameras
from edge.config.schema import Config
from edge.drawing import annotated_jpeg
from edge.engine_keeper import EngineKeeper
from edge.errors import UserError
from edge.files import sole_use_of
from edge.health.monitor import Monitor, Parts
from edge.health.watchdog import Watchdog
from edge.inference.analysis import Analyser
from edge.inference.backends import open_backend
from edge.lessons.keeper import LessonKeeper
from edge.lessons.store import LessonStore
from edge.pipeline import Alert, watch
from edge.survey import open_survey
from edge.telemetry.link import AutopilotLink
from edge.telemetry.locator import FlightLog, Locator
from edge.telemetry.logs import LOG_SUFFIXES, read_flight_log
from edge.tracking.fires import Report
from edge.worker import Flag, Worker, wait_for

log = logging.getLogger(__name__)

DRAIN_S = 5.0
# A short recording would be over before a live autopilot's first report.
REPLAY_WAITS_FOR_POSITION_S = 5.0


def alerts_topic(device_id: str) -> str:
    return f"emberwatch/{device_id}/alerts"


def serve(
    config: Config,
    frames: Iterable[Frame],
    show: Callable[[str], None],
    *,
    replay: bool,
    drill: bool = False,
    stop: Flag | None = None,
) -> None:
    """Watch until the frames end, `stop` is set or a part fails. Each alert is committed, then shown as JSON."""
    # All that can be wrong with the input is found before anything starts or is logged.
    stop, broker = stop or Flag(), Broker.from_config(config.mqtt) if config.mqtt else None
    link, flight_log = _open_telemetry(config, replay=replay)
    live, is_trial = frames if isinstance(frames, LiveCameras) else None, replay and not config.state_dir
    with ExitStack() as stack:

        def start(worker: Worker | None) -> None:
            if worker:
                worker.on_failure = stop.set
                stack.enter_context(worker)

        state_dir = Path(stack.enter_context(tempfile.TemporaryDirectory())) if is_trial else config.state_folder
        stack.enter_context(sole_use_of(state_dir))
        survey = open_survey(config, state_dir)
        if live:
            stack.enter_context(live.running())
        outbox = stack.enter_context(closing(Outbox(state_dir, config.outbox_mb * 1e6)))
        # A live camera must not go unwatched for the minutes that a build takes.
        analyse = Analyser(open_backend(config.model, config.profile, wait_for_engines=replay and not link))
        may_build = link.is_disarmed if link else lambda: True
        engines = (
            EngineKeeper(config.model, config.profile, analyse, may_build) if analyse.backend.awaits_engines else None
        )
        publisher = Publisher(broker, config.device_id, outbox, reports_health=bool(live)) if broker else None
        # A trial heeds the site's lessons too, though it writes nothing there.
        lessons = LessonKeeper(LessonStore(config.state_folder), analyse)
        for worker in (link, publisher, engines, lessons):
            start(worker)
        if live:
            parts = Parts(live, analyse, outbox, bool(broker), link, engines, config.site, survey.alignments)
            start(Monitor(parts, stack.enter_context(Watchdog()), publisher.report if publisher else lambda _: None))
        if link and replay and not wait_for(lambda: link.pose_at(time.monotonic()), REPLAY_WAITS_FOR_POSITION_S):
            log.warning("no position after %.0f s: %s", REPLAY_WAITS_FOR_POSITION_S, link.status()["detail"])

        locate, remember = Locator(config, link, flight_log, replay=replay), None if is_trial else lessons.remember
        frames = takewhile(lambda _: not stop.is_set, frames)
        frame_count, incident_count, started_s = 0, 0, time.monotonic()
        for alerts in watch(config, survey, analyse, frames, locate, replay=replay, drill=drill, remember=remember):
            for alert, report in alerts:
                line = json.dumps(alert)
                outbox.add(_messages(line, alert, report))
                if link and report.state == "open":
                    link.tell_pilot(pilot_text(alert), urgent=True)
                show(line)
                incident_count += report.state == "open"
            frame_count += 1
        log.info("frames: %d in %.1f s; incidents: %d", frame_count, time.monotonic() - started_s, incident_count)
        if publisher:
            publisher.drain(DRAIN_S)
            if waiting := len(outbox):
                fate = "are dropped with this trial" if is_trial else f"wait in {state_dir}"
                log.warning("%d messages did not reach the broker, and %s", waiting, fate)


def _open_telemetry(config: Config, *, replay: bool) -> tuple[AutopilotLink | None, FlightLog | None]:
    if config.mavlink is None:
        return None, None
    path = Path(config.mavlink.url)
    if config.site:
        raise UserError("both a fixed site and a MAVLink source are given: a tower has the one, a drone the other")
    if not (path.suffix.lower() in LOG_SUFFIXES or path.is_file()):
        return AutopilotLink(config.mavlink), None
    if not replay:
        raise UserError(f"{path}: a log goes with a recording; a live camera needs a live MAVLink link")
    return None, read_flight_log(path)


def _messages(line: str, alert: Alert, report: Report) -> list[Message]:
    topic, finding = alerts_topic(alert["device_id"]), report.sighting.finding
    messages = [Message(topic, line.encode(), Kind.NEW_FIRE if report.state == "open" else Kind.UPDATE)]
    if report.state != "closed":
        jpeg = annotated_jpeg(report.sighting.frame.image_bgr, [(finding.label, finding.score, finding.box_xyxy)])
        messages.append(Message(f"{topic}/{alert['incident_id']}/image", jpeg, Kind.PICTURE))
    return messages
