"""`subtone export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from subtone.cli.options import ModelArgument
from subtone.cli.output import printable


def command(
    model: ModelArgument,
    out: Annotated[Path, Option(metavar="FOLDER", help="A new or empty folder.")],
    format: Annotated[
        Literal["sentence-transformers", "onnx"], Option(help="Which library is to load it.")
    ] = "sentence-transformers",
) -> None:
    """Write an `adapt` model's encoder, with a model card, in a form that loads without Subtone."""
    from subtone.exporting import export

    print(printable(f"Exported to {export(model, out, format)}. Its README.md shows how to load it."))
