"""Running the per-recording job on several cores, or on a Dask cluster, with the outcomes in order."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any

from rtsed.archive.job import Job, Outcome, analyse
from rtsed.errors import RtsedError, require_extra

_AHEAD = 2000  # Groups that may wait for one long recording before them.
_GROUP_BYTES, _FEWEST_GROUPS = 1_000_000, 200


def on_cores(paths: Sequence[str], job: Job, count: int) -> Generator[Outcome, None, None]:
    # Loading the compiled code once, before the fork, spares every worker from doing it.
    if not job.model().description.segmentation.needs_whole_file:
        from rtsed.detector import Detector

        Detector(model=job.model()).warm_up()
    pool = ProcessPoolExecutor(min(count, len(paths)), initializer=_follow_parent)
    try:
        yield from _in_order(paths, lambda group: pool.submit(analyse, group, job))
    except BrokenExecutor:
        raise RtsedError("a worker process died, perhaps for lack of memory: try fewer --jobs") from None
    finally:
        for worker in multiprocessing.active_children():
            worker.kill()
        pool.shutdown(cancel_futures=True)


def on_cluster(paths: Sequence[str], job: Job, address: str) -> Generator[Outcome, None, None]:
    """Workers read the recordings and the model at the same absolute paths."""
    require_extra("cluster", "--cluster")
    from distributed import Client, KilledWorker
    from distributed.client import FutureCancelledError

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise RtsedError(f"no Dask scheduler answers at {address}") from None
    with client:
        try:
            absolute = list(map(os.path.abspath, paths))
            yield from _in_order(absolute, lambda group: client.submit(analyse, group, job, pure=False))
        except (KilledWorker, FutureCancelledError, OSError) as error:
            raise RtsedError(f"the cluster failed ({type(error).__name__}): with --out, a new run resumes") from None


def _in_order(paths: Sequence[str], submit: Callable[[list[str]], Any]) -> Generator[Outcome, None, None]:
    """`submit` gives a future, Python's or Dask's."""
    waiting: deque[Any] = deque()
    for group in _groups(paths):
        waiting.append(submit(group))
        while waiting and (len(waiting) >= _AHEAD or waiting[0].done()):
            yield from waiting.popleft().result()
    while waiting:
        yield from waiting.popleft().result()


def _groups(paths: Sequence[str]) -> Iterator[list[str]]:
    """Many small files travel together, since handing one over costs a good part of its work."""
    group, size = [], 0
    for path in paths:
        group.append(path)
        size += os.path.getsize(path) if os.path.isfile(path) else 0
        if size >= _GROUP_BYTES or len(group) >= len(paths) / _FEWEST_GROUPS:
            yield group
            group, size = [], 0
    if group:
        yield group


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
