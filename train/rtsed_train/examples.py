"""Scenes to the arrays that the network learns from."""

from collections.abc import Sequence

import numpy as np
import torch
import torchaudio
from numpy.random import Generator

from rtsed.errors import RtsedError
from rtsed.features import Band, FrontEnd, MelStream
from rtsed_train import augment
from rtsed_train.recipe import Audio, Recipe
from rtsed_train.scenes import Scene

Example = dict[str, np.ndarray]  # Time is the first axis, in steps. Frames are (steps, stride, bands, planes).
_EARLY_SECONDS = 0.24


def make_front_end(audio: Audio) -> FrontEnd:
    bank = torchaudio.functional.melscale_fbanks(
        audio.window // 2 + 1, audio.lowest_hz, audio.highest_hz, audio.mels, audio.sample_rate
    )
    bands = []
    for weights in bank.T.numpy():
        used = np.flatnonzero(weights)
        if not len(used):
            raise RtsedError("`audio.mels` is too many for `audio.window`: a band would be empty")
        bands.append(Band(first_bin=int(used[0]), weights=tuple(weights[used[0] : used[-1] + 1].tolist())))
    return FrontEnd(
        sample_rate=audio.sample_rate,
        hop=audio.hop,
        window=tuple(torch.hann_window(audio.window).tolist()),
        bands=tuple(bands),
        adaptive=audio.scaling == "adaptive",
    )


class ExampleMaker:
    """Targets have a column for each label, then one for each of the `others`. They lag by the look-ahead."""

    def __init__(self, recipe: Recipe, front_end: FrontEnd, others: Sequence[str] = ()) -> None:
        self._recipe, self._front_end = recipe, front_end
        self.columns = {label: column for column, label in enumerate([*recipe.labels, *others])}
        self.step_samples = recipe.network.stride * front_end.hop

    def make(self, scene: Scene, steps: int, rng: Generator) -> Example:
        """Padded or cut to `steps`. The padding has no weight."""
        recipe, front_end = self._recipe, self._front_end
        samples = scene.samples[: steps * self.step_samples]
        heard = len(samples) // self.step_samples
        gains = (
            augment.microphone(rng, len(front_end.window) // 2 + 1, front_end.sample_rate) if scene.augmented else None
        )
        stream = MelStream(front_end, recipe.network.stride, gains)
        frames = stream.push(np.pad(samples, (0, steps * self.step_samples - len(samples))))
        assert frames is not None
        if scene.augmented:
            frames = augment.shift_bands(frames, rng)
        events = np.zeros((steps, len(self.columns)), np.float32)
        weights = np.ones_like(events)
        onset, sounding = np.zeros((2, steps, 1), np.float32)
        urgency = np.ones((steps, 1), np.float32)
        lag = recipe.network.look_ahead_steps
        for event in scene.events:
            first = int(np.floor(event.onset / recipe.step_seconds)) + lag
            span = slice(max(first, lag), max(int(np.ceil(event.offset / recipe.step_seconds)) + lag, lag))
            sounding[span] = 1
            if event.label in self.columns:
                events[span, self.columns[event.label]] = 1
            for label in recipe.data.unsure.get(event.label, ()):
                if label in self.columns:
                    weights[span, self.columns[label]] = 0
            if event.onset >= 0 and first < steps and event not in scene.faded_in:
                near = onset[max(first - 1, 0) : first + 2]
                np.maximum(near, recipe.loss.onset_spread, out=near)
                onset[first] = 1
                urgency[first : first + round(_EARLY_SECONDS / recipe.step_seconds)] = recipe.loss.early
        valid = (np.arange(steps) < heard).astype(np.float32)[:, None]
        return {
            "frames": frames.transpose(1, 2, 0).reshape(steps, recipe.network.stride, -1, front_end.planes),
            "events": events,
            "weights": np.maximum(weights, events) * valid,
            "activity": events[:, : len(recipe.labels)].max(axis=1, keepdims=True),
            "onset": onset,
            "sounding": sounding,
            "urgency": urgency,
            "valid": valid,
        }


def network_input(frames: torch.Tensor) -> torch.Tensor:
    """A batch of examples' frames as (batch, planes, frames, bands), laid out as convolutions like it."""
    return frames.flatten(1, 2).permute(0, 3, 1, 2)
