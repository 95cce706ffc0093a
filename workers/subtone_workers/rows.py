"""Rows of CSV, TSV, JSON Lines, xlsx and Parquet files, streamed, with every value as text.

The header is the first row that names every required column. That one rule finds the delimiter and the sheet, and
passes over titles. Column names are matched whatever their letter case and spacing; empty rows are left out.
"""

import csv
import json
import re
import zipfile
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import PurePath
from typing import IO, Any, NamedTuple

from subtone_learner.errors import InputError
from subtone_workers.decoding import open_text

JSON_SUFFIXES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", *JSON_SUFFIXES)
MAX_LINES_ABOVE_HEADER = 50
MAX_CELL_CHARACTERS = 1 << 24

_ONE_COLUMN = "\x1f"
"""The delimiter of a file with one column, whose commas belong to the text."""


class Row(NamedTuple):
    line: int
    """Where the row starts, counted from 1 as an editor or a spreadsheet shows it."""
    cells: dict[str, str]
    """Keyed by `column_key`. A JSON record holds its own keys alone, so read them with `get`."""


class MissingColumnError(InputError):
    """No row of the file names all the required columns."""


Column = str | tuple[str, ...]
"""A column's name, or several names of which any will do."""
Record = tuple[int, list[str]]
OnBadRow = Callable[[InputError], None]


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff]+", "_", name).strip("_").casefold()


def _refuse(error: InputError) -> None:
    raise error


def find_column(columns: Container[str], wanted: Column) -> str | None:
    """The key of the first of the wanted names that is among `columns`."""
    return next((key for key in map(column_key, _names(wanted)) if key in columns), None)


def read_rows(
    file: IO[bytes],
    name: str,
    required: Sequence[Column],
    encoding: str | None = None,
    on_bad_row: OnBadRow = _refuse,
    every_row: bool = False,
) -> Iterator[Row]:
    """The suffix of `name` gives the format. A malformed row raises, unless `on_bad_row` takes the error instead.

    `every_row` keeps rows of empty cells and repeats of the header, for output that must line up with the input.
    """
    suffix = PurePath(name).suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{name}: {suffix} files are not read; save it as .xlsx or .csv")
    if suffix == ".xlsx":
        return _under_header(_sheet_records(file, name, required), name, required, on_bad_row, every_row)
    if suffix == ".parquet":
        return _under_header(_parquet_records(file, name), name, required, on_bad_row, every_row)
    return rows_of_lines(_decoded_lines(file, name, encoding), name, required, on_bad_row, every_row)


def rows_of_lines(
    lines: Iterable[str], name: str, required: Sequence[Column], on_bad_row: OnBadRow = _refuse, every_row: bool = False
) -> Iterator[Row]:
    """`read_rows` for decoded lines with their line ends. It takes no line beyond the row that it yields."""
    if name.lower().endswith((*JSON_SUFFIXES, ".json")):
        return _json_rows(iter(lines), name, required, on_bad_row)
    return _under_header(_text_records(iter(lines), name, required, on_bad_row), name, required, on_bad_row, every_row)


def _decoded_lines(file: IO[bytes], name: str, encoding: str | None) -> Iterator[str]:
    try:
        yield from open_text(file, encoding)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _names(column: Column) -> tuple[str, ...]:
    return (column,) if isinstance(column, str) else column


def _is_header(cells: Iterable[str], keys: Sequence[Column]) -> bool:
    columns = {column_key(cell) for cell in cells if len(cell) < 200}
    return all(find_column(columns, key) for key in keys)


def _missing(name: str, keys: Sequence[Column], candidates: Iterable[Iterable[str]]) -> MissingColumnError:
    filled = ([cell for cell in cells if cell.strip()] for cells in candidates)
    found = max(filled, key=lambda cells: (sum(_is_header(cells, [key]) for key in keys), len(cells)), default=[])
    absent = " or ".join(repr(_names(key)[0]) for key in keys if not _is_header(found, [key]))
    if not found:
        return MissingColumnError(f"{name} is empty; it needs a header row and rows below it")
    shown = ", ".join(repr(cell[:30]) for cell in found[:20])
    return MissingColumnError(f"{name} has no column {absent} (it has {shown}); rename one, or set the column's name")


def _under_header(
    records: Iterator[Record], name: str, keys: Sequence[Column], on_bad_row: OnBadRow, every_row: bool
) -> Iterator[Row]:
    above = []
    for _, header in islice(records, MAX_LINES_ABOVE_HEADER):
        if _is_header(header, keys):
            break
        above.append(header)
    else:
        raise _missing(name, keys, above)
    columns = [column_key(cell) for cell in header]
    for key in columns:
        if key and columns.count(key) > 1:
            raise InputError(f"{name} has two columns named {key!r}; rename or remove one")
    width = len(columns)
    for line, cells in records:
        if not cells or (not every_row and (cells == header or not any(map(str.strip, cells)))):
            continue
        if len(cells) > width and any(map(str.strip, cells[width:])):
            problem = f"{len(cells)} cells under {width} column names; put quotes around text that holds the delimiter"
            on_bad_row(InputError(f"{name}, line {line}: {problem}"))
            continue
        row = dict(zip(columns, cells + [""] * (width - len(cells)), strict=False))
        row.pop("", None)
        yield Row(line, row)


