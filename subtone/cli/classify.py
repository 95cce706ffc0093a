"""`subtone classify`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from subtone.cli.options import ModelArgument
from subtone.cli.output import printable
from subtone.cli.text_options import DeviceOption, OutOption, TextsArgument, report_written


def command(
    model: ModelArgument,
    texts: TextsArgument,
    labels: Annotated[Path, Option(metavar="TABLE", help="The labelled or rated table to learn from.")],
    out: OutOption = None,
    method: Annotated[Literal["linear", "knn", "neural"], Option(help="The classifier.")] = "linear",
    per_session: Annotated[bool, Option("--per-session", help="Write a row for each session.")] = False,
    device: DeviceOption = None,
) -> None:
    """Learn from a labelled table, then label or rate each row of TEXTS, to .csv, .jsonl or .parquet."""
    from subtone.classification import Classifier

    classifier = Classifier(model, labels, method, device=device)
    for note in classifier.notes:
        print(printable(f"{labels}: {note}"), file=sys.stderr)
    report_written(classifier.predict_file(texts, out, per_session=per_session, progress=True), out)
