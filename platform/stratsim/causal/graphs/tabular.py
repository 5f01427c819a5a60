"""Edge lists and adjacency matrices in CSV."""

import csv
import io
import math
from collections.abc import Collection
from typing import NamedTuple

from stratsim.causal.graphs.graph import Graph, Link
from stratsim.errors import InputError

CAUSE_HEADINGS = {"source", "from", "cause", "parent", "src", "start", "tail", "origin", "node1"}
EFFECT_HEADINGS = {"target", "to", "effect", "child", "dst", "end", "head", "destination", "node2"}
TRUTH_VALUES = {"": 0.0, "false": 0.0, "true": 1.0}


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def parse_csv(text: str, known: Collection[str]) -> Graph:
    """An edge list (cause, effect), or a matrix whose non-zero cells are edges from row to column."""
    rows = max((_rows(text, separator) for separator in ",;\t| "), key=_rows_with_two_cells)
    for start, row in enumerate(rows):
        if columns := _headed_columns(row):
            _refuse_edges_in(rows[:start], known)
            graph = _edge_list(rows[start + 1 :], *columns)
            _refuse_ambiguous(row, [row.cells[column] for column in columns], graph, known)
            return graph
    while rows and len(rows[0].filled) == 1 and rows[0].filled[0] not in known:
        rows = rows[1:]  # a title
    if not rows:
        raise InputError("found no edges; write one edge a line, under the header source,target")
    if _is_matrix(rows):
        return _matrix(rows[0], rows[1:])
    if len(rows[0].filled) > 2:
        raise InputError(
            f"line {rows[0].line}: cannot tell which columns hold the edge; name them source and target"
        )
    return _edge_list(rows, 0, 1)


def _rows(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None
    return [row for row in rows if row.filled and not row.filled[0].startswith("#")]


def _rows_with_two_cells(rows: list[Row]) -> tuple[bool, int]:
    """How well a separator fits: whether it uncovers a header, then how many lines it splits."""
    return any(map(_headed_columns, rows)), sum(len(row.cells) > 1 for row in rows)


def _headed_columns(row: Row) -> tuple[int, int] | None:
    """The cause's and the effect's column, if this row is a header that names both."""
    folded = [cell.casefold() for cell in row.cells]
    causes = [index for index, cell in enumerate(folded) if cell in CAUSE_HEADINGS]
    effects = [index for index, cell in enumerate(folded) if cell in EFFECT_HEADINGS]
    return (causes[0], effects[0]) if causes and effects else None


def _refuse_edges_in(titles: list[Row], known: Collection[str]) -> None:
    for row in titles:
        if len(row.filled) > 1 and any(cell in known for cell in row.cells):
            raise InputError(f"line {row.line} looks like an edge but stands above the header; move it below")


def _refuse_ambiguous(header: Row, headings: list[str], graph: Graph, known: Collection[str]) -> None:
    """Two variables called parent and child make a first line that could be a header or an edge."""
    listed = any({first, second} == set(headings) for first, _, second in graph.links)
    if all(heading in known for heading in headings) and not listed:
        raise InputError(
            f"line {header.line} could be a header or the edge {' -> '.join(headings)}; "
            "start the file with a header that names no variables, such as src,dst"
        )


def _edge_list(rows: list[Row], cause: int, effect: int) -> Graph:
    width = max(cause, effect) + 1
    usual = min((len(row.cells) for row in rows), default=0)
    links: list[Link] = []
    for row in rows:
        if len(row.cells) < width or not (row.cells[cause] and row.cells[effect]):
            raise InputError(f"line {row.line}: an edge needs two nodes, but found {', '.join(row.filled)!r}")
        if any(row.cells[max(width, usual) :]):
            raise InputError(f"line {row.line} has more cells than other lines; write one edge a line")
        links.append((row.cells[cause], "->", row.cells[effect]))
    return Graph.of(links)


def _number(cell: str) -> float:
    try:
        return (
            TRUTH_VALUES[cell.casefold()]
            if cell.casefold() in TRUTH_VALUES
            else float(cell.replace(",", "."))
        )
    except ValueError:
        return math.nan


def _is_matrix(rows: list[Row]) -> bool:
    """Names on top and numbers below. Two columns of numbered nodes are an edge list."""
    header, body = rows[0], rows[1:]
    if len(header.cells) <= 2 and (len(body) != 2 or math.isfinite(_number(header.cells[-1]))):
        return False
    cells = [cell for row in body for cell in row.cells[1:]]
    numbers = sum(math.isfinite(_number(cell)) for cell in cells)
    return len(header.cells) < len(body) * 2 + 2 and 3 * numbers > 2 * len(cells)


def _matrix(header: Row, body: list[Row]) -> Graph:
    names = header.filled[-len(body) :]
    labelled = all(row.cells[0] in names or math.isnan(_number(row.cells[0])) for row in body)
    labelled = labelled and all(len(row.cells) > len(names) for row in body)
    causes = [row.cells[0] for row in body] if labelled else names
    unmatched = sorted(set(causes) ^ set(names)) + header.filled[: -len(body) - labelled]
    if unmatched or len(set(names)) != len(body):
        raise InputError(
            f"line {header.line}: an adjacency matrix needs one row and one column for each node"
            + (f", unlike {', '.join(map(repr, unmatched[:6]))}" if unmatched else "")
            + " (for an edge list, name the columns source and target)"
        )
    links: list[Link] = []
    for cause, row in zip(causes, body, strict=True):
        links += [(cause, "->", effect) for effect in _marked(row, names, int(labelled))]
    return Graph.of(_mutual_as_undirected(links), names)


def _marked(row: Row, names: list[str], first: int) -> list[str]:
    cells = row.cells[first : first + len(names)]
    if len(cells) < len(names) or any(row.cells[first + len(names) :]):
        raise InputError(f"line {row.line}: expected {len(names)} numbers, one for each node")
    for cell in cells:
        if not math.isfinite(_number(cell)):
            raise InputError(f"line {row.line}: {cell!r} is not a number; write 1 for an edge and 0 for none")
    return [name for name, cell in zip(names, cells, strict=True) if _number(cell)]


def _mutual_as_undirected(links: list[Link]) -> list[Link]:
    mutual = {(a, b) for a, _, b in links if a != b} & {(b, a) for a, _, b in links}
    return [(min(a, b), "--", max(a, b)) if (a, b) in mutual else (a, arrow, b) for a, arrow, b in links]
