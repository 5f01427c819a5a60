from itertools import combinations

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from stratsim.errors import InputError
from stratsim.results.plots import ladder, style
from stratsim.results.plots.layers import Edge, lay_out
from stratsim.results.plots.scores import Scores, bin_edges
from stratsim.results.plots.sheet import NARROW, WIDE
from tests.results.legibility import faults
from tests.results.written import write_run

LONG = "Scorecard {} of the RETAIL_LENDING_COMMITTEE, with $5 and $6 caps \\frac, as revised after the audit"


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("fifty"), rules=[LONG.format(n) for n in range(50)], agents=300)[
        0
    ]


@pytest.mark.parametrize("width", [WIDE, NARROW])
@pytest.mark.parametrize("name", ["intervals", "movers", "groups", "scores", "graph"])
def test_no_text_overlaps_or_is_cut_off(school, name, width):
    figure = getattr(school[0].plot(width), name)()
    assert isinstance(figure, Figure)
    assert not faults(figure)


@pytest.mark.parametrize(
    ("name", "width"), [("intervals", WIDE), ("intervals", NARROW), ("movers", WIDE), ("scores", WIDE)]
)
def test_fifty_long_names_stay_legible_and_distinct(crowded, name, width):
    figure = getattr(crowded.plot(width), name)()
    assert not faults(figure)
    assert len({text.get_text() for text in figure.texts if "Scorecard" in text.get_text()}) == 50


def test_the_marks_are_where_the_summary_says(school):
    results, _ = school
    (axes,) = results.plot.intervals().axes
    marks = [line.get_xdata()[0] for line in axes.lines if line.get_marker() != "None"]
    assert marks == list(results.summary["improvement"])
    assert axes.get_xlim()[0] < 0 < axes.get_xlim()[1]


def test_the_bars_of_movers_end_at_the_share_who_moved(school):
    results, _ = school
    harmed = results.plot.movers().axes[0].containers[-1]
    assert [bar.get_x() + bar.get_width() for bar in harmed] == pytest.approx(list(results.summary["moved"]))


def test_nothing_depends_on_colour_alone():
    assert len({mark["marker"] for mark in style.VERDICT_MARKS.values()}) == len(style.VERDICT_MARKS)
    assert len({line["linestyle"] for line in style.SERIES}) == len(style.SERIES)
    assert len({paint.get("hatch") for paint in ladder.EFFECTS.values()}) == len(ladder.EFFECTS)
    greys = [np.dot(to_rgb(paint["facecolor"]), [0.299, 0.587, 0.114]) for paint in ladder.EFFECTS.values()]
    assert all(abs(a - b) > 0.1 for a, b in combinations(greys, 2))


def test_the_pile_up_falls_in_the_first_bin_that_is_accepted():
    before = np.random.default_rng(0).normal(size=1000)
    edges = bin_edges(Scores("a", before, np.maximum(before, 0.1 + 0.2), 0.1 + 0.2))
    assert 0.1 + 0.2 in edges


def test_the_pile_up_is_labelled_with_its_share(school):
    results, rows = school
    (note,) = results.plot.scores(rule="test").axes[0].texts
    assert "threshold" in note.get_text()
    assert float(note.get_text().split("%")[0]) / 100 == pytest.approx(rows["test"]["moved"].mean(), abs=0.07)


def test_a_layout_keeps_causes_above_effects_and_boxes_apart():
    random = np.random.default_rng(1)
    pairs = {tuple(sorted(random.choice(60, 2, replace=False))) for _ in range(150)}
    nodes, edges = [str(n) for n in random.permutation(60)], [Edge(str(a), str(b)) for a, b in sorted(pairs)]
    layout = lay_out(nodes, edges, width=7.8, box=1.2)
    assert all(layout.row[edge.cause] < layout.row[edge.effect] for edge in edges)
    assert all(0.599 < layout.x[node] < 7.201 for node in nodes)
    for a, b in combinations(nodes, 2):
        assert layout.row[a] != layout.row[b] or abs(layout.x[a] - layout.x[b]) > 1.199


def test_a_cycle_among_found_edges_is_still_drawn_whole():
    edges = [Edge("a", "b"), Edge("b", "c"), Edge("c", "a"), Edge("d", "a", "undetermined")]
    assert set(lay_out("abcd", edges, width=3.5, box=1).routes) == set(edges)


def test_a_figure_shows_in_a_notebook(school):
    assert school[0].plot.graph()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "message"), [("sweep", "sweep"), ("rounds", "dynamics"), ("frontier", "design")]
)
def test_a_plot_that_does_not_apply_says_what_would_make_it(school, name, message):
    with pytest.raises(InputError, match=message):
        getattr(school[0].plot, name)()
