"""The check that keeps speech out of clips. `bench/clip_speech.py` measures it."""

import math
from functools import cache
from pathlib import Path

import numpy as np

from rtsed.audio.samples import Block
from rtsed.detection.stream import run_blocks
from rtsed.model.checkpoint import Model, load_model
from rtsed.model.scorer import Scorer

CONTEXT_SECONDS = 1.0  # What the check also hears on each side of a clip.
SPEECH_SCORE = 0.32  # Belongs to the two models: measure again when either changes.
_SURELY_NONE = SPEECH_SCORE**2  # Under this, no second opinion could reach that score.
_SMOOTHING_SECONDS = 0.5  # A bark or a cough can score as speech for a moment.


class SpeechCheck:
    """A small network that hears only speech, and the bundled model, which makes other mistakes."""

    def __init__(self) -> None:
        # Never the listener's own model, which may have no label for speech.
        self._specialist, self._bundled = _specialist(), load_model()

    def score(self, samples: np.ndarray, sample_rate: float, start: float, end: float) -> float:
        """Of the clip from `start` to `end` seconds in the samples."""
        first = _peak(self._specialist, samples, sample_rate, start, end)
        if first < _SURELY_NONE:
            return first
        return math.sqrt(first * _peak(self._bundled, samples, sample_rate, start, end))


@cache
def _specialist() -> Model:
    return load_model(Path(__file__).with_name("speech_check.pt"))


def _peak(model: Model, samples: np.ndarray, sample_rate: float, start: float, end: float) -> float:
    step = model.description.step_seconds
    # A second at a time, since onnxruntime keeps for good what its longest call needed.
    pieces = np.array_split(samples, int(len(samples) / sample_rate) + 1)
    updates = list(run_blocks((Block(piece, sample_rate) for piece in pieces), model, {}))
    scores = np.concatenate([update.scores for update in updates])
    if not model.description.causal and (frames := np.concatenate([each.frames for each in updates], axis=1)).size:
        _, scores, _ = Scorer(model).infer(frames)
    # Speech in the context is not saved, so it does not count.
    inside = scores[round(start / step) : round(end / step), model.labels.index("speech")]
    width = round(_SMOOTHING_SECONDS / step)
    return float(np.convolve(np.append(inside, 0), np.ones(width) / width).max())
