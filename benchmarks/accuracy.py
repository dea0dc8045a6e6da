"""`emberwatch eval`."""

import json
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from edge.config.schema import ModelConfig
from edge.inference.analysis import map_in_order
from edge.inference.backends import open_backend
from edge.options import EXISTING_FILE, model_options
from edge.pictures import read_picture
from training.detector.dataset import read_split
from training.detector.scoring import SCORING_MIN_SCORE, coco_scores


@click.command("eval")
@click.option("--data", type=EXISTING_FILE, required=True, help="A YOLO data.yaml.")
@click.option("--split", default="val")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of the table.")
@model_options
def evaluate(data: Path, split: str, as_json: bool, profile: str | None, **model: Any) -> None:
    """Score a bundle's detector with COCO mAP, through the code that a device runs."""
    samples = read_split(data, split)
    detect = open_backend(ModelConfig().overridden(model), profile or "uav").detect_above(SCORING_MIN_SCORE)
    results = map_in_order(detect, (read_picture(sample.path) for sample in samples))
    scores = coco_scores(samples, tqdm(results, "scoring", len(samples), leave=False, disable=None))
    if as_json:
        click.echo(json.dumps({"pictures": len(samples), **scores}))
    else:
        click.echo(f"{'pictures':<12}{len(samples):>6}")
        for name, value in scores.items():
            click.echo(f"{name:<12}{value:>6.1f}")
