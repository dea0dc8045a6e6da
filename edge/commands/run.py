"""`emberwatch run`."""

import heapq
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from edge.cameras.frame import Frame
from edge.cameras.live import LiveCameras
from edge.cameras.recordings import open_recording
from edge.cameras.sources import is_live
from edge.config.reading import read_config
from edge.config.schema import CameraConfig, Config, MavlinkConfig
from edge.errors import UserError
from edge.options import config_option, model_options, mqtt_option, state_option
from edge.profiles import PROFILES
from edge.worker import Flag


@click.command()
@click.argument("source", required=False)
@config_option
@click.option("--mavlink", metavar="URL", help="udpin|udpout|tcp:HOST:PORT, /dev/DEVICE,BAUD, a .tlog or a .srt.")
@mqtt_option
@state_option
@model_options
def run(
    source: str | None,
    config_file: Path | None,
    mavlink: str | None,
    mqtt: str | None,
    state_dir: Path | None,
    profile: str | None,
    **model_flags: Any,
) -> None:
    """Watch SOURCE, and print each alert as a line of JSON.

    SOURCE is a video file, a folder of pictures, an rtsp:// or http:// URL, a USB camera such as 0 or /dev/video0,
    a Jetson's csi://0, or gst: and a GStreamer pipeline.
    """
    if "" in (source, mavlink, mqtt):
        raise UserError("SOURCE, --mavlink or --mqtt is empty")
    config = read_config(config_file) if config_file else Config()
    overrides = {
        "cameras": source and [_with_source(config.cameras, source)],
        "mavlink": mavlink and (config.mavlink or MavlinkConfig(url=mavlink)).model_copy(update={"url": mavlink}),
        "mqtt": config.mqtt_at(mqtt),
        "state_dir": state_dir,
        "profile": profile,
        "model": config.model.overridden(model_flags),
    }
    config = config.model_copy(update={key: value for key, value in overrides.items() if value})
    kinds = {is_live(camera.source) for camera in config.cameras}
    if len(kinds) != 1:
        raise UserError(
            "live cameras and recordings cannot be watched in one run"
            if kinds
            else "nothing to watch: give a SOURCE, or a --config with cameras"
        )

    stop = Flag()
    frames: Iterable[Frame]
    if kinds == {True}:
        frames = LiveCameras(config.cameras, stop, must_start=bool(source))
    else:
        interval_s = PROFILES[config.profile].folder_interval_s
        recordings = [
            open_recording(Path(each.source), each.id, each.interval_s or interval_s) for each in config.cameras
        ]
        frames = heapq.merge(*recordings, key=lambda frame: frame.clock_s)
    stop.set_on_signal()
    # Imported last, so that bad input is refused without waiting for the runtime to load.
    from edge.service import serve

    serve(config, frames, click.echo, replay=kinds == {False}, stop=stop)


def _with_source(cameras: list[CameraConfig], source: str) -> CameraConfig:
    """SOURCE stands in for the config's camera, and keeps its id and mount if there is only one."""
    return cameras[0].model_copy(update={"source": source}) if len(cameras) == 1 else CameraConfig(source=source)
