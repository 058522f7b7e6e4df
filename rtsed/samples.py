"""Blocks of any sample type and channel count to mono float32."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from rtsed.errors import RtsedError

MOST_CHANNELS = 64
_LOUDEST = 1e5  # Far past full scale, and far under what would overflow the mel stage.
_PROBE_EVERY = 7  # Samples between looks at the channels. Odd, so that common tones do not hide between looks.
_REVISE_EVERY = 8 * _PROBE_EVERY
_MEMORY = 0.9999  # A revision keeps this much: about 12 s at 48 kHz.
_ENERGY, _AGREEMENT, _SIGN, _WEIGHT = range(4)


@dataclass(frozen=True, slots=True)
class Block:
    samples: np.ndarray  # (samples,) or (samples, channels)
    sample_rate: float
    captured_at: float | None = None  # On the monotonic clock, where a device tells it.
    overflowed: bool = False  # The device says that it lost audio before this block.


class MonoMixer:
    """Averages the channels, but turns over those in opposite phase, and does not count dead ones."""

    def __init__(self) -> None:
        self._channels = np.zeros((4, 0))
        self._position = 0

    def push(self, block: ArrayLike) -> np.ndarray:
        samples = _as_float(np.asarray(block))
        if samples.ndim == 1 or samples.size == 0 or samples.shape[1:] == (1,):
            return _finite(samples.ravel())
        if samples.ndim != 2 or samples.shape[1] > MOST_CHANNELS:
            raise RtsedError(
                f"audio has shape {samples.shape}: give (samples,) or (samples, channels), "
                f"with at most {MOST_CHANNELS} channels"
            )
        if samples.shape[1] != self._channels.shape[1]:
            self._channels = np.zeros((4, samples.shape[1]))
            self._channels[_SIGN], self._channels[_WEIGHT] = 1, 1 / samples.shape[1]
        mono = _mix(_finite(samples.ravel()).reshape(samples.shape), self._channels, self._position)
        self._position += len(mono)
        return mono


def _as_float(samples: np.ndarray) -> np.ndarray:
    kind, bits = samples.dtype.kind, 8 * samples.dtype.itemsize
    if kind == "f":
        return samples.astype(np.float32, copy=False)
    if kind not in "iu" or bits > 32:
        raise RtsedError(
            f"samples of type {samples.dtype} have no known full scale: give floats, or 8 to 32 bit integers"
        )
    scaled = np.multiply(samples, 2.0 ** (1 - bits), dtype=np.float32)
    return scaled - 1 if kind == "u" else scaled


@njit(cache=True, nogil=True)
def _finite(samples: np.ndarray) -> np.ndarray:
    clean = np.empty(len(samples), np.float32)
    for i in range(len(samples)):
        clean[i] = samples[i] if abs(samples[i]) <= np.float32(_LOUDEST) else np.float32(0)
    return clean


@njit(cache=True, nogil=True)
def _mix(samples: np.ndarray, channels: np.ndarray, position: int) -> np.ndarray:
    """Weights change at fixed sample counts, so the result does not depend on the blocks."""
    energy, agreement, sign, weight = channels[_ENERGY], channels[_AGREEMENT], channels[_SIGN], channels[_WEIGHT]
    mono = np.empty(len(samples), np.float32)
    phase = position % _REVISE_EVERY
    for i in range(len(samples)):
        if phase % _PROBE_EVERY == 0:
            lead = 0
            for c in range(len(energy)):
                energy[c] += samples[i, c] * samples[i, c]
                if energy[c] > energy[lead]:
                    lead = c
            for c in range(len(energy)):
                agreement[c] += samples[i, c] * samples[i, lead] * sign[lead]
            if phase == 0 and energy[lead] > 0:
                _revise(energy, agreement, sign, weight, energy[lead])
        total = 0.0
        for c in range(len(weight)):
            total += weight[c] * samples[i, c]
        mono[i] = total
        phase = phase + 1 if phase + 1 < _REVISE_EVERY else 0
    return mono


@njit(cache=True, nogil=True)
def _revise(energy: np.ndarray, agreement: np.ndarray, sign: np.ndarray, weight: np.ndarray, loudest: float) -> None:
    live = 0
    for c in range(len(energy)):
        live += energy[c] >= 1e-4 * loudest
        if sign[c] * agreement[c] < -0.3 * np.sqrt(energy[c] * loudest):
            sign[c] = -sign[c]
        energy[c] *= _MEMORY
        agreement[c] *= _MEMORY
    for c in range(len(energy)):
        weight[c] = sign[c] / live
