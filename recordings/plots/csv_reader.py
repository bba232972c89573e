"""A tolerant reader of numeric columns from CSV files that a spreadsheet may have saved."""

import csv
import json
import math
import re
from collections.abc import Collection, Sequence
from io import StringIO
from itertools import filterfalse, islice
from pathlib import Path

from blockstep.errors import UsageError

MAX_CSV_BYTES = 2**30
_MAX_HEADER_ROW = 20  # titles and notes may precede the header
_DELIMITERS = ",;\t|"
_MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
# Converts typographic minus signs and accounting parentheses to "-", and removes digit group separators.
_SIGN_TRANSLATION = str.maketrans("\u2212\u2013(", "---", " \u00a0\u202f'\u2019)")
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,99}(?:\.[0-9]+)?")
_NUMBER_BY_DECIMAL_MARK = {
    mark: re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}(\{separator}\d{{3}})+)(\{mark}\d*)?(e[-+]?\d+)?%?")
    for mark, separator in (".,", ",.")
}


class CsvTable:
    """A CSV file whose encoding, delimiter and decimal mark are detected from its content.

    The header is the first row that has all `required` column names. The decimal mark is inferred from the
    `numeric` columns.
    """

    def __init__(self, path: Path, required: Collection[str], numeric: Collection[str]) -> None:
        self.path = path
        self.column_names: list[str] = []
        self.line_numbers: list[int] = []  # of the data rows
        self._rows: list[list[str]] = []
        if path.stat().st_size > MAX_CSV_BYTES:
            raise UsageError(
                f"{path} is larger than the limit of {MAX_CSV_BYTES >> 30} GiB. Reduce it with csv --every."
            )
        data = path.read_bytes()
        try:
            delimiter = self._parse_text(data.decode(json.detect_encoding(data), errors="replace"), required)
        except csv.Error as error:
            raise UsageError(f"{path} is not CSV ({error}). Save it as CSV.") from None
        cells = [cell for name in numeric for cell in self.get_text_column(name)]
        self._decimal_marks = _infer_decimal_marks(cells, delimiter)

    def get_text_column(self, name: str) -> list[str]:
        """Return the cells of column `name`, or empty strings if there is no such column."""
        if self.column_names.count(name) > 1:
            raise UsageError(f"{self.path} has two columns named {name}. Rename one.")
        if name not in self.column_names:
            return [""] * len(self._rows)
        index = self.column_names.index(name)
        return [row[index].strip() for row in self._rows]

    def get_number_column(self, name: str) -> list[float]:
        """Return the values of column `name`, with NaN for a missing cell or column."""
        if name not in self.column_names:
            return [math.nan] * len(self._rows)
        has_decimal_point = self._decimal_marks == {"."}
        return [
            float(cell)
            if has_decimal_point and _PLAIN_NUMBER.fullmatch(cell)
            else self._parse_number(
                _normalize_cell(cell), f"{self.path}, line {line}: {name} is {cell[:40]!r}"
            )
            for line, cell in zip(self.line_numbers, self.get_text_column(name), strict=True)
        ]

    def _parse_text(self, text: str, required: Collection[str]) -> str:
        """Load the header and the rows, and return the delimiter with which the header was found."""
        for delimiter in _DELIMITERS:
            reader = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
            for header in islice(reader, _MAX_HEADER_ROW):
                self.column_names = _normalize_header(header)
                if set(required) <= set(self.column_names):
                    for row in reader:
                        self._add_row(row, header, reader.line_num)
                    return delimiter
        raise UsageError(
            f"{self.path} has no header with the columns {' and '.join(required)}. "
            "Pass a recording, or a CSV file from `blockstep csv` without --steps."
        )

    def _add_row(self, row: list[str], header: list[str], line_number: int) -> None:
        if not "".join(row).strip() or row == header or row[0].startswith("#"):
            return  # blank, a comment, or the repeated header of a concatenated file
        if "".join(row[len(header) :]).strip():
            raise UsageError(
                f"{self.path}, line {line_number}: there are more cells than column names. "
                "Quote the cells that contain the delimiter."
            )
        self.line_numbers.append(line_number)
        self._rows.append(row + [""] * (len(header) - len(row)))

    def _parse_number(self, cell: str, error_prefix: str) -> float:
        if cell in _MISSING_VALUES:
            return math.nan
        candidates = {
            float(re.sub(rf"[^-+e\d{mark}]", "", cell).replace(mark, ".")) / (100 if "%" in cell else 1)
            for mark in self._decimal_marks
            if _NUMBER_BY_DECIMAL_MARK[mark].fullmatch(cell) and re.match(r"[-+]?[.,]?\d", cell)
        }
        if len(candidates) > 1:
            raise UsageError(
                f"{error_prefix}, which is ambiguous. Save the file without thousands separators."
            )
        if not candidates or not math.isfinite(number := candidates.pop()):
            raise UsageError(f"{error_prefix}, which is not a number. Correct it, or delete the row.")
        return number


def _infer_decimal_marks(cells: Sequence[str], delimiter: str) -> set[str]:
    """Return the decimal mark of `cells`, or both marks if the cells do not determine it."""
    marks = set()
    if any(_requires_decimal_mark(cell, ".") for cell in cells):
        marks.add(".")
    if any(_requires_decimal_mark(cell, ",") for cell in filterfalse(_PLAIN_NUMBER.fullmatch, cells)):
        marks.add(",")
    if not marks and delimiter == ",":
        return {"."}
    return marks or {".", ","}


def _requires_decimal_mark(cell: str, mark: str) -> bool:
    """Return whether `cell` is a valid number with the decimal `mark`, but not with the other one."""
    cell = _normalize_cell(cell)
    return [key for key, pattern in _NUMBER_BY_DECIMAL_MARK.items() if pattern.fullmatch(cell)] == [mark]


def _normalize_cell(cell: str) -> str:
    cell = cell.casefold().translate(_SIGN_TRANSLATION)
    return _BOOLEANS.get(cell, cell)


def _normalize_header(header: Sequence[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", name.strip("\ufeff# \t\u00a0").casefold()) for name in header]
