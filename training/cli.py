"""`emberwatch train`."""

from pathlib import Path
from typing import Any

import click
import torch

from edge.errors import UserError
from edge.inference.anchors import SMOKE
from edge.options import EXISTING_FILE, EXISTING_FOLDER, OUTPUT_FOLDER, together
from training.checkpoint import load_network
from training.detector.dataset import read_split
from training.detector.task import DetectorTask, detector_optimizer
from training.loop import WEIGHTS_FILE, Run, Task, Trainer
from training.networks.abpnet import AbpNet, VerifierSpec
from training.networks.backbones import load_imagenet_weights
from training.networks.tca_yolo import DetectorSpec, TcaYolo
from training.verifier.crops import write_smoke_crops
from training.verifier.task import VerifierTask, verifier_optimizer

run_options = together(
    click.option("--out", type=OUTPUT_FOLDER, required=True, help="Folder for the weights and the resume state."),
    click.option(
        "--minutes", type=click.FloatRange(0, min_open=True), default=60.0, help="Time budget, over all resumes."
    ),
    click.option("--steps", type=click.IntRange(1), help="End after this many steps, if that comes first."),
    click.option("--resume", is_flag=True, help="Continue the run in --out."),
    click.option("--init", type=EXISTING_FILE, help="Fine-tune this checkpoint, keeping its architecture."),
    click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto"),
    click.option("--seed", type=click.IntRange(0), default=0),
)


@click.group()
def train() -> None:
    """Train the detector or the verifier."""


@train.command()
@click.option("--data", type=EXISTING_FILE, required=True, help="A YOLO data.yaml with train, val and names.")
@click.option("--negatives", type=EXISTING_FOLDER, multiple=True, help="A folder of pictures with no fire or smoke.")
@click.option("--preset", type=click.Choice(["small", "paper"]), default="small")
@click.option("--transformer/--no-transformer", default=True)
@click.option("--coordinate-attention/--no-coordinate-attention", default=True)
@click.option("--asff/--no-asff", default=True)
@click.option("--pretrained/--no-pretrained", default=True, help="Download ImageNet weights for the small backbone.")
@click.option("--size", type=click.IntRange(64, 2048), default=640, help="The long side, in pixels, to run at.")
@click.option("--batch", type=click.IntRange(2), default=12)
@run_options
def detector(
    data: Path,
    negatives: tuple[Path, ...],
    preset: str,
    transformer: bool,
    coordinate_attention: bool,
    asff: bool,
    pretrained: bool,
    size: int,
    batch: int,
    init: Path | None,
    **options: Any,
) -> None:
    """Train TCA-YOLO on YOLO-format boxes."""
    run, task = _start(**options), DetectorTask(data, size, batch, negatives)
    network = (
        load_network(init, TcaYolo) if init else TcaYolo(DetectorSpec(preset, transformer, coordinate_attention, asff))
    )
    pretrained = bool(init) or (pretrained and preset == "small")
    if pretrained and not init and not run.resume:
        load_imagenet_weights(network.stages)
    _finish(network, detector_optimizer(network.train(), pretrained=pretrained), task, run)


@train.command()
@click.option("--data", type=EXISTING_FOLDER, required=True, multiple=True, help="A folder of class folders.")
@click.option("--val", type=EXISTING_FOLDER, required=True, multiple=True, help="Class folders to score on.")
@run_options
def verifier(data: tuple[Path, ...], val: tuple[Path, ...], init: Path | None, **options: Any) -> None:
    """Train ABPNet on few-shot episodes."""
    run, task = _start(**options), VerifierTask(data, val)
    network = load_network(init, AbpNet) if init else AbpNet(VerifierSpec())
    _finish(network, verifier_optimizer(network.train()), task, run)


@train.command()
@click.option("--data", type=EXISTING_FILE, required=True, help="A YOLO data.yaml.")
@click.option("--split", default="train")
@click.option("--out", type=OUTPUT_FOLDER, required=True, help="The crops go to OUT/smoke.")
def crops(data: Path, split: str, out: Path) -> None:
    """Cut a data set's smoke boxes into a class folder for the verifier."""
    click.echo(f"{out / SMOKE}: {write_smoke_crops(read_split(data, split), out / SMOKE)} crops")


def _start(device: str, **options: Any) -> Run:
    if device == "cuda" and not torch.cuda.is_available():
        raise UserError("--device cuda: PyTorch finds no CUDA device")
    run = Run(device="cuda" if device != "cpu" and torch.cuda.is_available() else "cpu", **options)
    torch.manual_seed(run.seed)
    return run


def _finish(network: TcaYolo | AbpNet, optimizer: torch.optim.Optimizer, task: Task, run: Run) -> None:
    best = Trainer(network, optimizer, task, run).train()
    click.echo(f"{run.out / WEIGHTS_FILE}: {task.metric} {best:.1f}")
