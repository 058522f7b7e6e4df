"""Mixing single clips into scenes, whose labels are exact because we placed the sounds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from scipy import signal

from rtsed.events import Event
from rtsed_train import augment
from rtsed_train.clips import ROOM, Clip, ClipPool
from rtsed_train.corpus import Recording
from rtsed_train.recipe import Data, SceneKind
from rtsed_train.synthesis import log_uniform

SILENCE = "silence"  # As a background: digital silence.


@dataclass
class Scene:
    samples: np.ndarray
    events: list[Event]  # A negative onset means that the sound was there before the scene.
    faded_in: list[Event] = field(default_factory=list)  # These have no onset to hear.
    augmented: bool = True


def _between(rng: Generator, bounds: tuple[float, float]) -> float:
    return rng.uniform(min(bounds), max(bounds))


def _at_level(samples: np.ndarray, decibels: float, measured: np.ndarray | None = None) -> np.ndarray:
    measured = samples if measured is None else measured
    samples *= np.float32(10 ** (decibels / 20) / (np.sqrt(np.square(measured).mean()) + 1e-9))
    return samples


def _as_recorded(samples: np.ndarray, rng: Generator) -> np.ndarray:
    """A random gain on a mix whose background is at 0 dB, at times with the rounding and clipping of 16 bits."""
    peak = np.abs(samples).max() + 1e-9
    samples *= np.float32(min(10 ** (rng.uniform(-86, -32) / 20), log_uniform(rng, 0.3, 2) / peak))
    return np.clip(np.rint(samples * 32768), -32768, 32767) / np.float32(32768) if rng.random() < 0.5 else samples


class SceneMixer:
    def __init__(self, kind: SceneKind, clips: list[Clip], others: Sequence[str], data: Data, rate: int) -> None:
        self._kind, self._rate, self._steady = kind, rate, set(data.steady)
        quiet = Clip(np.zeros(rate, np.int16), rate, SILENCE, SILENCE, "", "")
        self._backgrounds = ClipPool([*clips, quiet], kind.backgrounds, (), data.dataset_weights)
        self._sounds = ClipPool(clips, kind.sounds, others, data.dataset_weights, 0.4 * kind.whole_clips)
        self._long_sounds = ClipPool(clips, kind.long_sounds, others, data.dataset_weights)
        self._alike = {
            label: ClipPool(clips, {label: 1}, (), data.dataset_weights, 0.4)
            for label in self._steady & {clip.label for clip in self._sounds.clips}
        }
        self._rooms = ClipPool(clips, {ROOM: 1}) if any(clip.label == ROOM for clip in clips) else None

    def mix(self, rng: Generator, length: int) -> Scene:
        scene = Scene(np.zeros(length, np.float32), [])
        if self._kind.long_sounds:
            self._add_long_sound(scene, rng)
        if self._sounds.clips:
            for _ in range(rng.poisson(_between(rng, self._kind.sounds_per_minute) * length / self._rate / 60)):
                self._add_sound(scene, rng)
        if self._rooms and scene.events and rng.random() < self._kind.room_chance:
            scene.samples = self._in_room(scene.samples, self._rooms.draw(rng), rng)
        scene.samples += self._background(rng, length)
        scene.samples = _as_recorded(scene.samples, rng)
        return scene

    def _speed(self, clip: Clip, rng: Generator) -> float:
        widest = 1.35 if clip.label in self._steady or clip.label == "speech" else 1.2
        return float(widest ** rng.triangular(-1.2, 0, 1.2))

    def _snr(self, rng: Generator) -> float:
        return _between(rng, self._kind.snr_db)

    def _background(self, rng: Generator, length: int) -> np.ndarray:
        clip = self._backgrounds.draw(rng)
        if clip.label == SILENCE:
            return np.zeros(length, np.float32)
        plain = clip.dataset == "synthetic"
        speed = 1 if plain else log_uniform(rng, 0.7, 1.4)
        samples = augment.replay(clip.samples, rng.integers(len(clip.samples)) * 1.0, speed * 1.0, length)
        samples = _at_level(augment.colour(samples, rng, self._rate, 1 if plain else 5), 0)
        if rng.random() < 0.06:  # A stream that opens with a moment of zeros.
            samples[: int(log_uniform(rng, 0.02, 1.5) * self._rate)] = 0
        return samples

    def _add_sound(self, scene: Scene, rng: Generator) -> None:
        clip, rate = self._sounds.draw(rng), self._rate
        speed, longest = self._speed(clip, rng), int(self._kind.longest_seconds * rate)
        first, last = clip.main_stretches[rng.integers(len(clip.main_stretches))]
        if self._kind.whole_clips:
            longest = int(rng.uniform(0.125, 1) * longest)
            if clip.stretches[0, 0] < rate and clip.samples[-rate // 10 :].any() and len(clip.samples) <= 4.1 * rate:
                first, last = 0, len(clip.samples)
        elif rng.random() < 0.3:
            longest = int(rng.uniform(0.25, 1) * longest)
        spare = last - first - int(longest * speed)
        if spare > 0 and (rng.random() < 0.5 or spare > 10 * rate):
            first += rng.integers(spare)
        count = max(min(int((last - first) / speed), longest), 1)
        # Natural edges at times, so that a cut is not what makes a sound an event.
        natural = not self._kind.whole_clips and rng.random() < 0.5
        lead = int(min(first / speed, 0.04 * rate)) if natural else 0
        tail = int(min((len(clip.samples) - last) / speed, 0.3 * rate)) if natural and spare <= 0 else 0
        samples = augment.replay(clip.samples, first - lead * speed, speed, lead + count + tail)
        if clip.label in self._alike and rng.random() < 0.35:
            samples = _at_level(samples, 0) + _at_level(
                self._looped(self._alike[clip.label].draw(rng), rng, len(samples))[0], rng.uniform(-10, 0)
            )
        if rng.random() < 0.08:
            samples = augment.distort(samples, rng)
        samples = augment.colour(samples, rng, rate, rng.choice([1.5, 4, 6]))
        samples = augment.fade(samples, max(lead, int(rng.uniform(0.001, 0.012) * rate)), max(tail, rate // 100))
        _at_level(samples, self._snr(rng), samples[lead : lead + count])
        start = int(rng.integers(-count // 4, len(scene.samples) - rate // 4))
        _add(scene.samples, samples, start - lead)
        scene.events.append(Event(clip.label, start / rate, (start + count) / rate))

    def _looped(self, clip: Clip, rng: Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The sounding part of a clip over and over from a random place, and the stretches of the result."""
        first, last = clip.stretches[0, 0], clip.stretches[-1, 1]
        speed, start = self._speed(clip, rng), float(rng.integers(last - first))
        turns = np.arange(int((start + count * speed) // (last - first)) + 1) * (last - first)
        spans = (np.add.outer(turns, clip.stretches - first).reshape(-1, 2) - start) / speed
        joins = np.flatnonzero(spans[1:, 0] - spans[:-1, 1] < 1)
        spans = np.stack([np.delete(spans[:, 0], joins + 1), np.delete(spans[:, 1], joins)], axis=1)
        return augment.replay(clip.samples[first:last], start, speed, count), spans.clip(0, count)

    def _add_long_sound(self, scene: Scene, rng: Generator) -> None:
        clip, rate, length = self._long_sounds.draw(rng), self._rate, len(scene.samples)
        start = 0 if rng.random() < 0.55 else int(rng.integers(length // 2))
        count = length - start if rng.random() < 0.8 else int(rng.uniform(0.5, 1) * (length - start))
        samples, spans = self._looped(clip, rng, count)
        snr = self._snr(rng)
        samples = _at_level(augment.colour(samples, rng, rate, rng.choice([1.5, 4])), snr)
        rising = int(rng.uniform(0.1, 0.7) * count) if rng.random() < 0.25 else 0
        if rising:
            samples[:rising] *= np.logspace(-(snr + 12) / 20, 0, rising, dtype=np.float32)
        _add(scene.samples, samples, start)
        audible = rising * 10 / max(snr + 12, 12)
        for first, last in spans[spans[:, 1] > np.maximum(spans[:, 0], audible)]:
            onset = (start + max(first, audible)) / rate
            scene.events.append(Event(clip.label, onset or -1.0, (start + last) / rate))
            if first < audible:
                scene.faded_in.append(scene.events[-1])

    def _in_room(self, samples: np.ndarray, room: Clip, rng: Generator) -> np.ndarray:
        direct = int(np.argmax(np.abs(room.samples.astype(np.int32)) > 16000))
        speed = log_uniform(rng, 0.8, 1.25)
        count = max(min(int((len(room.samples) - direct) / speed), self._rate), 1)
        response = augment.replay(room.samples, float(direct), speed, count)
        response[self._rate // 400 :] *= log_uniform(rng, 0.3, 1.2)
        wet = signal.oaconvolve(samples, response)[: len(samples)]
        return wet * np.float32(np.sqrt(np.square(samples).sum() / (np.square(wet).sum() + 1e-9)))


def _add(mix: np.ndarray, samples: np.ndarray, start: int) -> None:
    samples = samples[max(-start, 0) : len(mix) - start]
    mix[max(start, 0) :][: len(samples)] += samples


def plain_scene(recording: Recording) -> Scene:
    return Scene(recording.samples * np.float32(recording.gain), recording.events, augmented=False)


def varied_scene(recordings: Sequence[Recording], rng: Generator, rate: int, length: int) -> Scene:
    """One recording or two at once, each at another speed and from another place, going round at its end."""
    scene = Scene(np.zeros(length, np.float32), [])
    for _ in range(1 + (rng.random() < 0.2)):
        recording = recordings[int(rng.integers(len(recordings)))]
        speed, seconds = 1.18 ** rng.triangular(-1.1, 0, 1.1), len(recording.samples) / rate
        start = rng.uniform(0, seconds) if rng.random() < 0.3 or seconds * rate > 2 * length else 0.0
        samples = augment.colour(augment.replay(recording.samples, start * rate, speed, length), rng, rate, 3)
        scene.samples += _at_level(samples, rng.uniform(12, 20))
        for turn in range(int((start + length / rate * speed) / seconds) + 1):
            shift = turn * seconds - start
            scene.events += [
                Event(event.label, (event.onset + shift) / speed, (min(event.offset, seconds) + shift) / speed)
                for event in recording.events
            ]
    scene.samples = _as_recorded(scene.samples, rng)
    return scene
