"""Compiled kernels that load numba on first use, and the threads that run them."""

import functools
import hashlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from numbers import Number
from types import CodeType, FunctionType
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Kernel:
    def __init__(self, function: FunctionType, inline: bool) -> None:
        functools.update_wrapper(self, function)
        self.function, self.inline = function, inline

    @functools.cached_property
    def dispatcher(self) -> Any:
        import numba

        # numba's cache watches only this one file, so all the code that it runs joins the key.
        code = sorted(map(_fingerprint, self._callees({self.function})))
        digest = hashlib.sha256(repr(code).encode()).hexdigest()[:8]
        self.function.__qualname__ = f"{self.function.__name__}_{digest}"
        # Full fastmath would make isnan and isinf false.
        jit = functools.partial(
            numba.njit,
            nogil=True,
            fastmath={"reassoc", "contract"},
            error_model="numpy",
            forceinline=self.inline,
            no_cfunc_wrapper=True,
            _nrt=not self.inline,  # reference counts are atomic, and threads fight over them
        )
        try:
            return jit(cache=True)(self.function)
        except RuntimeError:  # nowhere to write the cache
            return jit()(self.function)

    def _callees(self, seen: set[FunctionType]) -> set[FunctionType]:
        for name in self.function.__code__.co_names:
            callee = self.function.__globals__.get(name)
            if isinstance(callee, _Kernel) and callee.function not in seen:
                seen.add(callee.function)
                callee._callees(seen)
        return seen

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        return self.dispatcher._numba_type_

    def __call__(self, *args: Any) -> Any:
        try:
            return self.dispatcher(*args)
        except SystemError as error:  # how numba reports Ctrl-C while it hands back a result
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    def __reduce__(self) -> str:
        return self.function.__name__


def _fingerprint(function: FunctionType) -> str:
    """The code as loaded, with the constants that it reads: its file may have changed since."""

    def parts(code: CodeType) -> list[Any]:
        read = [function.__globals__.get(name) for name in code.co_names]
        constants = [parts(c) if isinstance(c, CodeType) else c for c in code.co_consts]
        numbers = [value for value in read if isinstance(value, Number)]
        return [code.co_code, code.co_names, constants, numbers]

    return repr(parts(function.__code__))


def kernel(function: F) -> F:
    """Compile `function` with numba when it is first called: cached, and free of the GIL."""
    return cast(F, _Kernel(cast(FunctionType, function), inline=False))


def inlined(function: F) -> F:
    """A kernel for inner loops, where a call would show. It cannot make or return an array."""
    return cast(F, _Kernel(cast(FunctionType, function), inline=True))


_thread = threading.local()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES - 1, "recocluster")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel(job: Callable[[T], R], parts: Iterable[T]) -> list[R]:
    """`job` of each part, in order, on all cores. The calling thread works too."""
    todo = deque(enumerate(parts))
    if len(todo) < 2 or CORES == 1 or getattr(_thread, "working", False):
        return [job(part) for _, part in todo]
    results: list[Any] = [None] * len(todo)

    def work() -> None:
        try:
            _thread.working = True
            while True:
                try:
                    at, part = todo.popleft()
                except IndexError:
                    return
                results[at] = job(part)
        finally:
            _thread.working = False
            todo.clear()

    helpers = [_pool().submit(work) for _ in range(min(CORES, len(todo)) - 1)]
    try:
        work()
    finally:
        started = wait([helper for helper in helpers if not helper.cancel()]).done
    for helper in started:
        helper.result()
    return results


def spans(count: int, size: int) -> list[slice]:
    """`range(count)` in consecutive slices of at most `size`."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
