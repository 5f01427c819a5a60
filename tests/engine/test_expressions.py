"""The expression language against NumPy."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from stratsim.engine.algebra import never_negative, slopes
from stratsim.engine.nodes import amount, symbol
from stratsim.engine.parser import Scope, parse
from stratsim.engine.program import evaluate
from stratsim.errors import InputError

SCOPE = Scope({name: symbol(name) for name in ("x", "y", "odd name")}, categories={"y": ("low", "high")})


def compute(text, x, y=0.0):
    inputs = {symbol("x"): x, symbol("y"): y, symbol("odd name"): x}
    return evaluate([parse(text, SCOPE)], len(x), inputs=inputs)[0]


def whole_range():
    rng = np.random.default_rng(0)
    sizes = np.concatenate(
        [10 ** rng.uniform(-320, 308, 20_000), rng.uniform(0, 750, 20_000), rng.random(20_000)]
    )
    edges = [0, 1, 0.5, 1.5, 2.5, np.inf, np.nan, 709.78, 709.79, 745.1, 745.2, 5e-324, np.pi, np.pi / 2]
    return np.concatenate([sizes, edges, -sizes, np.negative(edges)])


@pytest.mark.parametrize("name", "exp log log1p sqrt abs floor round sign sin cos tanh sigmoid".split())
def test_functions_agree_with_numpy_over_the_whole_range(name):
    x = whole_range()
    with np.errstate(all="ignore"):
        expected = expit(x) if name == "sigmoid" else getattr(np, name)(x)
    np.testing.assert_allclose(compute(f"{name}(x)", x), expected, rtol=1e-15, atol=1e-307)


ARITHMETIC = st.recursive(
    st.sampled_from(["x", "y", "x", "y", "0.1", "3.0", "-1.0", "2.0", "7e-3"]),
    lambda inner: st.tuples(inner, st.sampled_from("++--*/"), inner).map(
        lambda parts: f"({' '.join(parts)})"
    ),
    max_leaves=25,
)


@given(ARITHMETIC)
def test_arithmetic_rounds_exactly_as_written(text):
    x, y = np.random.default_rng(1).normal(size=(2, 1037))
    try:
        with np.errstate(all="raise"):
            expected = eval(text) + 0 * x
    except (ZeroDivisionError, FloatingPointError):
        return
    np.testing.assert_array_equal(compute(text, x, y), expected)


@pytest.mark.parametrize(
    "text",
    ["x % y", "x // y", "x**2", "abs(x)**y", "2**x", "y**-1", "x < y <= 1", "x != y", "x >= y", "not x",
     "x > 0 and y > 0", "x > 0 or y > 0", "x if y > 0 else -x", "min(x, y, 1)", "max(x, y)", "+x",
     "x in (1, 2)", "x not in [0]", "round(x / 7, 2)"],
)  # fmt: skip
def test_operators_mean_what_they_do_in_python(text):
    x, y = (grid.ravel() for grid in np.meshgrid([-2.5, -1, 0.0, 0.5, 1, 3], [-2.0, 0.5, 1, 2]))
    expected = [eval(text, {"x": a, "y": b}) for a, b in zip(x, y, strict=True)]
    np.testing.assert_allclose(compute(text, x, y), np.array(expected, dtype=float), rtol=1e-15)


def test_backticks_categories_keywords_and_line_breaks():
    text = "clip(`odd name`, high=1, low=0)  # a comment\n + (y == 'high')"
    assert compute(text, np.array([-1.0, 0.5, 2]), np.array([0, 1, 1])).tolist() == [0, 1.5, 2]


@pytest.mark.parametrize("text", ["log(x) > 0", "1 if log(x) else 0", "max(log(x), 0)", "min(0, log(x))"])
def test_nothing_hides_a_nan(text):
    assert np.isnan(compute(text, np.array([-1.0])))


def test_an_untaken_branch_may_be_undefined():
    assert compute("log(x) if x > 0 and log(x) < 9 else 0", np.array([-1.0, 1.0])).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("text", "said"),
    [("x ^ 2", r"\*\*"), ("0,5", "decimal point"), ("len(x)", "len"), ("x.real", "backticks"), ("X", "'x'"),
     ("normal(0, 1)", "only a variable"), ("exp(1, 2)", r"exp\(x\)"), ("y == 'hihg'", "'high'"),
     ("2x", "Python"), ("-" * 150 + "x", "nested"), ("x+" * 150_000 + "x", "longer"), ("", "cannot read")],
    ids=lambda value: value[:12],
)  # fmt: skip
def test_refusals_say_the_mend(text, said):
    with pytest.raises(InputError, match=said):
        parse(text, SCOPE)


def test_a_long_sum_compiles_and_pickles():
    node = parse(" + ".join(f"{k}*x" for k in range(2000)), SCOPE)
    assert pickle.loads(pickle.dumps(node)) is node
    assert evaluate([node], 1, inputs={symbol("x"): 1.0})[0, 0] == 1999 * 1000


def test_slopes_may_be_personal_but_not_curved():
    x, t = symbol("x"), amount("t")
    assert slopes(3 * (x + t) - t / 4 + x * x, [t])[t].value == 2.75
    assert slopes(x * t, [t]) == {t: x}
    assert slopes(t * (x + t), [t]) is None


def test_names_that_only_python_reserves_need_no_backticks():
    scope = Scope({name: symbol(name) for name in ("class", "lambda", "pass_rate")})
    expected = symbol("lambda") * symbol("class") + symbol("pass_rate")
    assert parse("lambda*class + pass_rate", scope) is expected


def test_a_function_from_a_module_gets_its_mend():
    with pytest.raises(InputError, match=r"write exp\(...\), with no module"):
        parse("np.exp(x)", SCOPE)


def test_what_is_never_negative_by_its_form():
    safe = ["2*max(0, x)", "abs(x) + (y > 0)", "1 if x else exp(y)", "min(1, abs(x))"]
    unsafe = ["x", "-abs(x)", "min(0, x)", "x if y else 1", "max(x, y)", "abs(x) - 1"]
    assert [text for text in safe + unsafe if never_negative(parse(text, SCOPE))] == safe
