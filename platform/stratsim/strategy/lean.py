"""Compiling the searches without reference counts, which would cost more than their work. Such code may
slice arrays but not make them.

Numba's cache watches only a kernel's own file: touch that after editing one of its parts.
"""

from typing import Any, cast

from numba.extending import register_jitable

from stratsim.engine.kernels import Function, kernel


def lean(function: Function) -> Function:
    """A part of a search: compiled into each of its callers."""
    return cast(Function, register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function))


def lean_kernel(function: Function) -> Function:
    """A search that Python calls."""
    compiled = kernel(function)
    cast(Any, compiled).targetoptions["_nrt"] = False
    return compiled
