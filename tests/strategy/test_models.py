"""Fitted models, read as scores, against their own libraries' predictions."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union

from stratsim.causal.model import Model, Variable
from stratsim.engine.algebra import leaves
from stratsim.engine.nodes import symbol
from stratsim.engine.parser import Scope, parse
from stratsim.engine.program import evaluate
from stratsim.errors import InputError
from stratsim.strategy.models.reading import read_model

HOMES = ("rent", "own", "free")
EQUATIONS = {
    "net income": "lognormal(3, 0.5)",
    "debt": "uniform(0, 1)",
    "loans": "poisson(2)",
    "home": "categorical(0.5, 0.4, 0.1)",
}
WORLD = Model(
    Variable(name, parse(text, Scope({}, name)), categories=HOMES if name == "home" else ())
    for name, text in EQUATIONS.items()
)
NUMBERS = list(EQUATIONS)[:3]
CODED = pd.DataFrame(WORLD.sample([symbol(name) for name in EQUATIONS], 600, 1).T, columns=list(EQUATIONS))
TABLE = CODED.assign(home=pd.Categorical(np.array(HOMES)[CODED.home.astype(int)]))
MERIT = TABLE["net income"] / 10 - 3 * TABLE.debt - 0.3 * TABLE.loans + 2 * (TABLE.home == "own")
GOOD = (np.random.default_rng(0).logistic(size=600) < MERIT - 1).astype(int)
SMALL = {"n_estimators": 8, "max_depth": 3, "random_state": 0}
QUIET = {**SMALL, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5}


def read(model, features=None, favours=None):
    return read_model(model, WORLD, features, favours, "high")


def scores(reading, table=CODED):
    return evaluate([reading.score], len(table), inputs={symbol(name): table[name] for name in table})[0]


def logistic(*steps):
    return make_pipeline(*steps, linear_model.LogisticRegression(max_iter=500))


def by_column(encoder, numbers="passthrough"):
    return make_column_transformer((encoder, ["home"]), remainder=numbers)


NUMERIC_TREES = [
    tree.DecisionTreeClassifier(random_state=0),
    ensemble.RandomForestClassifier(**SMALL),
    ensemble.ExtraTreesRegressor(**SMALL),
    ensemble.GradientBoostingClassifier(**SMALL),
    ensemble.HistGradientBoostingRegressor(max_iter=8, random_state=0),
    xgboost.XGBClassifier(**SMALL),
    xgboost.XGBRFClassifier(**SMALL),
    xgboost.XGBRegressor(**SMALL, objective="count:poisson"),
    xgboost.XGBClassifier(**SMALL, booster="dart"),
    lightgbm.LGBMClassifier(**QUIET, sigmoid=0.7),
    lightgbm.LGBMRegressor(**QUIET, boosting_type="rf", subsample=0.5, subsample_freq=1),
    make_pipeline(preprocessing.StandardScaler(), xgboost.XGBClassifier(**SMALL)),
    make_pipeline(preprocessing.FunctionTransformer(np.sqrt), ensemble.RandomForestClassifier(**SMALL)),
]
NUMERIC_OTHERS = [
    make_pipeline(preprocessing.FunctionTransformer(np.log1p), ensemble.RandomForestClassifier(**SMALL)),
    logistic(),
    logistic(SimpleImputer(add_indicator=True), preprocessing.StandardScaler()),
    logistic(
        preprocessing.RobustScaler(),
        preprocessing.PolynomialFeatures(2, include_bias=False),
        SelectKBest(k=5),
    ),
    logistic(make_union(preprocessing.MinMaxScaler(), PCA(2, whiten=True)), preprocessing.MaxAbsScaler()),
    logistic(preprocessing.KBinsDiscretizer(3, strategy="uniform")),
    logistic(
        make_column_transformer(("drop", [0]), (preprocessing.StandardScaler(), slice("debt", "loans")))
    ),
    GridSearchCV(linear_model.Ridge(), {"alpha": [1, 10]}, cv=2),
    linear_model.PoissonRegressor(),
    svm.LinearSVC(),
]
WITH_CATEGORIES = [
    logistic(by_column(preprocessing.OneHotEncoder(drop="first"), preprocessing.StandardScaler())),
    logistic(by_column(preprocessing.OneHotEncoder(max_categories=2))),
    logistic(by_column(preprocessing.TargetEncoder())),
    make_pipeline(by_column(preprocessing.OrdinalEncoder()), ensemble.GradientBoostingClassifier(**SMALL)),
    ensemble.HistGradientBoostingClassifier(max_iter=8, random_state=0),
    xgboost.XGBClassifier(**SMALL, enable_categorical=True),
    lightgbm.LGBMClassifier(**QUIET),
]


def own_scores(model, table):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(table)[:, 1]
    return getattr(model, "decision_function", model.predict)(table)


@pytest.mark.parametrize(
    "model", NUMERIC_TREES + NUMERIC_OTHERS + WITH_CATEGORIES, ids=lambda m: type(m).__name__
)
def test_a_model_becomes_an_expression_that_scores_as_it_does(model):
    table = TABLE if model in WITH_CATEGORIES else TABLE[NUMBERS]
    expected = own_scores(model.fit(table, GOOD), table)
    high, low = read(model), read(model, favours="low")
    assert (high.opaque, low.opaque) == (None, None)
    assert scores(high) == pytest.approx(expected, abs=1e-6)
    assert scores(low) == pytest.approx(high.is_probability - expected, abs=1e-6)


@pytest.mark.parametrize("model", NUMERIC_TREES, ids=lambda m: type(m).__name__)
def test_cuts_fall_where_the_library_puts_them_to_the_last_bit(model):
    reading = read(model.fit(TABLE[NUMBERS], GOOD))
    (called,) = leaves([reading.score], "call")
    nodes, rows = called.value.nodes, []
    for node in np.flatnonzero(nodes.children[:, 0] != nodes.children[:, 1]):
        name, cut = called.args[1 + nodes.column[node]].value, nodes.cut[node]
        rows += [
            {**TABLE[NUMBERS].iloc[node % 600], name: value} for value in (cut, np.nextafter(cut, -np.inf))
        ]
    edges = pd.DataFrame(rows)
    assert scores(reading, edges) == pytest.approx(own_scores(model, edges), abs=1e-6)


@pytest.mark.parametrize("name", ["model.json", "model.ubj", "model.txt"])
def test_a_model_file_keeps_names_categories_and_early_stopping(tmp_path, name):
    shuffled, check = TABLE[TABLE.columns[::-1]], [(TABLE[TABLE.columns[::-1]][400:], GOOD[400:])]
    if name.endswith("txt"):
        model = lightgbm.LGBMClassifier(**QUIET).fit(shuffled, GOOD)
        booster = model.booster_
    else:
        model = xgboost.XGBClassifier(enable_categorical=True, early_stopping_rounds=3)
        booster = model.fit(shuffled[:400], GOOD[:400], eval_set=check, verbose=False).get_booster()
    booster.save_model(tmp_path / name)
    assert scores(read(tmp_path / name)) == pytest.approx(own_scores(model, shuffled), abs=1e-6)
    assert read(booster).features == list(shuffled.columns)


class Overruled(linear_model.LogisticRegression):
    def predict_proba(self, table):
        return super().predict_proba(table) ** 2


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(by_column(preprocessing.OneHotEncoder()), KNeighborsClassifier()),
        logistic(by_column(preprocessing.OneHotEncoder(), preprocessing.PowerTransformer())),
        make_pipeline(by_column(preprocessing.OneHotEncoder()), Overruled(max_iter=500)),
        xgboost.XGBClassifier(**SMALL, enable_categorical=True, missing=0),
    ],
)
def test_any_other_model_is_called_as_it_is(model):
    reading = read(model.fit(TABLE, GOOD))
    assert reading.opaque
    assert scores(reading) == pytest.approx(own_scores(model, TABLE))


def test_trees_trained_with_missing_values_keep_only_cuts_that_can_be_reached():
    holed = TABLE[NUMBERS].assign(debt=TABLE.debt.where((GOOD == 1) | (TABLE.loans < 2)))
    for model in (lightgbm.LGBMClassifier(**QUIET), ensemble.RandomForestClassifier(**SMALL)):
        reading = read(model.fit(holed, GOOD))
        assert scores(reading) == pytest.approx(own_scores(model, TABLE[NUMBERS]))
        assert np.abs(reading.score.value.nodes.cut).max() < 1e3


def test_named_classes_need_a_choice():
    model = ensemble.RandomForestClassifier(**SMALL).fit(TABLE[NUMBERS], pd.qcut(MERIT, 3, list("cba")))
    with pytest.raises(InputError, match="classes are a, b, c; say which"):
        read(model)
    assert scores(read(model, favours="b")) == pytest.approx(model.predict_proba(TABLE[NUMBERS])[:, 1])


def test_columns_go_by_name_and_a_doubtful_order_is_refused():
    model = linear_model.LinearRegression().fit(TABLE[["debt", "loans"]], MERIT)
    assert read(model, ["loans", "debt"]).features == ["debt", "loans"]
    assert read(model, ["net income", "loans"]).features == ["net income", "loans"]
    with pytest.raises(InputError, match="puts 'loans' where the model has 'debt'"):
        read(model, ["loans", "net income"])
    with pytest.raises(InputError, match="reads 2 columns, but `features` lists 1"):
        read(model, ["loans"])
    with pytest.raises(InputError, match="reads 'home' as a number"):
        read(model, ["debt", "home"])
    with pytest.raises(InputError, match="does not name its columns"):
        read(model.fit(CODED.to_numpy(), MERIT))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.pkl", b"\x80\x04", "is a pickle"),
        ("model.json", b'{"learner": ', "not a whole XGBoost or LightGBM model"),
        ("model.json", b'{"weights": []}', "not a whole"),
        ("model.txt", b"tree\nversion=v4\n", "not a whole"),
        ("model.bin", b"\xff\xfe\x00", "not a whole"),
        ("model.txt", None, "cannot read"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("key", "value"), [("left_children", 0), ("right_children", 999), ("split_indices", 7)]
)
def test_a_damaged_tree_is_refused(tmp_path, key, value):
    document = json.loads(
        xgboost.XGBClassifier(**SMALL).fit(TABLE[NUMBERS], GOOD).get_booster().save_raw("json")
    )
    document["learner"]["gradient_booster"]["model"]["trees"][0][key][1] = value
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"damaged|not a whole"):
        read(tmp_path / "model.json")


def test_models_that_cannot_be_scores_are_explained():
    with pytest.raises(InputError, match="not fitted"):
        read(logistic())
    with pytest.raises(InputError, match="several classes"):
        read(xgboost.XGBClassifier(**SMALL).fit(TABLE[NUMBERS], CODED.home).get_booster())
    with pytest.raises(InputError, match="has not seen the category 'free' of 'home'"):
        read(
            logistic(by_column(preprocessing.OneHotEncoder())).fit(
                TABLE[CODED.home < 2], GOOD[CODED.home < 2]
            )
        )
