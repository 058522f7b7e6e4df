"""Running the per-recording job on several cores, or on a Dask cluster, with the outcomes in order."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any

from rtsed.archive.job import Job, Outcome, analyse
from rtsed.errors import RtsedError, require_extra

_AHEAD = 2000  # Outcomes that may wait for one long recording before them.


def on_cores(paths: Sequence[str], job: Job, count: int) -> Generator[Outcome, None, None]:
    # Loading the compiled code once, before the fork, spares every worker from doing it.
    if not job.model().description.segmentation.needs_whole_file:
        from rtsed.detector import Detector

        Detector(model=job.model()).warm_up()
    pool = ProcessPoolExecutor(min(count, len(paths)), initializer=_follow_parent)
    try:
        yield from _in_order(paths, lambda path: pool.submit(analyse, path, job))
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
            yield from _in_order(paths, lambda path: client.submit(analyse, os.path.abspath(path), job, pure=False))
        except (KilledWorker, FutureCancelledError, OSError) as error:
            raise RtsedError(f"the cluster failed ({type(error).__name__}): with --out, a new run resumes") from None


def _in_order(paths: Sequence[str], submit: Callable[[str], Any]) -> Generator[Outcome, None, None]:
    """`submit` gives a future, Python's or Dask's."""
    waiting: deque[Any] = deque()
    for path in paths:
        waiting.append(submit(path))
        while waiting and (len(waiting) >= _AHEAD or waiting[0].done()):
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
