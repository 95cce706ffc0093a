"""`subtone embed`."""

from subtone.cli.options import ModelArgument
from subtone.cli.text_options import (
    DeviceOption,
    EncodingOption,
    OutOption,
    TextColumnOption,
    TextsArgument,
    report_written,
)


def command(
    model: ModelArgument,
    texts: TextsArgument,
    out: OutOption = None,
    text_column: TextColumnOption = "text",
    encoding: EncodingOption = None,
    device: DeviceOption = None,
) -> None:
    """Write a vector for each row of TEXTS, to .npy, .jsonl, .parquet or .csv."""
    from subtone.embedding import embed

    count = embed(model, texts, out, text_column=text_column, encoding=encoding, device=device, progress=True)
    report_written(count, out)
