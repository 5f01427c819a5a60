"""How functions are handed to Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, with IEEE arithmetic, and keep the machine code on disk where possible."""
    try:
        return cast(Function, numba.njit(cache=True, error_model="numpy", nogil=True)(function))
    except RuntimeError:  # Numba found no folder that it may write to
        return cast(Function, numba.njit(error_model="numpy", nogil=True)(function))


def inlined(function: Function) -> Function:
    """A piece of a kernel: compiled into each of its callers."""
    return cast(Function, register_jitable(forceinline=True, error_model="numpy")(function))
