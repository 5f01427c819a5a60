"""XGBoost and LightGBM models, from their objects or their own files. Treelite reads the trees."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import treelite

from stratsim.errors import InputError
from stratsim.strategy.models.columns import Opaque
from stratsim.strategy.models.forests import Levels

_FORMATS = (
    'save XGBoost with save_model("model.json") and LightGBM with save_model("model.txt"). '
    "Pickles are never loaded, because they can run code: pass such a model as an object in Python"
)


@dataclass(frozen=True)
class Booster:
    """Treelite's model, and what it leaves out: the columns' names and the labels of their categories."""

    trees: Any
    names: Sequence[str]
    levels: Levels

    @property
    def is_classifier(self) -> bool:
        return bool(self.trees.get_header_accessor().get_field("postprocessor") == "sigmoid")


def library_of(model: object) -> str | None:
    """ "xgboost" or "lightgbm" for their models, found without importing either."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return next(iter(libraries & {"xgboost", "lightgbm"}), None)


def from_object(model: Any) -> Booster:
    if library_of(model) == "lightgbm":
        return _lightgbm(getattr(model, "booster_", model).model_to_string())
    if not hasattr(model, "get_booster"):  # a bare booster predicts with all its rounds
        return _xgboost(json.loads(model.save_raw("json")), stop_early=False)
    if model.missing == model.missing:
        raise Opaque(f"missing={model.missing}")
    return _xgboost(json.loads(model.get_booster().save_raw("json")), stop_early=True)


def from_file(path: Path) -> Booster:
    if path.suffix.lower() in (".pkl", ".pickle", ".joblib"):
        raise InputError(f"{path} is a pickle; {_FORMATS}")
    try:
        if path.suffix.lower() == ".ubj":
            return _xgboost(_binary_json(path), stop_early=True)
        text = path.read_text(encoding="utf-8-sig")
        return _xgboost(json.loads(text), stop_early=True) if text.lstrip()[:1] == "{" else _lightgbm(text)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, treelite.TreeliteError):
        raise InputError(f"{path} is not a whole XGBoost or LightGBM model; {_FORMATS}") from None


def _binary_json(path: Path) -> Any:
    try:
        import xgboost
    except ImportError:
        raise InputError(f"{path} needs the xgboost package; install it, or save the model as JSON") from None
    return json.loads(xgboost.Booster(model_file=path).save_raw("json"))


def _xgboost(document: Any, stop_early: bool) -> Booster:
    learner = document["learner"]
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise Opaque("booster='gblinear'")
    model = booster.get("gbtree", booster)["model"]
    encodings = model.pop("cats", {}).get("enc", [])  # Treelite refuses a model that has them
    levels = {k: _xgboost_labels(each) for k, each in enumerate(encodings) if each["values"]}
    if stop_early and "best_iteration" in learner["attributes"]:
        _keep_rounds(booster, model, int(learner["attributes"]["best_iteration"]) + 1)
    trees = treelite.frontend.from_xgboost_json(json.dumps(document), allow_unknown_field=True)
    return Booster(trees, learner.get("feature_names", []), levels)


def _xgboost_labels(encoding: Any) -> list[Any]:
    if "offsets" not in encoding:
        return list(encoding["values"])
    text = bytes(value % 256 for value in encoding["values"])
    return [text[start:end].decode(errors="replace") for start, end in pairwise(encoding["offsets"])]


def _keep_rounds(booster: Any, model: Any, rounds: int) -> None:
    """Drop the rounds after the best, as XGBoost's estimators do when they predict."""
    del model["iteration_indptr"][rounds + 1 :]
    count = model["iteration_indptr"][-1]
    for by_tree in (model["trees"], model["tree_info"], booster.get("weight_drop", [])):
        del by_tree[count:]
    model["gbtree_model_param"]["num_trees"] = str(count)


def _lightgbm(text: str) -> Booster:
    header = dict(re.findall(r"^(\w+)=(.*)$", text[: text.index("end of trees")].partition("Tree=")[0], re.M))
    for mark, part in (("is_linear=1", "linear_tree"), ("[zero_as_missing: 1]", "zero_as_missing")):
        if f"\n{mark}\n" in text:
            raise Opaque(part)
    if "sqrt" in header.get("objective", ""):
        raise Opaque("reg_sqrt")
    with TemporaryDirectory() as folder:  # Treelite reads LightGBM's text only from a file
        copy = Path(folder, "model.txt")
        copy.write_text(text, encoding="utf-8")
        trees = treelite.frontend.load_lightgbm_model(copy)
    names = header["feature_names"].split()
    return Booster(trees, [] if names[0] == "Column_0" else names, _lightgbm_levels(text))


def _lightgbm_levels(text: str) -> Levels:
    """The categories of the pandas columns that it was trained on."""
    found = re.search(r"^pandas_categorical:(.*)$", text, re.M)
    labels = json.loads(found[1]) if found else None
    if not labels:
        return {}
    listed = re.search(r"^\[categorical_feature: ([\d,]+)\]$", text, re.M)
    positions = sorted(map(int, listed[1].split(","))) if listed else []
    if len(positions) != len(labels):
        raise Opaque("ordered pandas categories")
    return dict(zip(positions, labels, strict=True))
