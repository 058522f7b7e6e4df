"""The decorator for every numba kernel, with a cache that is never stale and never in the way."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Record = Any  # One item of a structured array. In a kernel its fields are attributes.

_CACHE_FAULTS = (OSError, EOFError, pickle.UnpicklingError)
_digests: dict[str, str] = {}  # Of each module that has kernels.


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`@compiled`, or `@compiled(...)` with more of `njit`'s options. The kernel releases the GIL.

    Its constants must come from its own module, or from one whose kernels that module uses.
    """
    if function is None:
        return partial(compiled, **options)
    kernel: Any = njit(function, nogil=True, **options)
    with suppress(RuntimeError, OSError):  # No folder can be written to, or there is no source.
        # What `cache=True` does, with our class. numba has no public way to choose one.
        kernel._cache = _Cache(function)
    return kernel


class _Cache(FunctionCache):
    """Where it is full or damaged, the kernel is compiled anew."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._digest = _digest(function)
        super().__init__(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's own first imports its whole compiler, and scipy. Code that is compiled needs only its allocator.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except _CACHE_FAULTS:
            with suppress(OSError):
                self.flush()  # A damaged index would also stop the new code from being saved.
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(*_CACHE_FAULTS):
            super().save_overload(*arguments)

    def _index_key(self, *arguments: Any) -> Any:
        # numba looks only at the kernel's own file, though the code of all that it calls is cached with it.
        return super()._index_key(*arguments), self._digest


def _digest(function: Callable[..., Any]) -> str:
    """Of the function's file and, in turn, of the modules with kernels that it imports, or imports from."""
    module = function.__module__
    if module not in _digests:
        used = {
            value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
            for value in function.__globals__.values()
        }
        theirs = "".join(_digests[name] for name in sorted(used & _digests.keys()))
        _digests[module] = hashlib.sha256(
            Path(function.__code__.co_filename).read_bytes() + theirs.encode()
        ).hexdigest()
    return _digests[module]
