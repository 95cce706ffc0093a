"""`subtone run`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from subtone.cli.options import ConfigOption, LexiconOption, SetOption
from subtone_learner.errors import InputError


def command(
    out: Annotated[Path, Option(metavar="RUN", help="The run folder. If it holds a run, that run resumes.")],
    sources: Annotated[
        list[str] | None, Argument(metavar="SOURCE...", help="Files, folders, globs, archives, URLs or Redis streams.")
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="`adapt` a pretrained encoder (default), or `paper` from scratch.")
    ] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    schedule: Annotated[
        str | None, Option("--lambda", metavar="SCHEDULE", help="λ: a number, or for example linear:1:0.5:2000.")
    ] = None,
    lexicon: LexiconOption = None,
    tables: Annotated[
        list[str] | None, Option("--eval", metavar="TABLE", help="Score snapshots on this labelled table. Repeatable.")
    ] = None,
    transcripts: Annotated[str | None, Option(metavar="DIR", help="Transcripts to join to a table of ratings.")] = None,
    minutes: Annotated[float | None, Option(metavar="N", help="Train this long in this launch.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Train until this step.")] = None,
    follow: Annotated[bool, Option("--follow", help="Keep reading new files, and files that grow.")] = False,
    serial: Annotated[bool, Option("--serial", help="Run in one process, without Ray.")] = False,
    address: Annotated[str | None, Option(metavar="RAY", help="Join this Ray cluster.")] = None,
    redis: Annotated[str | None, Option(metavar="URL", help="Mirror the run to this Redis server.")] = None,
) -> None:
    """Train on a stream of dialogue. With no budget, finite sources are read once."""
    from subtone_cluster.settings import read_settings

    options = {
        "stream.sources": sources,
        "stream.follow": follow,
        "preset": preset,
        "train.lambda_schedule": schedule,
        "lexicon.files": lexicon,
        "evaluate.tables": tables,
        "evaluate.transcripts": transcripts,
        "run.minutes": minutes,
        "run.steps": steps,
        "cluster.serial": serial,
        "cluster.address": address,
        "cluster.redis": redis,
    }
    train(read_settings(config, assignments or [], options), out)


def train(asked: dict[str, Any], out: Path) -> None:
    from subtone.cli.progress import ProgressDisplay
    from subtone.cli.summary import print_summary
    from subtone_cluster.launch import launch
    from subtone_cluster.run_folder import RunFolder

    if not asked.get("stream.sources"):
        raise InputError("there is nothing to read: give a SOURCE, as in `subtone run subtitles/ --out runs/a`")
    with ProgressDisplay() as display:
        state = launch(asked, RunFolder(out), display)
    print_summary(state, str(out))
