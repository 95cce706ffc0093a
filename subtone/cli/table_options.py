"""What the commands that read labelled tables share."""

from typing import Annotated, Any, Literal

from typer import Argument, Context, Option

from subtone_learner.errors import InputError

_PANEL = "Reading tables"
_MODELS = "RUN, RUN@latest, RUN@STEP, a snapshot folder, `lexicon`, `tfidf` or a Hugging Face model."


def _column(role: str, holds: str) -> Any:
    return Option(f"--{role}-column", metavar="NAME", help=f"The column that {holds}.", rich_help_panel=_PANEL)


ScorableArgument = Annotated[str, Argument(metavar="MODEL", help=_MODELS)]
TablesArgument = Annotated[
    list[str] | None,
    Argument(metavar="TABLE...", help="CSV, TSV, JSON Lines, xlsx or IEMOCAP's folder. By default, the run's own."),
]
MethodOption = Annotated[Literal["linear", "knn", "neural"], Option("--method", help="The classifier.")]
TextColumn = Annotated[str | None, _column("text", "holds the text")]
LabelColumn = Annotated[str | None, _column("label", "holds the class")]
SessionColumn = Annotated[str | None, _column("session", "names the conversation")]
SpeakerColumn = Annotated[str | None, _column("speaker", "names the speaker")]
GroupColumn = Annotated[str | None, _column("group", "keeps rows on one side of each fold, such as a couple")]
SplitColumn = Annotated[str | None, _column("split", "says train, validation or test")]
TranscriptsOption = Annotated[
    str | None,
    Option("--transcripts", metavar="DIR", help="Transcripts to join to a table of ratings.", rich_help_panel=_PANEL),
]


def table_settings(context: Context) -> dict[str, Any]:
    """The `evaluate` settings that a command was given, by `--set` or by parameters of the same name."""
    from subtone_cluster.settings import KEY_TYPES, build_config, read_settings

    options = {f"evaluate.{name}": value for name, value in context.params.items() if f"evaluate.{name}" in KEY_TYPES}
    asked = read_settings(None, context.params.get("assignments") or [], options)
    if others := [key for key in asked if not key.startswith("evaluate.")]:
        raise InputError(f"{others[0]} has no effect here: this command takes only the settings under `evaluate`")
    config = build_config(asked).evaluate
    return {name: getattr(config, name) for name in (key.removeprefix("evaluate.") for key in asked)}
