"""The thread that checks clips for speech and saves them, for all sources."""

import math
import time
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path

import numpy as np

from rtsed.audio.samples import Block, MonoMixer
from rtsed.common.errors import RtsedError
from rtsed.records.clips.folder import ClipFolder
from rtsed.records.clips.settings import Clips
from rtsed.records.clips.speech import CONTEXT_SECONDS, SPEECH_SCORE, SpeechCheck
from rtsed.records.worker import Worker

_WAIT_SECONDS = 1.0  # The longest that a live end message waits to learn whether its clip was saved.

Tape = list[tuple[float, Block]]  # Blocks in a row, each with the detector's time at its end.
Saving = Future[str | None]  # Why the clip was withheld, or None once it is saved.


class ClipSaver(Worker):
    def __init__(self, settings: Clips, can_wait: bool) -> None:
        self.settings = settings
        self.folder = ClipFolder(Path(settings.folder), settings.megabytes * 1e6, is_shared=can_wait)
        self._speech_check = None if settings.with_speech else SpeechCheck()
        self._longest_wait = math.inf if can_wait else _WAIT_SECONDS
        self._is_stuck = False
        super().__init__("clips", most_waiting=50, can_wait=can_wait)

    def begin(self, name: str, label: str, tape: Tape, start: float, end: float) -> Saving:
        saving = Saving()
        if label == "speech" and not self.settings.with_speech:
            saving.set_result("speech")
        else:
            self.later(partial(self._resolve, saving, name, tape, start, end))
        return saving

    def why_withheld(self, name: str, saving: Saving) -> str | None:
        # Once a clip is late, nothing waits until one is done, so a stuck disk holds up detection only once.
        if not self._is_stuck:
            until = time.monotonic() + self._longest_wait
            while not saving.done() and time.monotonic() < min(until, self.deadline):
                wait([saving], timeout=0.05)
            self._is_stuck = not saving.done()
        if not saving.done():
            return "late"
        return saving.result() or (None if name in self.folder else "cap")

    def _resolve(self, saving: Saving, name: str, tape: Tape, start: float, end: float) -> None:
        withheld: str | None = "error"
        try:
            withheld = self._save(name, tape, start, end)
        except (RtsedError, OSError) as error:
            self.complain(f"clips: {str(error).replace(name, 'a clip')}. Detection goes on")
        finally:
            self.undelivered += withheld == "error"
            self._is_stuck = False
            saving.set_result(withheld)

    def _save(self, name: str, tape: Tape, start: float, end: float) -> str | None:
        mixer, rate = MonoMixer(), tape[0][1].sample_rate
        samples = np.concatenate([mixer.push(block.samples) for _, block in tape])
        tape_start = tape[-1][0] - len(samples) / rate
        start = max(start, tape_start)

        def between(first: float, last: float) -> np.ndarray:
            return samples[max(round((first - tape_start) * rate), 0) : max(round((last - tape_start) * rate), 0)]

        if self._speech_check:
            first = max(start - CONTEXT_SECONDS, tape_start)
            around = between(first, end + CONTEXT_SECONDS)
            if self._speech_check.score(around, rate, start - first, end - first) >= SPEECH_SCORE:
                return "speech"
        self.folder.save(name, between(start, end), round(rate))
        return None
