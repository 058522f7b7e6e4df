"""A quicker, smaller start for the commands that only detect."""

import sys
from contextlib import suppress
from importlib import import_module

_BLAS = "scipy.linalg.cython_blas"


def load_numba_without_blas() -> None:
    """Where scipy is installed, numba loads its BLAS, which our kernels never call: a tenth of the time and memory."""
    if _BLAS not in sys.modules:
        sys.modules[_BLAS] = None  # type: ignore[assignment]
        with suppress(ImportError):
            import_module("numba.np.arraymath")
        del sys.modules[_BLAS]
