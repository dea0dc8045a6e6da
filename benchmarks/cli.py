"""`emberwatch bench`."""

import json
import logging
import resource
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from benchmarks.resolution import PAPER_FRAME_SIZES_HW, at_size, measure
from edge.cameras.recordings import sample_pictures
from edge.config.schema import ModelConfig
from edge.errors import UserError
from edge.inference.backends import open_backend
from edge.options import EXISTING_FOLDER, EXISTING_PATH, model_options
from edge.simulation.scene import sample_frames

# Few enough that holding them at 4K does not swamp the memory figure, and too many for a CPU's cache.
PICTURES = 4
FAULT_PARTS = ("kills", "stall", "freshness", "frames", "backlog", "telemetry", "limits")
TABLE_ROW = "{:<12}{:>8}{:>14}{:>14}"


@click.group()
def bench() -> None:
    """Measure speed and robustness on this machine."""


@bench.command()
@click.option(
    "--source",
    type=EXISTING_PATH,
    help="Take the frames from across this video or folder.  [default: a rendered fire]",
)
@click.option("--seconds", type=click.FloatRange(0, min_open=True), default=3.0, help="Time for each frame size.")
@model_options
def resolution(source: Path | None, seconds: float, profile: str | None, **model: Any) -> None:
    """FPS from decoded frame to incident, for the four frame sizes of the TCA-YOLO paper. Every frame is inferred."""
    pictures = list(sample_pictures(source, PICTURES) if source else sample_frames(PICTURES))
    for row, frame_hw in enumerate(PAPER_FRAME_SIZES_HW):
        # Opened for each size, as a camera of that size would have it.
        backend = open_backend(ModelConfig().overridden(model), profile or "uav")
        if row == 0:
            click.echo(f"{backend.description}; long side {backend.profile.long_side_px} px")
            click.echo(TABLE_ROW.format("frame HxW", "FPS", "latency ms", "boxes/frame"))
            logging.disable(logging.INFO)
        speed = measure(backend, at_size(pictures, frame_hw), seconds)
        figures = (f"{figure:.1f}" for figure in (speed.fps, speed.latency_ms, speed.boxes_per_frame))
        click.echo(TABLE_ROW.format("{}x{}".format(*frame_hw), *figures))
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    click.echo(f"peak memory, with the test frames: {peak_bytes / 1e6:.0f} MB")


@bench.command()
@click.option("--cases", type=click.IntRange(10), default=1000)
@click.option("--seed", type=click.IntRange(0), default=0)
def location(cases: int, seed: int) -> None:
    """How far a simulated drone's targets are from the truth, and how often the stated error holds."""
    from benchmarks.location import simulate

    trial = simulate(cases, seed)
    click.echo(f"placed: {len(trial.misses_m)} of {cases}, in {trial.ms_each:.1f} ms each")
    click.echo(f"median miss: {trial.median_m:.1f} m; truth inside error_m: {trial.covered_share:.1%}")


@bench.command()
@click.option("--devices", type=click.IntRange(1, 900), default=500)
@click.option("--revisions", type=click.IntRange(1), default=10, help="Alerts from each device, each with a picture.")
def fleet(devices: int, revisions: int) -> None:
    """Flood `emberwatch fleet` from simulated devices through Mosquitto on loopback, killing it half way."""
    from benchmarks.fleet import flood

    result = flood(devices, revisions)
    click.echo(f"{result.messages} messages from {devices} devices in {result.seconds:.1f} s, with one kill -9")
    click.echo(f"{result.current} of {devices} incidents are at their last revision, as {result.fires} fires")
    click.echo(f"one more alert was on the map after {result.delay_s:.2f} s; memory {result.memory_mb:.0f} MB")


@bench.command()
def kernels() -> None:
    """Time each CUDA kernel against PyTorch and the memory-bandwidth floor. Needs a GPU."""
    from benchmarks.kernels import report

    for line in report():
        click.echo(line)


@bench.command()
@click.option("--short", is_flag=True, help="About two minutes, in place of about twenty.")
@click.option("--only", type=click.Choice(FAULT_PARTS), multiple=True)
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--telemetry", type=EXISTING_FOLDER, help="Also replay, and damage, the .tlog and .srt files here.")
@click.option("--json", "as_json", is_flag=True, help="A line of JSON for each check.")
def faults(short: bool, only: tuple[str, ...], seed: int, telemetry: Path | None, as_json: bool) -> None:
    """Kill, stall, flood and starve the runtime, against servers that this command starts on loopback."""
    from benchmarks.faults.plan import run_faults

    logging.disable(logging.WARNING)
    failed = 0
    for check in run_faults(only, short, seed, telemetry):
        row = f"{'ok' if check.passed else 'FAILED':<8}{check.name:<46}{check.measured}"
        click.echo(json.dumps(asdict(check)) if as_json else row)
        failed += not check.passed
    if failed:
        raise UserError(f"{failed} checks failed")
