"""Recordings on disk."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
import soxr

from rtsed.errors import RtsedError, TruncatedAudio
from rtsed.samples import Block, MonoMixer
from rtsed.sources.decoding import Decoder

# No protocol is allowed, so a playlist or a reference inside a file can open neither the network nor another file.
SEALED = {"protocol_whitelist": "none"}
_BLOCK_SAMPLES = 1 << 16


class AudioFile:
    """Iterate for its blocks. A cut or damaged file raises `TruncatedAudio` after the last good one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        self.seconds_expected: float | None = None
        self.seconds_read = 0.0

    def __iter__(self) -> Iterator[Block]:
        try:
            with open(self.name, "rb") as file:
                head = file.peek(4096)
                if not head:
                    raise RtsedError(f"{self.name} is empty")
                refuse_rifx(head, self.name)
                yield from self._decode(file, head)
        except av.FFmpegError:
            raise RtsedError(f"{self.name} is not audio or video that FFmpeg can read, or is damaged") from None
        except OSError as error:
            raise RtsedError(f"cannot read {self.name}: {error.strerror}") from None

    def _decode(self, file: BinaryIO, head: bytes) -> Iterator[Block]:
        size = os.fstat(file.fileno()).st_size
        length = _wav_length(file, size) if head[:4] == b"RIFF" and file.seekable() else "unknown"
        options = SEALED | ({"ignore_length": "1"} if length == "stale" else {})
        if head[:4] in (b"RIFF", b"RF64"):
            options["max_probe_packets"] = "1"  # Looking for other codecs in PCM takes longer than a short clip does.
        with av.open(_Nameless(file), "r", container_options=options) as container:
            decoder = Decoder(container, self.name)
            stream = decoder.stream
            if stream.duration and stream.time_base:
                self.seconds_expected = float(stream.duration * stream.time_base)
            elif container.duration and len(container.streams) == 1:
                self.seconds_expected = container.duration / av.time_base
            for block in decoder.blocks(_BLOCK_SAMPLES):
                self.seconds_read += len(block.samples) / block.sample_rate
                yield block
            if self.seconds_read == 0:
                raise RtsedError(f"{self.name} holds no audio")
            stated = _states_length(container.format.name, head)
            short = stated and self.seconds_read < (self.seconds_expected or 0) - 0.5
            cut = length == "cut" or (head[:4] == b"OggS" and file.seekable() and _ogg_is_cut(file, size))
            if short or cut or decoder.failure:
                raise TruncatedAudio(f"{self.name} is truncated: events are from its first {self.seconds_read:.1f} s")
            if decoder.damaged_packets:
                raise TruncatedAudio(f"{self.name} is truncated or damaged: events are from what could be decoded")


class _Nameless:
    """Hides the file's name from FFmpeg, which would read a format or a protocol into it."""

    def __init__(self, file: BinaryIO) -> None:
        self.read, self.seekable, self.tell, self._file = file.read, file.seekable, file.tell, file

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError:
            return -1


def refuse_rifx(head: bytes, name: str) -> None:
    if head[:4] == b"RIFX":
        raise RtsedError(f"{name} is big-endian WAV (RIFX), which FFmpeg decodes to noise: convert it with sox -L")


def _states_length(format_name: str, head: bytes) -> bool:
    """Other formats' durations are guesses from the bit rate, which prove nothing."""
    if format_name == "mp3":
        return b"Xing" in head or b"Info" in head
    return format_name.split(",")[0] in ("flac", "mov", "matroska", "aiff", "caf") or head[:4] == b"RF64"


def _wav_length(file: BinaryIO, size: int) -> str:
    """Whether the data chunk's length is 'right', 'stale' (audio goes on past it) or 'cut' (the file ends early)."""
    verdict, position = "right", 12
    for _ in range(1000):
        file.seek(position)
        if len(header := file.read(8)) < 8:
            break
        name, length = struct.unpack("<4sI", header)
        position += 8 + length + length % 2
        if name != b"data":
            continue
        if position > size + 1:
            # Recorders that write to a pipe put in a huge number, since they cannot come back.
            verdict = "stale" if length >= 0x7FFF0000 else "cut"
        elif size - position > 8:
            file.seek(position)
            name, length = struct.unpack("<4sI", file.read(8))
            is_chunk = name.strip().replace(b"_", b"").isalnum() and position + length <= size
            verdict = "right" if is_chunk or name[:3] in (b"ID3", b"TAG") else "stale"
        break
    file.seek(0)
    return verdict


def _ogg_is_cut(file: BinaryIO, size: int) -> bool:
    """Ogg states no length, but a whole file ends with a whole page."""
    file.seek(max(0, size - 65307))
    tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def read_mono(path: Path, sample_rate: int, most_seconds: float = np.inf) -> np.ndarray:
    """A recording in memory, as the detector would hear it. Reading stops a little past `most_seconds`."""
    mixer, file, resampler, pieces = MonoMixer(), AudioFile(path), None, []
    for block in file:
        resampler = resampler or soxr.ResampleStream(block.sample_rate, sample_rate, 1)
        pieces.append(resampler.resample_chunk(mixer.push(block.samples)))
        if file.seconds_read > most_seconds + 1:
            break
    assert resampler
    return np.concatenate([*pieces, resampler.resample_chunk(np.zeros(0, np.float32), last=True)])
