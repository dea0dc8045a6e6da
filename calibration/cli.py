"""`emberwatch calibrate`."""

from pathlib import Path

import click

from calibration.int8 import calibrate_int8
from calibration.support import calibrate_support
from edge.bundle import DEFAULT_BUNDLE, SUPPORT_FILE, Bundle
from edge.errors import UserError
from edge.options import EXISTING_FOLDER, EXISTING_PATH, OUTPUT_FOLDER, bundle_option, profile_option
from edge.pictures import list_classes, list_pictures
from edge.profiles import PROFILES

out_option = click.option("--out", type=OUTPUT_FOLDER, help="Write the bundle here.  [default: change --bundle]")


@click.group()
def calibrate() -> None:
    """Fit a bundle to pictures."""


@calibrate.command()
@click.argument("images", type=EXISTING_PATH)
@bundle_option
@out_option
@profile_option
def int8(images: Path, bundle: Path | None, out: Path | None, profile: str | None) -> None:
    """Measure ranges on IMAGES, a folder of pictures or a video, and write the bundle's INT8 graphs."""
    source, out = _source_and_destination(bundle, out)
    files = calibrate_int8(source, images, PROFILES[profile or "uav"].long_side_px)
    written = Bundle.write(out, source.manifest, source.read_all() | files)
    click.echo(f"{out}: model {written.model_id}, with INT8 graphs of both networks")


@calibrate.command()
@click.argument("examples", type=EXISTING_FOLDER, nargs=-1, required=True)
@click.option("--smoke", type=EXISTING_FOLDER, required=True, help="Smoke crops that the verifier was not trained on.")
@bundle_option
@out_option
def support(examples: tuple[Path, ...], smoke: Path, bundle: Path | None, out: Path | None) -> None:
    """Embed the class folders under EXAMPLES as the support set, and set the veto to keep 98 % of smoke."""
    source, out = _source_and_destination(bundle, out)
    content, threshold = calibrate_support(source, list_classes(examples), list_pictures(smoke, recursive=True))
    thresholds = source.manifest.thresholds.model_copy(update={"min_smoke_probability": threshold})
    manifest = source.manifest.model_copy(update={"thresholds": thresholds})
    written = Bundle.write(out, manifest, source.read_all() | {SUPPORT_FILE: content})
    click.echo(f"{out}: model {written.model_id}; the verifier vetoes below a smoke probability of {threshold:.3g}")


def _source_and_destination(bundle: Path | None, out: Path | None) -> tuple[Bundle, Path]:
    destination = out or bundle
    if destination is None:
        raise UserError("the bundled model is not changed in place: give --out for the new bundle")
    return Bundle.open(bundle or DEFAULT_BUNDLE), destination
