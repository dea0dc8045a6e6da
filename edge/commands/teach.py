"""`emberwatch teach`."""

import re
from collections.abc import Sequence
from pathlib import Path

import click

from edge.bundle import Bundle
from edge.cameras.recordings import sample_pictures
from edge.config.reading import read_config
from edge.config.schema import Config
from edge.errors import UserError
from edge.inference.analysis import Analyser
from edge.inference.backends import open_cpu
from edge.lessons.keeper import LessonKeeper
from edge.lessons.lesson import Lesson
from edge.lessons.store import LessonStore
from edge.lessons.teaching import example_from, require_safe
from edge.options import EXISTING_PATH, bundle_option, config_option, profile_option, state_option
from edge.pictures import list_pictures

MAX_PICTURES = 200
VIDEO_PICTURES = 10
TABLE_ROW = "{:>4}  {:<24}  {:>8}  {}"


@click.command()
@click.argument("name", required=False)
@click.argument("pictures", metavar="[PICTURE]...", nargs=-1, type=EXISTING_PATH)
@click.option("--incident", "incidents", metavar="ID", multiple=True, help="Teach from this past incident.")
@click.option("--list", "listing", is_flag=True, help="List the lessons.")
@click.option("--undo", metavar="NAME|NUMBER", help="Remove one lesson by its number, or all of one name.")
@config_option
@state_option
@profile_option
@bundle_option
def teach(
    name: str | None,
    pictures: tuple[Path, ...],
    incidents: tuple[str, ...],
    listing: bool,
    undo: str | None,
    config_file: Path | None,
    state_dir: Path | None,
    profile: str | None,
    bundle: Path | None,
) -> None:
    """Teach this site that PICTUREs show NAME, such as steam-plant, and so no fire. The NAME smoke teaches real smoke.

    A PICTURE is a frame of the camera, a cut-out, a folder of those or a video. A running service that has the same
    state folder takes up the lesson at once.
    """
    config = read_config(config_file) if config_file else Config()
    store = LessonStore(state_dir or config.state_folder)
    if [bool(name), listing, bool(undo)].count(True) != 1 or bool(name) != bool(pictures or incidents):
        raise UserError("give a NAME with pictures or --incident, or else --list, or else --undo")
    if listing:
        click.echo(TABLE_ROW.format("#", "name", "pictures", "taught at"))
        for entry in store.entries():
            click.echo(TABLE_ROW.format(entry.id, entry.name, entry.pictures, entry.taught_at))
    elif undo:
        _undo(store, undo.lower())
    elif name:
        backend = open_cpu(Bundle.open(bundle or config.model.bundle), profile or config.profile, "openvino", None)
        _teach(store, Analyser(backend), name.lower(), pictures, incidents)


def _teach(store: LessonStore, analyse: Analyser, name: str, paths: Sequence[Path], incidents: Sequence[str]) -> None:
    if not re.fullmatch(r"[^\W\d][\w-]{0,63}", name):
        raise UserError(f"'{name}' is no lesson name: start with a letter, then use up to 63 letters, digits, - or _")
    files = [file for path in paths for file in (list_pictures(path, recursive=True) if path.is_dir() else [path])]
    if len(files) > MAX_PICTURES:
        raise UserError(f"a lesson takes at most {MAX_PICTURES} files, and five are usually enough; found {len(files)}")
    examples = [example_from(each, analyse) for file in files for each in sample_pictures(file, VIDEO_PICTURES)]
    for incident_id in incidents:
        if not (remembered := store.incident(incident_id)):
            raise UserError(f"{store.path}: has no incident {incident_id}; give the --state-dir or --config of its run")
        examples += remembered
    keeper, lesson = LessonKeeper(store, analyse), Lesson(name, examples)
    keeper.load()
    taught = lesson.embedded(keeper.embed)
    require_safe(lesson, taught, analyse.verifier)
    number = store.add(lesson)
    click.echo(
        f"lesson {number}, '{name}': {len(taught.embeddings)} crops of {len(examples)} pictures, in {store.path}"
    )


def _undo(store: LessonStore, which: str) -> None:
    entries = [entry for entry in store.entries() if which in (entry.name, str(entry.id))]
    if not entries:
        raise UserError(f"{store.path}: has no lesson '{which}'; --list shows those that it has")
    for entry in entries:
        store.remove(entry)
        click.echo(f"lesson {entry.id}, '{entry.name}', is undone")
