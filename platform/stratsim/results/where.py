"""A condition on rows, in the syntax of `DataFrame.query`, applied to Arrow tables."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from stratsim.errors import InputError, located, unknown

TOKENS = re.compile(r"""`(?P<quoted>[^`]*)`|(?P<mark>["'])(?P<text>.*?)(?P=mark)|(?P<name>\w+)""")
EXAMPLE = """such as "moved and cost > 2"; put `backticks` round an odd column name"""


class Condition:
    def __init__(self, text: str, schema: pa.Schema) -> None:
        if not isinstance(text, str):
            raise InputError(f"where: give the condition as text, {EXAMPLE}")
        self._text = text
        self._known = schema.names
        tokens = list(TOKENS.finditer(text))
        mentioned = {token["quoted"] or token["name"] for token in tokens}
        self.columns = [name for name in schema.names if name in mentioned]
        self._literals = [token["text"] for token in tokens if token["mark"] and "\\" not in token["text"]]
        self.mask(schema.empty_table())

    def mask(self, table: pa.Table) -> NDArray[np.bool_]:
        """Which rows meet the condition. As in SQL, a comparison with a null does not."""
        frame = table.select(self.columns).to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)
        with located(f"where={self._text!r}"):
            self._check_categories(frame)
            result = self._evaluate(frame)
        mask: NDArray[np.bool_] = result.to_numpy(dtype=bool, na_value=False)
        return mask

    def _evaluate(self, frame: pd.DataFrame) -> pd.Series:
        try:
            result = frame.eval(self._text, engine="python", local_dict={}, global_dict={})
        except pd.errors.UndefinedVariableError as error:
            name = str(error).split("'")[1].removeprefix("BACKTICK_QUOTED_STRING_")
            raise unknown("column", name, self._known) from None
        except (
            SyntaxError,
            ValueError,
            TypeError,
            NotImplementedError,
            AttributeError,
            LookupError,
        ) as error:
            raise InputError(f"{error}; write a condition {EXAMPLE}") from None
        if not isinstance(result, pd.Series) or not pd.api.types.is_bool_dtype(result):
            raise InputError(f"this is not true or false for each row; write a condition {EXAMPLE}")
        return result

    def _check_categories(self, frame: pd.DataFrame) -> None:
        """pandas would find no rows for a misspelt category, and say nothing."""
        names = [
            name for _, column in frame.select_dtypes("category").items() for name in column.cat.categories
        ]
        if names and ".str." not in self._text:
            for literal in self._literals:
                if literal not in names:
                    raise unknown("category", literal, names)
