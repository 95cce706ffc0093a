"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RunArgument = Annotated[str, Argument(metavar="RUN", help="A run folder, or a run's Redis URL.")]
ModelArgument = Annotated[
    str, Argument(metavar="MODEL", help="RUN (its best snapshot), RUN@latest, RUN@STEP or a snapshot folder.")
]
ConfigOption = Annotated[Path | None, Option("--config", metavar="FILE.toml", help="Read settings from this file.")]
SetOption = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting. Repeatable.")]
LexiconOption = Annotated[
    list[str] | None, Option("--lexicon", metavar="FILE", help="Label with this word list, not VADER's. Repeatable.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
