"""`emberwatch convert`."""

from pathlib import Path

import click

from calibration.int8 import calibrate_int8
from convert.engine import RTX_TARGETS, build_engines
from edge.bundle import DEFAULT_BUNDLE, NETWORKS, Bundle
from edge.errors import UserError
from edge.inference.cuda import GpuError
from edge.inference.engines import engine_path
from edge.options import EXISTING_FILE, EXISTING_FOLDER, OUTPUT_FOLDER, PRECISIONS, bundle_option, profile_option
from edge.pictures import list_pictures
from edge.profiles import PROFILES


@click.command()
@click.option("--detector", type=EXISTING_FILE, help="A TCA-YOLO checkpoint to export.")
@click.option("--verifier", type=EXISTING_FILE, help="An ABPNet checkpoint to export.")
@click.option("--images", type=EXISTING_FOLDER, help="With a checkpoint: calibrate INT8 on these pictures.")
@click.option("--licence", help="With a checkpoint: the licence to record for the weights.")
@bundle_option
@click.option("--precision", type=PRECISIONS, default="fp16", help="The engines' precision.")
@click.option("--target", type=click.Choice(list(RTX_TARGETS)), help="Build for this GPU family, with no GPU present.")
@profile_option
@click.option("--out", type=OUTPUT_FOLDER, help="Where to write.  [default for this GPU's engines: the cache]")
def convert(
    detector: Path | None,
    verifier: Path | None,
    images: Path | None,
    licence: str | None,
    bundle: Path | None,
    precision: str,
    target: str | None,
    profile: str | None,
    out: Path | None,
) -> None:
    """Build TensorRT engines of both networks from a bundle.

    With --detector or --verifier, write an ONNX bundle from the checkpoints instead, and build its engines too if
    --target is given. A network that is not given comes from --bundle.
    """
    checkpoints = {name: path for name, path in zip(NETWORKS, (detector, verifier), strict=True) if path}
    long_side_px = PROFILES[profile or "uav"].long_side_px
    if out is None and (checkpoints or target):
        raise UserError("give --out, the folder to write to")
    if not checkpoints and (images or licence):
        raise UserError("--images and --licence go with --detector or --verifier; see `emberwatch calibrate int8`")
    if checkpoints and out:
        from convert.bundling import bundle_checkpoints

        pictures = list_pictures(images, recursive=True) if images else []
        base = Bundle.open(bundle or DEFAULT_BUNDLE) if len(checkpoints) < len(NETWORKS) else None
        source = bundle_checkpoints(checkpoints, base, out, licence)
        if pictures:
            source = Bundle.write(
                out, source.manifest, source.read_all() | calibrate_int8(source, pictures, long_side_px)
            )
        click.echo(f"{out}: model {source.model_id} ({', '.join(source.manifest.sha256)})")
        if not target:
            return
    else:
        source = Bundle.open(bundle or DEFAULT_BUNDLE)
    try:
        folder = build_engines(source, precision, long_side_px, target, out)
    except GpuError as error:
        hint = "" if target else " (with no GPU, --target builds for an RTX card)"
        raise UserError(f"cannot build engines: {error}{hint}") from error
    for network in NETWORKS:
        click.echo(engine_path(folder, network, precision))
