"""FFmpeg's frames to blocks of samples, for files and streams alike."""

import math
import warnings
from collections.abc import Iterable, Iterator
from time import monotonic

import av
import numpy as np
from av.container import InputContainer

from rtsed.errors import RtsedError
from rtsed.samples import Block

# Options are given before the format is known, so some are always for another one.
warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning, module="rtsed")

_PLAIN_FORMATS = ("s16", "s32", "flt")


class Decoder:
    """The first sound track of a container. Damaged packets are counted and skipped."""

    def __init__(self, container: InputContainer, name: str, patience_seconds: float = math.inf) -> None:
        if not container.streams.audio:
            raise RtsedError(f"{name} has no sound track")
        self._container, self._patience = container, patience_seconds
        self.stream = container.streams.audio[0]
        if self.stream.codec_context is None:
            raise RtsedError(f"{name} uses an audio codec that FFmpeg cannot decode")
        self.damaged_packets = 0
        self.failure: av.FFmpegError | None = None

    def blocks(self, samples_per_block: int) -> Iterator[Block]:
        """Blocks of at least this size, all at the rate of the first. Reading ends at the first `failure`."""
        sample_rate, kind = 0, None
        for frame in _gathered(self._frames(), samples_per_block):
            sample_rate = sample_rate or frame.sample_rate
            # Setting up a converter costs more than detecting a short clip.
            if frame.sample_rate == sample_rate and frame.format.name in _PLAIN_FORMATS:
                yield Block(frame.to_ndarray().reshape(frame.samples, -1), sample_rate)
                continue
            if frame.sample_rate == sample_rate and frame.format.name == "fltp" and frame.layout.nb_channels < 8:
                yield Block(frame.to_ndarray().T, sample_rate)
                continue
            if kind != (kind := (frame.format.name, frame.layout.name, frame.sample_rate)):
                # Packed, because PyAV reads past the end of its table of planes with eight channels or more.
                converter = av.AudioResampler("flt", rate=sample_rate)
            for packed in converter.resample(frame):
                yield Block(packed.to_ndarray().reshape(packed.samples, -1), sample_rate)

    def _frames(self) -> Iterator[av.AudioFrame]:
        after_damage, next_time, heard_at = False, None, monotonic()
        try:
            for packet in self._container.demux(*([self.stream] if self._patience == math.inf else [])):
                if packet.stream_index != self.stream.index:
                    # A camera's pictures may go on after its sound has stopped.
                    if monotonic() - heard_at > self._patience:
                        return
                    continue
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    self.damaged_packets += 1
                    after_damage = True
                    continue
                for frame in frames:
                    assert isinstance(frame, av.AudioFrame)
                    time = frame.time
                    if time is not None:
                        if next_time is not None and (after_damage or time - next_time > 0.1):
                            yield from _silence_like(frame, time - next_time)
                        after_damage, next_time = False, time + frame.samples / frame.sample_rate
                    yield frame
                    heard_at = monotonic()
        except av.FFmpegError as error:
            self.failure = error


def _silence_like(frame: av.AudioFrame, seconds: float) -> Iterator[av.AudioFrame]:
    """Stands in for missing packets, so that later times stay true. A longer jump is a reset clock, not a hole."""
    missing = round(seconds * frame.sample_rate) if seconds <= 60 else 0
    while missing > 0:
        samples = np.zeros((1, min(missing, frame.sample_rate) * frame.layout.nb_channels), np.float32)
        silence = av.AudioFrame.from_ndarray(samples, "flt", frame.layout.name)
        silence.sample_rate = frame.sample_rate
        missing -= silence.samples
        yield silence


def _gathered(frames: Iterable[av.AudioFrame], samples: int) -> Iterator[av.AudioFrame]:
    """Joins frames inside FFmpeg, since converting each small one in Python costs more than decoding it."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        try:
            queue.write(frame)
        except ValueError:  # The rate, layout or sample type changed.
            if rest := queue.read():
                yield rest
            queue = av.AudioFifo()
            queue.write(frame)
        if queue.samples >= samples and (joined := queue.read()):
            yield joined
    if rest := queue.read():
        yield rest
