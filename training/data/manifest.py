"""Read manifests: CSV files that list images and their labels, clean or as a spreadsheet saved them."""

import csv
import io
import math
import re
import zlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

LABELS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}
UNKNOWN = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
Box = tuple[float, ...]


class DataError(Exception):
    """The data cannot be trained on or evaluated. The message says where and why."""


@dataclass(frozen=True, eq=False, slots=True)
class Case:
    """One row of a manifest."""

    manifest: Path
    line: int
    cells: dict[str, str]

    @property
    def name(self) -> str:
        return self.cells["path"].replace("\\", "/")

    @property
    def path(self) -> Path:
        return self.manifest.parent / self.name

    @property
    def order(self) -> int:
        """A random number that is the same in every run, so that samples of cases meet the same cached features."""
        return zlib.crc32(self.path.name.encode())

    @property
    def patient(self) -> str:
        return self.text("patient").lower()

    @property
    def is_frontal(self) -> bool:
        """A case is, unless its view says otherwise."""
        view = self.text("view").lower().replace(".", "")
        return not view or view.split()[0] in ("pa", "ap", "frontal")

    def text(self, column: str) -> str:
        value = self.cells.get(column, "")
        return "" if value.lower() in UNKNOWN else value

    def label(self, column: str) -> int | None:
        if self.text(column) and not self.holds_label(column):
            raise self.error(column, "1, 0, or nothing for unknown")
        return LABELS.get(self._as_label(column))

    def holds_label(self, column: str) -> bool:
        return self._as_label(column) in LABELS

    def _as_label(self, column: str) -> str:
        return re.sub(r"[.,]0+$", "", self.text(column).lower())

    def number(self, column: str) -> float | None:
        if not (value := self.text(column)):
            return None
        try:
            number = float(value.replace(",", "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.error(column, "a number")
        return number

    @property
    def boxes(self) -> list[Box]:
        try:
            parts = self.text("boxes").replace(",", ".").split(";")
            boxes = [tuple(map(float, part.split())) for part in parts if part.strip()]
            if all(len(box) == 4 and min(box) >= 0 and max(box) <= 1 for box in boxes):
                return boxes
        except ValueError:
            pass
        raise self.error("boxes", "fractions of the picture, as 'x y width height;...'")

    def error(self, column: str, expected: str) -> DataError:
        return DataError(f"{self.manifest}, line {self.line}: {column} is {self.cells[column]!r}; expected {expected}.")


def as_cell(name: str) -> str:
    """A spreadsheet would run a file name that starts like a formula. As a relative path it means the same file."""
    return f"./{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def read_manifests(paths: Iterable[Path], wanted: Collection[str] = ()) -> list[Case]:
    """A folder stands for its CSV files: the `wanted` ones, if it has any of those."""
    files = []
    for path in paths:
        listed = sorted(path.glob("*.csv")) if path.is_dir() else []
        files += [file for file in listed if file.stem in wanted] or listed or [path]
    return [case for file in dict.fromkeys(files) for case in read_manifest(file)]


def read_manifest(path: Path, key: str = "path") -> list[Case]:
    """Any table of images can be read so, given the column that every row must fill."""
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    except OSError as error:
        raise DataError(f"{path} cannot be opened: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    start, delimiter, columns = _header(path, lines, key)
    rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    cases = []
    for row in rows:
        cells = [cell.strip() for cell in row]
        if not any(cells) or [_column_name(cell) for cell in cells] == columns:
            continue
        line = start + rows.line_num
        if any(cells[len(columns) :]):
            raise DataError(f"{path}, line {line}: {len(cells)} cells under {len(columns)} column names.")
        case = Case(path, line, dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False)))
        if not case.cells[key]:
            raise case.error(key, "the image's file name")
        cases.append(case)
    if not cases:
        raise DataError(f"{path} lists no images.")
    return cases


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _header(path: Path, lines: list[str], key: str) -> tuple[int, str, list[str]]:
    """The number of the line that names the key column, its delimiter, and all its names."""
    for number, line in enumerate(lines[:20], start=1):
        for delimiter in ",;\t|":
            columns = [_column_name(cell) for cell in next(csv.reader([line], delimiter=delimiter), [])]
            if key in columns:
                if twice := {name for name in columns if name and columns.count(name) > 1}:
                    raise DataError(f"{path}, line {number}: the column {twice.pop()!r} appears twice.")
                return number, delimiter, columns
    raise DataError(f"{path} has no header row with a column named {key!r}.")
