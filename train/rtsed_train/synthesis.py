"""Sounds that we have few or no recordings of, made from their physics. Each maker takes a generator and a rate."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import signal


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _times(seconds: float, rate: int) -> np.ndarray:
    return np.arange(int(seconds * rate)) / rate


def _harmonics(hertz: np.ndarray, levels: np.ndarray, rate: int) -> np.ndarray:
    phase = (np.cumsum(hertz) / rate % 1 * 2 * np.pi).astype(np.float32)
    wave = np.zeros(len(hertz), np.float32)
    for number, level in enumerate(levels[: int(0.49 * rate / hertz.min())], 1):
        wave += np.float32(level) * np.sin(number * phase) * (number * hertz < 0.49 * rate)
    return wave


def _timbre(rng: Generator, count: int, slope: float) -> np.ndarray:
    numbers = np.arange(1, count + 1)
    evens = np.where(numbers % 2, 1, rng.choice([1, 1, 0.3, 0.05]))
    return numbers**-slope * evens * np.exp(rng.normal(0, 0.5, count))


def _drift(rng: Generator, times: np.ndarray, depth: float) -> np.ndarray:
    knots = np.arange(0, times[-1] + 1, log_uniform(rng, 0.1, 1))
    return 1 + depth * np.interp(times, knots, rng.normal(size=len(knots)))


def _pulses(
    rng: Generator, times: np.ndarray, on: float, off: float, count: int, pause: float, rate: int
) -> np.ndarray:
    within = times % (count * (on + off) - off + pause)
    gate = (within < count * (on + off) - off) & (within % (on + off) < on)
    keep = np.exp(-1 / (rate * log_uniform(rng, 0.001, 0.012)))
    return signal.lfilter([1 - keep], [1, -keep], gate)


def _sweep(rng: Generator, times: np.ndarray, period: float) -> np.ndarray:
    """Rises and falls between 0 and 1, from straight to rounded as by a charging capacitor."""
    ramp = (signal.sawtooth(2 * np.pi * (times / period + rng.random()), rng.uniform(0.15, 0.95)) + 1) / 2
    return ramp ** rng.uniform(0.5, 1.2)


def smoke_alarm(rng: Generator, rate: int) -> np.ndarray:
    """A piezo horn near 3 kHz, in the three-pulse, four-pulse, fast or unbroken pattern, steady or swept."""
    times = _times(rng.uniform(7, 11), rate)
    pitch = rng.uniform(2700, 3700) if rng.random() < 0.85 else rng.uniform(1900, 4300)
    hertz = pitch * _drift(rng, times, 0.002)
    if rng.random() < 0.3:
        hertz *= 1 - rng.uniform(0.05, 0.35) * _sweep(rng, times, log_uniform(rng, 0.07, 1))
    fast = log_uniform(rng, 0.07, 0.7)
    pace = rng.uniform(0.85, 1.15)
    patterns = [
        (0.5, 0.5, 3, 1.5),
        (0.1, 0.1, 4, rng.uniform(0.5, 5)),
        (fast, 0, 1, fast * rng.uniform(0.2, 1)),
        (20, 0, 1, 1),
    ]
    on, off, count, pause = patterns[rng.choice(4, p=[0.35, 0.2, 0.33, 0.12])]
    gate = _pulses(rng, times, on * pace, off * pace, int(count), pause * pace, rate)
    wave = _harmonics(hertz * (1 - rng.uniform(0, 0.03) * (1 - gate)), _timbre(rng, 4, rng.uniform(1.5, 6)), rate)
    return (wave + log_uniform(rng, 0.001, 0.05) * rng.normal(size=len(times))) * gate * _drift(rng, times, 0.12)


def beeper(rng: Generator, rate: int) -> np.ndarray:
    """An alarm clock: groups of beeps, a buzzer, or two bells and a hammer."""
    times = _times(rng.uniform(4, 7), rate)
    kind = rng.random()
    if kind < 0.2:
        strikes = np.zeros(len(times))
        places = np.cumsum(rng.normal(1, 0.05, 400) * rate / rng.uniform(12, 35)).astype(int)
        places = places[places < len(times)]
        strikes[places] = rng.uniform(0.5, 1, len(places))
        ring = _struck(rng, _times(0.8, rate), rng.uniform(1200, 0.45 * min(rate, 16_000), 12), rng.uniform(0.05, 0.3))
        ring[:80] += rng.normal(0, rng.uniform(0.5, 3), 80)
        return signal.oaconvolve(strikes, ring)[: len(times)]
    if kind < 0.4:
        pitch, levels = log_uniform(rng, 350, 1100), _timbre(rng, 16, rng.uniform(-0.3, 0.8))
        gate = _pulses(rng, times, rng.uniform(0.2, 0.6), 0, 1, rng.uniform(0.12, 0.5), rate)
    else:
        pitch, levels = (
            rng.choice([1024, 2048, 2048, 2700, 4096]) * rng.uniform(0.85, 1.15),
            _timbre(rng, 7, rng.uniform(0, 3)),
        )
        on = log_uniform(rng, 0.045, 0.25)
        gate = _pulses(
            rng, times, on, on * rng.uniform(0.5, 1.2), rng.choice([1, 2, 3, 4, 4, 4]), rng.uniform(0.08, 0.6), rate
        )
    return _harmonics(np.full(len(times), min(pitch, 0.45 * rate)), levels, rate) * gate


def siren(rng: Generator, rate: int) -> np.ndarray:
    """Wail, yelp or two-tone, with the echoes of a street."""
    times = _times(rng.uniform(5, 9), rate)
    kind = rng.random()
    if kind < 0.8:
        period = rng.uniform(2.5, 8) if kind < 0.5 else rng.uniform(0.17, 0.45)
        hertz = rng.uniform(450, 800) * (1 + rng.uniform(0.8, 1.5) * _sweep(rng, times, period))
    else:
        hertz = rng.uniform(400, 850) * np.where(times / rng.uniform(0.8, 1.8) % 1 < 0.5, 1, rng.uniform(1.2, 1.35))
    wave = _harmonics(hertz * _drift(rng, times, 0.004), _timbre(rng, 8, rng.uniform(0.8, 3)), rate)
    wave = signal.oaconvolve(wave * _drift(rng, times, 0.2), room(rng, rate))[: len(times)]
    return wave + log_uniform(rng, 0.01, 0.5) * wave.std() * _coloured(rng, len(times), rate, rng.uniform(1, 2))


def horn(rng: Generator, rate: int) -> np.ndarray:
    """One or two diaphragm horns a third apart, in one blast or a few."""
    on, off, count = log_uniform(rng, 0.15, 1.5), rng.uniform(0.07, 0.25), rng.choice([1, 1, 2, 3])
    times = _times(count * (on + off) + 0.2, rate)
    gate = _pulses(rng, times, on, off, count, 5, rate)
    pitch, resonance = rng.uniform(310, 480), rng.uniform(1800, 3600)
    wave = np.zeros(len(times))
    for note in [pitch, pitch * rng.uniform(1.17, 1.28)][: rng.choice([1, 2, 2])]:
        peak = 1 + rng.uniform(1, 8) * np.exp(-(((note * np.arange(1, 23) - resonance) / 600) ** 2))
        levels = np.arange(1, 23) ** -rng.uniform(0.5, 1.3) * np.exp(rng.normal(0, 0.5, 22)) * peak
        wave += _harmonics(note * _drift(rng, times, 0.002) * (0.96 + 0.04 * gate), levels, rate)
    return signal.oaconvolve(wave * gate, room(rng, rate))[: len(times)]


def _struck(rng: Generator, times: np.ndarray, partials: np.ndarray, seconds: float) -> np.ndarray:
    return np.sum(
        [
            rng.uniform(0.2, 1) * np.sin(2 * np.pi * hertz * times) * np.exp(-times / seconds / rng.uniform(0.4, 1.4))
            for hertz in partials
        ],
        axis=0,
    )


def chime(rng: Generator, rate: int) -> np.ndarray:
    """A few struck notes, as of a doorbell, a glass or a spoon: tonal, but no alarm."""
    wave = np.zeros(3 * rate)
    pitch, seconds = log_uniform(rng, 350, 3500), log_uniform(rng, 0.03, 0.6)
    ratios = np.array([1, *rng.uniform(1.5, 6, rng.integers(0, 5))])
    for start in np.cumsum([0, *rng.uniform(0.1, 0.6, rng.integers(0, 3))]):
        partials = np.minimum(pitch * ratios * 2 ** (rng.integers(-5, 4) / 12), 0.48 * rate)
        wave[int(start * rate) :] += _struck(rng, _times(3, rate)[: len(wave) - int(start * rate)], partials, seconds)
    return wave


def shatter(rng: Generator, rate: int) -> np.ndarray:
    """Breaking glass: a bright crash, then shards that ring and bounce ever more rarely."""
    times, ring = _times(2.5, rate), _times(0.25, rate)
    crash = _coloured(rng, len(times), rate, rng.uniform(-1.5, 0.3)) * np.exp(-times / log_uniform(rng, 0.03, 0.2))
    thump = _coloured(rng, len(times), rate, 2) * np.exp(-times / 0.03) * rng.random() ** 2
    wave, settling = (crash + thump) * rng.uniform(0.4, 1.5), log_uniform(rng, 0.12, 0.5)
    for _ in range(rng.integers(8, 30)):
        partials = rng.uniform(1800, 0.48 * min(rate, 16_000), rng.integers(1, 4))
        shard = _struck(rng, ring, partials, log_uniform(rng, 0.006, 0.07))
        shard[: rate // 500] += rng.normal(0, 0.7, rate // 500)
        for start in np.minimum(rng.exponential(settling, rng.integers(1, 7)), 2.2):
            wave[int(start * rate) :][: len(ring)] += shard * rng.random() ** 2 * 1.5 * np.exp(-start / settling / 2)
    return signal.oaconvolve(wave, room(rng, rate))[: len(times)]


def melody(rng: Generator, rate: int) -> np.ndarray:
    """A few voices on a scale and a beat, often with drums: the held tones of music that resemble alarms."""
    length, beat = 10 * rate, log_uniform(rng, 0.11, 0.4)
    wave = np.zeros(length + 4 * rate)
    scale = np.add.outer(12 * np.arange(7), [[0, 2, 4, 5, 7, 9, 11], [0, 3, 5, 7, 10, 12, 15]][rng.integers(2)]).ravel()
    root = rng.uniform(45, 90)
    for _ in range(rng.integers(1, 5)):
        degree, levels = rng.integers(0, 36), _timbre(rng, 10, rng.uniform(0.7, 3)) * log_uniform(rng, 0.3, 1)
        attack, decay, vibrato = (
            log_uniform(rng, 0.002, 0.15),
            log_uniform(rng, 0.1, 5),
            rng.choice([0, 0, 0.004, 0.012]),
        )
        start, unit, legato = 0.0, beat * rng.choice([1, 1, 2, 3]), rng.uniform(0.6, 1.1)
        while start < 10:
            seconds = unit * rng.choice([1, 1, 1, 2, 2, 3])
            degree = np.clip(degree + rng.choice([-4, -2, -1, -1, 1, 1, 2, 4]), 0, 38)
            times = _times(min(seconds * legato, 3.9), rate)
            hertz = min(root * 2 ** (scale[degree] / 12), 0.4 * rate) * (1 + vibrato * np.sin(35 * times))
            shape = np.minimum(times / attack, 1) * np.exp(-times / decay) * np.minimum((times[-1] - times) / 0.02, 1)
            wave[int(start * rate) :][: len(times)] += _harmonics(hertz, levels, rate) * shape
            start += seconds
    for _ in range(rng.choice([0, 2, 3])):
        times = _times(0.4, rate)
        thump = np.sin(2 * np.pi * log_uniform(rng, 45, 250) * (times - 0.03 * np.exp(-times / 0.02)))
        hit = thump * rng.random() + _coloured(rng, len(times), rate, rng.uniform(-1, 1.5)) * rng.random() ** 2
        hit *= np.exp(-times / log_uniform(rng, 0.015, 0.12)) * log_uniform(rng, 0.7, 4)
        bar = rng.random(8) < 0.35
        for index in np.flatnonzero(np.resize(bar, int(10 / beat))):
            wave[int(index * beat * rate) :][: len(hit)] += hit
    return wave[:length]


def _coloured(rng: Generator, length: int, rate: int, slope: float) -> np.ndarray:
    """Noise whose power falls as frequency to the power of `slope`, with unit variance."""
    hertz = np.fft.rfftfreq(length, 1 / rate)
    spectrum = np.fft.rfft(rng.normal(size=length)) * np.maximum(hertz, 40) ** (-slope / 2)
    wave = np.fft.irfft(spectrum, length)
    return wave / wave.std()


def noise(rng: Generator, rate: int) -> np.ndarray:
    return _coloured(rng, 8 * rate, rate, rng.choice([0, 1, 2, rng.uniform(-0.5, 2.5)]))


def brown_noise(rng: Generator, rate: int) -> np.ndarray:
    return _coloured(rng, 12 * rate, rate, 2)


def hum(rng: Generator, rate: int) -> np.ndarray:
    """Mains hum, from pure to buzzing, over some hiss. It lasts whole cycles, so it loops."""
    hertz = np.full(4 * rate, rng.choice([50.0, 60.0, 100.0, 120.0]))
    wave = _harmonics(hertz, _timbre(rng, rng.choice([1, 3, 5, 8, 20, 60]), rng.uniform(0.3, 2.5)), rate)
    return wave + log_uniform(rng, 1e-4, 0.5) * _coloured(rng, len(wave), rate, rng.uniform(0, 2))


def room(rng: Generator, rate: int) -> np.ndarray:
    """A direct path, a few early reflections, and a tail whose highs die first."""
    seconds = log_uniform(rng, 0.15, 1.0)
    times = _times(seconds, rate)
    tail = rng.normal(size=len(times))
    lows = signal.lfilter([0.25], [1, -0.75], tail)
    response = (lows + (tail - lows) * np.exp(-times * rng.uniform(0, 6) / seconds)) * np.exp(-6.9 * times / seconds)
    response[rng.integers(rate // 500, rate // 16, 6)] += rng.normal(0, 4, 6)
    response[: rate // 500] = 0
    response *= 10 ** (rng.uniform(-14, 6) / 20) / np.linalg.norm(response)
    response[0] = 1
    return response


# Each maker, and the label of what it makes.
MAKERS: dict[str, tuple[Callable[[Generator, int], np.ndarray], str]] = {
    "smoke_alarm": (smoke_alarm, "alarm"),
    "beeper": (beeper, "alarm"),
    "siren": (siren, "siren"),
    "horn": (horn, "car_horn"),
    "shatter": (shatter, "glass_break"),
    "melody": (melody, "music"),
    "chime": (chime, "chime"),
    "noise": (noise, "noise"),
    "brown_noise": (brown_noise, "brown_noise"),
    "hum": (hum, "hum"),
    "room": (room, "impulse_response"),
}
