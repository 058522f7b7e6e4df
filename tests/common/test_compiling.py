"""The kernels' cache."""

import shutil
import subprocess
import sys
from importlib import import_module, invalidate_caches

import numba
import pytest

from rtsed.common import compiling

HEADER = "from rtsed.common.compiling import compiled\n"
DOUBLE = HEADER + "@compiled\ndef double(x):\n    return 2 * x\n"


@pytest.fixture(autouse=True)
def only_the_cache_beside_the_source(monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, "/dev/null/none")


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a module from the temporary folder, as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)

    def forget():
        for path in tmp_path.glob("*.py"):
            sys.modules.pop(path.stem, None)
            compiling._digests.pop(path.stem, None)

    yield lambda name: forget() or invalidate_caches() or import_module(name)
    forget()


@pytest.mark.parametrize("calling", ["from inner import value", "import inner as module\nvalue = module.value"])
def test_a_change_two_calls_away_is_seen(tmp_path, load, calling):
    (tmp_path / "middle.py").write_text(f"{HEADER}{calling}\n@compiled\ndef relay():\n    return value()\n")
    (tmp_path / "outer.py").write_text(f"{HEADER}import middle\n@compiled\ndef call():\n    return middle.relay()\n")
    for number, cached in ((1, False), (1, True), (2, False)):
        (tmp_path / "inner.py").write_text(f"{HEADER}N = {number}\n@compiled\ndef value():\n    return N\n")
        call = load("outer").call
        assert (call(), bool(call.stats.cache_hits)) == (number, cached)


def test_no_folder_can_be_written_to(tmp_path, load):
    (tmp_path / "homeless.py").write_text(DOUBLE)
    (tmp_path / "__pycache__").touch()  # A file in the folder's place stops even root.
    assert load("homeless").double(2) == 4


def test_a_damaged_cache_is_mended_and_a_lost_one_is_done_without(tmp_path, load):
    (tmp_path / "damaged.py").write_text(DOUBLE)
    assert load("damaged").double(2) == 4
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert load("damaged").double(2) == 4 and index.stat().st_size
    double = load("damaged").double
    shutil.rmtree(index.parent)
    index.parent.touch()
    assert double(2) == 4


def test_a_cached_kernel_runs_without_the_rest_of_the_compiler(tmp_path):
    (tmp_path / "ramp.py").write_text(f"{HEADER}import numpy\n@compiled\ndef ramp(n):\n    return numpy.arange(n)\n")
    code = "import ramp, sys; print(ramp.ramp(4).sum(), 'numba.np.linalg' in sys.modules)"
    outputs = [subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) for _ in range(2)]
    assert outputs == ["6 True\n", "6 False\n"]
