"""Lexicons with an entry on each row. What follows the entry tells the formats apart.

nothing                 a word list, whose file name is its category
a number                a score table: AFINN, VADER's own file, valence norms
a name [and a number]   a category [and its weight]: NRC EmoLex
marks under a header    a column for each category: LIWC's .dicx
"""

import csv
import math
import re
from collections import Counter
from typing import NamedTuple

from subtone_learner.errors import InputError
from subtone_workers.stream.lexicon.entries import NEGATIVE, POSITIVE, Entries, from_scores

_COMMENT = re.compile(r";|#(?!\w)|//|sep=.$")
_SPACED_SCORE = re.compile(r" +(?=[-+−]?[\d.]+$)")
_ENTRY_HEADER = re.compile(r"(?:english |dic)?(?:word|term|token|entry|phrase|lemma)s?(?: \(\w+\))?", re.IGNORECASE)
_SCORE_HEADER = re.compile(r"score|value|weight|polarity|sentiment|rating|mean|afinn", re.IGNORECASE)
_SCALE_HEADER = re.compile(r"valence.*|v\.mean\.sum|happiness_average", re.IGNORECASE)
_POLAR_FILE_NAME = re.compile(r"(?<![a-z])(?:(pos)(?:itives?)?|neg(?:atives?)?)(?:words)?(?![a-z])")
_MAX_PREAMBLE_ROWS = 60
_MAX_ONE_SIDED_SCORES = 100


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def refuse(self, expected: str) -> InputError:
        return InputError(f"line {self.line} is {' '.join(self.cells)[:60]!r}: expected {expected}")


def read_table(lines: list[str], file_stem: str) -> Entries:
    header, rows = _header_and_rows(_split(lines))
    if not rows:
        raise InputError("there are no entries: write one on each line")
    shape = _commonest_shape(rows)
    names = header[1:]
    scale = next((column for column, name in enumerate(names, 1) if _SCALE_HEADER.fullmatch(name)), None)
    score = next((column for column, name in enumerate(names, 1) if _SCORE_HEADER.search(name)), None)
    if shape == "category":
        return _read_categories(rows)
    if scale or (shape == "score" and (score or len(names) < 2)):
        return _read_scores(rows, scale or score or 1, is_scale=bool(scale))
    if names:
        return _read_columns(rows, names)
    return _read_list(rows, file_stem)


def _split(lines: list[str]) -> list[_Row]:
    numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip(" \t,;")]
    content = [(number, line) for number, line in numbered if not _COMMENT.match(line) or "\t" in line.strip()]
    delimiter = next((mark for mark in "\t;,|" if 2 * sum(mark in line for _, line in content) > len(content)), None)
    rows = []
    for number, line in content:
        if delimiter is None:
            cells = _SPACED_SCORE.split(line.strip().removeprefix('"').removesuffix('"'))
        elif line.count('"') > 1:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        else:
            cells = line.split(delimiter)
        rows.append(_Row(number, [cell.strip() for cell in cells]))
    if delimiter is None and _commonest_shape(rows) == "word":
        return [_Row(row.line, [" ".join(row.cells)]) for row in rows]  # "catch 22" is a phrase.
    return rows


def _header_and_rows(rows: list[_Row]) -> tuple[list[str], list[_Row]]:
    """Leaves out a title or licence above the table, and any columns before the entries'."""
    for position, row in enumerate(rows[:_MAX_PREAMBLE_ROWS]):
        first = next((column for column, cell in enumerate(row.cells) if _ENTRY_HEADER.fullmatch(cell)), None)
        is_table = any(row.cells[(first or 0) + 1 :])
        if first is not None and all(_number(cell) is None for cell in row.cells) and (is_table or position == 0):
            if _commonest_shape(rows) == "category" and position and _shape(rows[position - 1]) == "category":
                break  # An entry that happens to be "word" or "term".
            body = [_Row(line, cells[first:]) for line, cells in rows[position + 1 :] if any(cells[first:])]
            header = row.cells[first:]
            return header if is_table else [], body
    shape = _commonest_shape(rows)
    start = next((position for position, row in enumerate(rows) if _shape(row) == shape), 0)
    above = rows[start - 1].cells if start else []
    return above if len(above) > 1 and all(above[1:]) else [], rows[start:]


def _shape(row: _Row) -> str:
    value = next(filter(None, row.cells[1:]), None)
    if value is None or value in "xX":
        return "word"
    return "category" if _number(value) is None else "score"


def _commonest_shape(rows: list[_Row]) -> str:
    counts = Counter(map(_shape, rows))
    return max(("score", "category", "word"), key=counts.__getitem__)


def _number(cell: str) -> float | None:
    try:
        number = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _read_list(rows: list[_Row], file_stem: str) -> Entries:
    polar = _POLAR_FILE_NAME.search(file_stem.lower())
    category = (POSITIVE if polar[1] else NEGATIVE) if polar else file_stem
    entries = Entries([category])
    for row in rows:
        if not row.cells[0] or any(row.cells[1:]):
            raise row.refuse("one entry, or a header such as `word,blame,praise` above the columns")
        entries.add(row.cells[0], category)
    return entries


def _read_scores(rows: list[_Row], column: int, is_scale: bool) -> Entries:
    scores = []
    for row in rows:
        score = _number(next(filter(None, row.cells[column:]), ""))
        if score is None or not row.cells[0]:
            raise row.refuse("an entry and its score")
        scores.append((row.cells[0], score))
    lowest, highest = min(score for _, score in scores), max(score for _, score in scores)
    if lowest >= 0 and is_scale:
        return from_scores([(entry, score - (lowest + highest) / 2) for entry, score in scores])
    if lowest >= 0 and len(scores) > _MAX_ONE_SIDED_SCORES:
        raise InputError(
            f"scores run from {lowest:g} to {highest:g}, so none is negative: "
            "if the middle is neutral, add the header `word,valence`"
        )
    return from_scores(scores)


def _read_categories(rows: list[_Row]) -> Entries:
    weights = []
    for row in rows:
        entry, category, weight, *_ = [*filter(None, row.cells), "1", "1"]
        if _shape(row) != "category" or not row.cells[0]:
            raise row.refuse("an entry and its category")
        weights.append((entry, category.lower(), _weight(weight, row)))
    return _from_weights(list(dict.fromkeys(category for _, category, _ in weights)), weights)


def _read_columns(rows: list[_Row], names: list[str]) -> Entries:
    weights = []
    for row in rows:
        if not row.cells[0] or any(row.cells[len(names) + 1 :]):
            raise row.refuse("an entry and one cell for each category in the header")
        marked = [(name, _weight(cell, row)) for name, cell in zip(names, row.cells[1:], strict=False) if cell and name]
        weights += [(row.cells[0], name, weight) for name, weight in marked or [(names[0], 0.0)]]
    return _from_weights(list(filter(None, names)), weights)


def _weight(cell: str, row: _Row) -> float:
    weight = 1.0 if cell in ("x", "X") else _number(cell)
    if weight is None or weight < 0:
        raise row.refuse(f"X or a weight of 0 or more in place of {cell[:20]!r}")
    return weight


def _from_weights(categories: list[str], weights: list[tuple[str, str, float]]) -> Entries:
    entries = Entries(categories)
    largest = max(1.0, *(weight for _, _, weight in weights))
    for entry, category, weight in weights:
        entries.add(entry, category, round(weight / largest, 4))
    return entries
