"""Kernels for inner loops, where a call, with its arrays passed field by field, would dominate."""

import functools
from types import FunctionType
from typing import Any, cast

from recocluster.kernels import F, _Kernel


class _Inlined(_Kernel):
    @functools.cached_property
    def dispatcher(self) -> Any:
        dispatcher = super().dispatcher
        dispatcher.targetoptions["forceinline"] = True
        return dispatcher


def inlined(function: F) -> F:
    """Like `kernel`, and always compiled into the kernels that call it."""
    return cast(F, _Inlined(cast(FunctionType, function)))
