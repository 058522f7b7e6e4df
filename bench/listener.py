"""What a whole microphone listener costs, in all its processes, beside YAMNet alone every 40 ms."""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import numpy as np

from live import listening
from processes import CLIP, RTSED, SoundServer, cpu_seconds, family, megabytes, write_wav
from rig.tools import free_port
from rtsed.audio.file import read_mono
from rtsed.records.store.store import Store
from sets import RATE, parser, print_table

MARKS, SETTLING_SECONDS = 500, 3
PACED_YAMNET = """
import itertools, pathlib, sys, time, numpy
from rtsed_train.data.teacher import WINDOW_SAMPLES, Yamnet
yamnet, window = Yamnet(pathlib.Path(sys.argv[1])), numpy.random.default_rng(0).normal(0, 0.1, WINDOW_SAMPLES)
window, began = window.astype("float32"), time.monotonic()
for turn in itertools.count():
    time.sleep(max(began + 0.04 * turn - time.monotonic(), 0))
    yamnet.scores(window)
"""


def fill_with_marks(folder: Path, data: Path) -> None:
    subprocess.run([RTSED, "file", data / "field", "--store", folder], check=True, capture_output=True)
    store = Store(folder)
    ids = [event.id for event in islice(store.events(), MARKS)]
    assert len(ids) == MARKS
    store.mark(ids, "wrong")


def watch(port: int) -> None:
    """What the live screen asks for, without the browser's own CPU."""
    url, shown = f"http://127.0.0.1:{port}", set[str]()
    with suppress(OSError), urllib.request.urlopen(f"{url}/feed?meter=0") as feed:
        for line in feed:
            if b'"store"' in line:
                recent = urllib.request.urlopen(f"{url}/recent").read().decode()
                for picture in set(re.findall(r'<img src="(.+?)"', recent)) - shown:
                    urllib.request.urlopen(f"{url}/{picture}").read()
                    shown.add(picture)


@contextmanager
def listener(program: str, server: SoundServer, room: Path, store: Path | None) -> Iterator[int]:
    port = free_port()
    arguments = ["--store", str(store), "--web", str(port)] if store else []
    with listening([program], *arguments, env=server.env) as (pid, _):
        server.wait_for_listener()
        if store:
            threading.Thread(target=watch, args=(port,), daemon=True).start()
        with server.play(room) as player:
            yield pid
            player.kill()


@contextmanager
def peer(yamnet: Path) -> Iterator[int]:
    with subprocess.Popen(["taskset", "-c", "0", sys.executable, "-c", PACED_YAMNET, yamnet]) as process:
        yield process.pid
        process.kill()


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--yamnet", type=Path, required=True, help="its TFLite file")
    options.add_argument("--program", default=RTSED, help="another install's rtsed, such as a plain one")
    options.add_argument("--seconds", type=int, default=30, help="of each turn")
    options.add_argument("--rounds", type=int, default=3)
    arguments, rows = options.parse_args(), defaultdict(list)
    os.sched_setaffinity(0, os.sched_getaffinity(0) - {0})
    minute = np.random.default_rng(0).normal(0, 0.002, 60 * RATE)
    minute[5 * RATE : 15 * RATE] = read_mono(CLIP, RATE)
    with tempfile.TemporaryDirectory() as name:
        folder, server = Path(name), SoundServer(Path(name))
        room = write_wav(folder / "room.wav", np.resize(minute, (arguments.seconds + 2 * SETTLING_SECONDS) * RATE))
        fill_with_marks(folder / "store", arguments.data)
        server.start()
        try:
            for _ in range(arguments.rounds):
                for title, subject in {
                    "YAMNet alone, every 40 ms": peer(arguments.yamnet),
                    "`rtsed listen`": listener(arguments.program, server, room, None),
                    f"The same, with {MARKS} marks and its page open": listener(
                        arguments.program, server, room, folder / "store"
                    ),
                }.items():
                    with subject as pid:
                        time.sleep(SETTLING_SECONDS)
                        before = cpu_seconds(pid)
                        time.sleep(arguments.seconds)
                        percent = 100 * (cpu_seconds(pid) - before) / arguments.seconds
                        rows[title].append([percent, megabytes(pid), sum(map(megabytes, family(pid)[1:]))])
        finally:
            server.kill()
    medians = {title: np.median(turns, axis=0) for title, turns in rows.items()}
    print_table(
        ["", "% of a core", "MB", "MB in the capture process"],
        ([title, f"{row[0]:.2f}", f"{row[1]:.0f}", f"{row[2]:.0f}"] for title, row in medians.items()),
    )


if __name__ == "__main__":
    main()
