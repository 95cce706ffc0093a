"""`subtone classify`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from subtone.cli.options import ModelArgument, SetOption
from subtone.cli.output import printable
from subtone.cli.table_options import (
    LabelColumn,
    MethodOption,
    SessionColumn,
    SpeakerColumn,
    SplitColumn,
    TextColumn,
    TranscriptsOption,
    table_settings,
)
from subtone.cli.text_options import DeviceOption, EncodingOption, OutOption, TextsArgument, report_written


def command(
    context: Context,
    model: ModelArgument,
    texts: TextsArgument,
    labels: Annotated[Path, Option(metavar="TABLE", help="The labelled or rated table to learn from.")],
    out: OutOption = None,
    method: MethodOption = "linear",
    per_session: Annotated[bool, Option("--per-session", help="Write a row for each session.")] = False,
    input_column: Annotated[
        str | None, Option(metavar="NAME", help="The column of TEXTS that holds the text, if not named as TABLE's.")
    ] = None,
    device: DeviceOption = None,
    encoding: EncodingOption = None,
    transcripts: TranscriptsOption = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    session_column: SessionColumn = None,
    speaker_column: SpeakerColumn = None,
    split_column: SplitColumn = None,
    assignments: SetOption = None,
) -> None:
    """Learn from a labelled table, then label or rate each row of TEXTS, to .csv, .jsonl or .parquet.

    If the table labels sessions, TEXTS may also be a folder of transcripts.
    """
    from subtone.classification import Classifier, check_files

    check_files(texts, out, labels)
    classifier = Classifier(model, labels, method, device=device, **table_settings(context))
    for note in classifier.notes:
        print(printable(f"{labels.name}: {note}"), file=sys.stderr)
    count = classifier.predict_file(texts, out, text_column=input_column, per_session=per_session, progress=True)
    report_written(count, out)
