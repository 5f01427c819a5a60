"""Turn a table's cells into numbers and categories, and refuse what could be read two ways."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stratsim.causal.tables.column import Column, Floats, Table, spell
from stratsim.causal.tables.sources import Heading, Layout, read_cells
from stratsim.errors import InputError, located, unknown

Cell = str | float

# Among words these may be names (NA is Namibia), so they mean "missing" only among numbers.
NOT_A_NUMBER = r"^(?i)(na|n/a|#n/a|nan|null|none|<na>)$"
NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
POINT_NUMBER = NUMBER.replace(",", "")
NUMBERS_TO_A_WORD = 20
DECORATED_NUMBER = r"^[+\x{2212}-]?[$€£¥]? ?[+-]?\d[\d.,'\x{a0}\x{202f} ]*(%|[$€£¥]|\s\pL{1,5})?$"
MAYBE_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
# Pairs of words in which the second plainly means 1.
NO_AND_YES = [("no", "yes"), ("n", "y"), ("false", "true"), ("bad", "good"), ("fail", "pass")]


@dataclass(frozen=True)
class Request:
    """How to read one column.

    A number outside `valid` counts as missing;
    `order` lists an ordered category's levels, lowest first; `positive` lists the values that count
    as 1 in a 0/1 column; `category` reads numbers as names; a `label` with two values becomes 0/1.
    """

    heading: Heading
    missing: tuple[Cell, ...] = ()
    valid: tuple[float, float] | None = None
    order: tuple[Cell, ...] = ()
    positive: tuple[Cell, ...] = ()
    category: bool = False
    label: bool = False


def read_table(source: Any, requests: Mapping[str, Request], layout: Layout) -> tuple[Table, list[str]]:
    """The requested columns of a path or a data frame, and notes on how they were read."""
    readers = {name: _Reader(request, layout) for name, request in requests.items()}
    by_heading = defaultdict(list)
    for reader in readers.values():
        by_heading[reader.request.heading].append(reader)
    for heading, cells in read_cells(source, list(by_heading), layout):
        for reader in by_heading[heading]:
            reader.add(cells)
    table = {}
    for name, reader in readers.items():
        with located(f"column {reader.request.heading!r}"):
            table[name] = reader.column()
    if layout.decimal is None:
        _require_one_decimal_mark(list(readers.values()))
    return table, [f"{name}: {note}" for name, reader in readers.items() for note in reader.notes]


@dataclass
class _Reader:
    """Gathers a column piece by piece: as numbers where it can, and otherwise as a dictionary of texts."""

    request: Request
    layout: Layout
    pieces: list[Any] = field(default_factory=list)
    levels: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    marks: dict[str, str] = field(default_factory=dict)  # an example of each use of "." and ","

    def add(self, cells: pa.Array) -> None:
        if pa.types.is_dictionary(cells.type):
            if cells.type.ordered:
                self.levels = tuple(_tidy(spell(level)) for level in cells.dictionary.to_pylist())
            elif not _is_text(cells.type.value_type):
                self.request = replace(self.request, category=True)
            cells = cells.dictionary_decode()
        if pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type):
            raise InputError(f"column {self.request.heading!r} holds {cells.type}; turn it into numbers")
        self.pieces.append(self._text_piece(cells) if _is_text(cells.type) else _floats(cells))

    def _text_piece(self, cells: pa.Array) -> Any:
        cells = cells.cast(pa.string())
        if (numbers := self._plain_numbers(cells)) is not None:
            return numbers
        cells = pc.utf8_trim_whitespace(cells)
        cells = pc.if_else(pc.is_in(cells, pa.array(["", *map(spell, self.request.missing)])), None, cells)
        return cells.dictionary_encode() if (numbers := self._plain_numbers(cells)) is None else numbers

    def _plain_numbers(self, cells: pa.Array) -> Floats | None:
        if self.layout.decimal == "," or self.layout.thousands or self.request.category:
            return None
        try:
            _floats(cells[:64])  # a failed cast is slow, and text mostly shows at once
            numbers = _floats(cells)
        except pa.ArrowInvalid:
            return None
        self._remember("point", cells, ".")
        return numbers

    def _remember(self, use: str, texts: pa.Array, mark: str) -> None:
        for some in (texts[:64], texts):
            if use not in self.marks and len(found := some.filter(pc.match_substring(some, mark))):
                self.marks[use] = found[0].as_py()

    def column(self) -> Column:
        if not sum(map(len, self.pieces)):
            raise InputError("the table has no rows")
        request = self.request
        named = request.category or request.order or self.levels
        column = self._categories() if named or self._is_words() else self._numbers()
        self.pieces = []
        if not column.known.any():
            raise InputError("it has no values")
        if request.positive:
            return _zero_one(column, request.positive)
        return self._as_label(column) if request.label else column

    def _is_words(self) -> bool:
        """Whether most cells that hold something are words.

        The odd word among numbers is a mistake, as is a frequent "unknown" among many distinct ones.
        """
        numbers = words = 0
        for piece in self.pieces:
            if isinstance(piece, np.ndarray):
                numbers += int(np.count_nonzero(~np.isnan(piece)))
                continue
            counts = np.bincount(piece.indices.drop_null().to_numpy(), minlength=len(piece.dictionary))
            numeric = _matches(piece.dictionary, f"{NUMBER}|{DECORATED_NUMBER}")
            worded = _matches(piece.dictionary, r"[\pL\pN]") & ~_matches(piece.dictionary, NOT_A_NUMBER)
            if numeric.sum() > NUMBERS_TO_A_WORD * max((worded & ~numeric).sum(), 1):
                return False
            numbers += counts[numeric].sum()
            words += counts[worded & ~numeric].sum()
        return bool(words > numbers)

    def _numbers(self) -> Column:
        values = np.concatenate([self._piece_numbers(piece) for piece in self.pieces])
        if codes := [float(code) for code in self.request.missing if re.match(POINT_NUMBER, spell(code))]:
            # A float32 column holds a code such as -99.9 as a slightly different number.
            rounded = [float(np.float32(code)) for code in codes if not code.is_integer()]
            values[np.isin(values, [*codes, *rounded])] = np.nan
        if self.request.valid:
            low, high = self.request.valid
            values[(values < low) | (values > high)] = np.nan
        if np.isinf(values).any():
            row = np.isinf(values).argmax() + 1
            raise InputError(f"data row {row} is infinite; mend it, or leave the cell empty")
        return Column(values)

    def _piece_numbers(self, piece: Any) -> Any:
        if isinstance(piece, np.ndarray):
            return piece
        texts = pc.if_else(pc.match_substring_regex(piece.dictionary, NOT_A_NUMBER), None, piece.dictionary)
        bare = _without_thousands(texts, self.layout.thousands)
        other_mark = {",": r"\.", ".": ",", None: "^$"}[self.layout.decimal]
        wrong = np.asarray(bare.is_valid()) & (~_matches(bare, NUMBER) | _matches(bare, other_mark))
        if wrong.any():
            raise _not_a_number(texts[int(wrong.argmax())].as_py())
        self._remember("point", bare, ".")
        self._remember("comma", bare, ",")
        self._remember("sure comma", bare.filter(~_matches(bare, MAYBE_THOUSANDS)), ",")
        return _floats(pc.replace_substring(bare, ",", ".").cast(pa.float64()).take(piece.indices))

    def _categories(self) -> Column:
        pieces = [_named(piece) for piece in self.pieces]
        names = [[_tidy(spell(name)) for name in piece.dictionary.to_pylist()] for piece in pieces]
        present = set().union(*names) - set(map(spell, self.request.missing))
        order = tuple(_tidy(spell(level)) for level in self.request.order) or self.levels
        if order and (strays := sorted(present - set(order))):
            raise InputError(f"it holds {strays[0]!r}; add that to order, or to missing")
        levels = order or tuple(sorted(present, key=_natural))
        self.notes += _doubtful_levels(levels)
        code = {level: float(place) for place, level in enumerate(levels) if level in present}
        values = [
            _floats(pa.array([code.get(name) for name in spelt], pa.float64()).take(piece.indices))
            for piece, spelt in zip(pieces, names, strict=True)
        ]
        return Column(np.concatenate(values), levels, ordered=bool(order))

    def _as_label(self, column: Column) -> Column:
        if column.levels and not column.ordered:
            column = _zero_one(column, [_yes_word(column.levels)])
        elif column.two_valued and column.extremes != (0, 1) and not column.levels:
            column = _zero_one(column, [column.extremes[1]])
        else:
            return column
        no, yes = column.levels
        self.notes.append(f"{yes!r} counts as 1 and {no!r} as 0; positive = VALUE says otherwise.")
        return column


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


def _floats(cells: pa.Array) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _matches(texts: pa.Array, pattern: str) -> Any:
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))


def _named(piece: Any) -> pa.DictionaryArray:
    return pa.array(piece, from_pandas=True).dictionary_encode() if isinstance(piece, np.ndarray) else piece


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def _natural(name: str) -> tuple[float, str]:
    """A sort key that puts 2 before 10."""
    return (float(name) if re.fullmatch(r"[+-]?\d+\.?\d*", name) else np.inf), name


def _without_thousands(texts: pa.Array, mark: str | None) -> pa.Array:
    if mark is None:
        return texts
    pattern = r"[ \x{a0}\x{202f}]" if mark == " " else re.escape(mark)
    grouped = pc.match_substring_regex(texts, rf"^[+-]?\d{{1,3}}({pattern}\d{{2,3}})*{pattern}\d{{3}}(\D|$)")
    return pc.if_else(grouped, pc.replace_substring_regex(texts, pattern, ""), texts)


def _not_a_number(text: str) -> InputError:
    return InputError(
        f"it holds numbers, but also {text!r}. If that marks a gap, list it under missing; if digits are "
        'grouped, set thousands and decimal in [data] (such as "." and ","); remove units and currency '
        "signs; if the values are names, set category = true"
    )


def _require_one_decimal_mark(readers: Sequence[_Reader]) -> None:
    seen = {
        mark: f"{example!r} in column {reader.request.heading!r}"
        for reader in readers
        for mark, example in reader.marks.items()
    }
    mend = 'say which in [data]: decimal = "," (with thousands = "." if used), or thousands = ","'
    if "comma" in seen and "point" in seen:
        raise InputError(f"{seen['comma']} and {seen['point']} cannot both have a decimal mark; {mend}")
    if "comma" in seen and "sure comma" not in seen:
        raise InputError(f"the comma of {seen['comma']} may mark decimals or thousands; {mend}")


def _doubtful_levels(levels: Sequence[str]) -> list[str]:
    alike = defaultdict(list)
    for level in levels:
        alike[unicodedata.normalize("NFKC", level).casefold().rstrip(".")].append(level)
    twins = [" and ".join(map(repr, group)) for group in alike.values() if len(group) > 1]
    gaps = [level for level in levels if re.fullmatch(r"[?*.\-]+|NA|N/A|n/a|#N/A|NULL|NaN|nan", level)]
    return [
        f"{pair} are kept as different categories; respell one if they are the same." for pair in twins[:3]
    ] + [f"{gap!r} is kept as a category; list it under missing if it marks a gap." for gap in gaps]


def _yes_word(levels: Sequence[str]) -> str:
    if len(levels) == 2:
        for no, yes in (levels, levels[::-1]):
            if (no.casefold(), yes.casefold()) in NO_AND_YES or (no[0], yes[0]) == ("<", ">"):
                return yes
    raise InputError(
        f"the label holds the words {', '.join(map(repr, levels[:8]))}; say which count as 1, as in "
        f"positive = {levels[-1]!r}, or rank them with order = [...]"
        if levels
        else "it has no values"
    )


def _zero_one(column: Column, positive: Sequence[Cell]) -> Column:
    """1 where the column holds one of `positive`, with the user's own names kept for 0 and 1."""
    codes = dict(zip(column.levels, range(len(column.levels)), strict=True)) or {
        spell(float(value)): value for value in column.distinct
    }
    ones = [spell(value) if column.levels else spell(value).removeprefix("+") for value in positive]
    for name in ones:
        if name not in codes:
            raise unknown("positive value", name, codes)
    zeros = [name for name in codes if name not in ones]
    values = np.where(column.known, np.isin(column.values, [codes[name] for name in ones]), np.nan)
    yes = " or ".join(ones)
    return Column(values, (zeros[0] if len(zeros) == 1 else f"not {yes}", yes))
