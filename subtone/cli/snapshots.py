"""`subtone snapshots`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from subtone.cli.listing import CsvOption, print_listing, require_one_format
from subtone.cli.options import JsonOption
from subtone.cli.output import print_json, printable
from subtone.queries import SnapshotInfo, metric_names, pin, snapshots, task_names, unpin
from subtone_cluster.runs import open_run
from subtone_learner.errors import InputError

_OVERVIEW = ("validation", "mean_recall", "forgetting", "next_sentence_loss", "lexicon_agreement")
_OF_ONE_TASK = (
    *("validation", "mean_recall", "mean_recall_low", "mean_recall_high", "few_shot_mean_recall", "codes_mean_recall"),
    *("next_sentence_loss", "lexicon_agreement", "reconstruction_loss", "code_usage"),
    *("forgetting", "texts_keeping_codes"),
)
"""What a table on the screen shows, of the many metrics that JSON and CSV hold."""


def command(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Run folders, or runs' Redis URLs.")],
    task: Annotated[str | None, Option(metavar="T", help="Only this task: a table's stem, or held_out.")] = None,
    metric: Annotated[str | None, Option(metavar="M", help="Rank by this metric, best first.")] = None,
    best: Annotated[bool, Option("--best", help="Only the best: by validation score, unless --metric.")] = False,
    top: Annotated[int | None, Option(metavar="N", help="Only the N best.")] = None,
    min_step: Annotated[int, Option(metavar="STEP", help="None before this step.", show_default=False)] = 0,
    max_step: Annotated[int | None, Option(metavar="STEP", help="None after this step.")] = None,
    removed: Annotated[bool, Option("--removed", help="Also those whose files retention has deleted.")] = False,
    to_pin: Annotated[int | None, Option("--pin", metavar="STEP", help="Never delete this snapshot.")] = None,
    to_unpin: Annotated[int | None, Option("--unpin", metavar="STEP", help="Leave it to retention again.")] = None,
    full: Annotated[int | None, Option(metavar="STEP", help="Ask a live run to run every protocol on it.")] = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """List, filter, rank and pin snapshots, with their scores."""
    require_one_format(as_json, as_csv)
    if len(runs) > 1 and (to_pin, to_unpin, full) != (None, None, None):
        raise InputError(f"--pin, --unpin and --full take one run, not {len(runs)}")
    done = []
    if to_pin is not None:
        done.append(f"Pinned {pin(runs[0], to_pin)}")
    if to_unpin is not None:
        unpin(runs[0], to_unpin)
        done.append(f"Unpinned step {to_unpin}")
    if full is not None:
        _ask_for_every_protocol(runs[0], full)
        done.append(f"Step {full} is next for the evaluators. Its new scores will be listed by --json and --csv.")
    if done and not (as_json or as_csv):
        print("\n".join(map(printable, done)))
        return
    top = 1 if best else top
    found = snapshots(*runs, task=task, metric=metric, top=top, min_step=min_step, max_step=max_step, removed=removed)
    if task is not None:
        found = [replace(each, scores={task: each.scores[task]}) for each in found]
    if as_json:
        print_json([vars(each) for each in found])
    elif as_csv:
        _print_everything(found)
    elif found:
        _print_overview(found, (metric,) if metric else _OF_ONE_TASK if task else _OVERVIEW, len(runs) > 1)
    else:
        print("No snapshot to list.")


def _ask_for_every_protocol(location: str, step: int) -> None:
    run = open_run(location)
    if not (state := run.state()).live:
        model = Path(run.folder.path.parent, f"{state.name}@{step}")
        raise InputError(
            f"{state.name} is {state.state}, so it has no evaluators: use `subtone evaluate {model} TABLE`"
        )
    run.steer("evaluate", str(step))


def _columns(found: list[SnapshotInfo], wanted: tuple[str, ...] | None = None) -> list[tuple[str, str]]:
    columns = []
    for task in task_names(found):
        known = metric_names(found, task)
        columns += [(task, metric) for metric in wanted or known if metric in known]
    return columns


def _scores(snapshot: SnapshotInfo, columns: list[tuple[str, str]]) -> list[float | None]:
    return [snapshot.scores.get(task, {}).get(metric) for task, metric in columns]


def _print_everything(found: list[SnapshotInfo]) -> None:
    fields, columns = ("run", "step", "path", "best", "pinned", "error"), _columns(found)
    rows = [[*(getattr(each, field) for field in fields), *_scores(each, columns)] for each in found]
    print_listing([*fields, *(f"{task}/{metric}" for task, metric in columns)], rows, as_csv=True)


def _print_overview(found: list[SnapshotInfo], wanted: tuple[str, ...], name_runs: bool) -> None:
    columns = _columns(found, wanted)
    header = ["run", "step", *(f"{task} {metric}".replace("_", " ") for task, metric in columns), ""]
    rows = [[each.run, each.step, *_scores(each, columns), _remarks(each)] for each in found]
    first = 0 if name_runs else 1
    print_listing(header[first:], [row[first:] for row in rows], as_csv=False)


def _remarks(snapshot: SnapshotInfo) -> str:
    remarks = {
        "best": snapshot.best,
        "pinned": snapshot.pinned,
        "removed": snapshot.path is None,
        "not scored": not (snapshot.scores or snapshot.error),
        f"scoring failed: {snapshot.error}": snapshot.error,
    }
    return ", ".join(remark for remark, holds in remarks.items() if holds)