def _text_records(lines: Iterator[str], name: str, keys: Sequence[Column], on_bad_row: OnBadRow) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    delimiters = "\t,;|" if name.lower().endswith(".tsv") else ",;\t|"
    tried: list[list[str]] = []
    for number, line in enumerate(islice(lines, MAX_LINES_ABOVE_HEADER), 1):
        splits = {each: next(csv.reader([line], delimiter=each, skipinitialspace=True), []) for each in delimiters}
        fitting = [each for each in delimiters if any(splits[each]) and _is_header(splits[each], keys)]
        if fitting:
            delimiter = max(fitting, key=lambda each: len(splits[each]))
            if len(splits[delimiter]) == 1:
                delimiter = _ONE_COLUMN
            yield from _split(chain([line], lines), number, delimiter, name, on_bad_row)
            return
        tried += splits.values()
    raise _missing(name, keys, tried[: 5 * len(delimiters)])


def _split(lines: Iterator[str], number: int, delimiter: str, name: str, on_bad_row: OnBadRow) -> Iterator[Record]:
    taken: list[str] = []
    put_back: deque[str] = deque()

    def next_line() -> str:
        taken.append(put_back.popleft() if put_back else next(lines, ""))
        return taken[-1]

    while True:
        try:
            for cells in csv.reader(iter(next_line, ""), delimiter=delimiter, skipinitialspace=True, strict=True):
                if delimiter == "\t" and len(taken) > 1 and any("\t" in cell for cell in cells):
                    raise csv.Error("a stray quote swallowed the rows below it")
                if len(cells) > 1 or delimiter == _ONE_COLUMN or taken[0].strip():
                    yield number, cells
                number += len(taken)
                taken.clear()
            return
        except csv.Error:
            # Tab-separated files are often written with no quoting at all: there a quote is only a character.
            if delimiter in ("\t", _ONE_COLUMN):
                yield number, taken[0].rstrip("\r\n").split(delimiter)
            else:
                problem = 'a quote is not closed where its cell ends; write a quote inside a cell as ""'
                on_bad_row(InputError(f"{name}, line {number}: {problem}"))
            put_back.extendleft(reversed(taken[1:]))
            taken.clear()
            number += 1


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, list):
        return " ".join(_as_text(item) or "NA" for item in value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _json_rows(lines: Iterator[str], name: str, keys: Sequence[Column], on_bad_row: OnBadRow) -> Iterator[Row]:
    found_columns = False
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            is_array = not found_columns and line.lstrip().startswith("[")
            records = json.loads(line + "".join(lines)) if is_array else [json.loads(line)]
            rows = [{column_key(key): _as_text(value) for key, value in record.items()} for record in records]
        except (ValueError, AttributeError, RecursionError):
            on_bad_row(InputError(f"{name}, line {number}: not a JSON object; write one object a line"))
            continue
        for offset, cells in enumerate(rows):
            if not found_columns and not _is_header(cells, keys[:1]):
                raise _missing(name, keys, [cells])
            found_columns = True
            yield Row(number + offset, cells)


def _sheet_records(file: IO[bytes], name: str, keys: Sequence[Column]) -> Iterator[Record]:
    import openpyxl

    def records(sheet: Any) -> Iterator[Record]:
        sheet.reset_dimensions()  # Some writers record a wrong size, which would cut rows off.
        return enumerate((list(map(_as_text, row)) or [""] for row in sheet.iter_rows(values_only=True)), 1)

    try:
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        tops = {sheet: [cells for _, cells in islice(records(sheet), MAX_LINES_ABOVE_HEADER)] for sheet in sheets}
        fitting = [sheet for sheet, top in tops.items() if any(_is_header(cells, keys) for cells in top)]
        fitting = [sheet for sheet in fitting if sheet.sheet_state == "visible"] or fitting
        if not fitting:
            raise _missing(name, keys, chain(*tops.values()))
        if len(fitting) > 1:
            titles = ", ".join(repr(sheet.title) for sheet in fitting)
            raise InputError(f"{name} has the table on several sheets ({titles}); put all its rows on one")
        yield from records(fitting[0])
    except (zipfile.BadZipFile, KeyError, SyntaxError, OSError) as error:
        raise InputError(f"{name} is not a readable xlsx workbook ({error}); save it again") from error


def _parquet_records(file: IO[bytes], name: str) -> Iterator[Record]:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(f"{name}: Parquet needs pyarrow; install Subtone with its `parquet` extra") from error
    try:
        table = pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
        yield 0, table.schema_arrow.names
        records = (record for batch in table.iter_batches(1024, use_threads=False) for record in batch.to_pylist())
        yield from enumerate(([_as_text(value) for value in record.values()] for record in records), 1)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name} is not a readable Parquet file ({error}); write it again") from error
