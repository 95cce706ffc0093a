"""Printing. Users' text is never read as markup, and cannot send control codes to the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

_CONTROL_CODES = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]+")
_PIPE_WIDTH = 10_000


def printable(text: str) -> str:
    """One line, with control codes replaced by a space."""
    return _CONTROL_CODES.sub(" ", text)


def console() -> "Console":
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def make_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> "Table":
    """Numbers are aligned right, floats have three decimals, and None is blank."""
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    table = Table(box=None, pad_edge=False, header_style="bold")
    for index, name in enumerate(header):
        numeric = any(isinstance(row[index], int | float) for row in rows)
        table.add_column(Text(printable(name)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    return table


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    console().print(make_table(header, rows))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "" if value is None else printable(str(value))
