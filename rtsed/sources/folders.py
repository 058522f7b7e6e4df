"""Finding recordings under folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from rtsed.errors import RtsedError

_SUFFIXES = (
    ".3gp .aac .ac3 .aif .aifc .aiff .amr .ape .au .avi .bwf .caf .flac .flv .m4a .m4b .m4v .mka .mkv .mov .mp2 .mp3 "
    ".mp4 .mpeg .mpg .mts .oga .ogg .ogv .opus .rf64 .spx .ts .w64 .wav .wave .webm .wma .wmv .wv"
)
AUDIO_SUFFIXES = frozenset(_SUFFIXES.split())


def files_under(folder: str | Path, suffixes: frozenset[str] | None = AUDIO_SUFFIXES) -> Iterator[str]:
    """In name order, without hidden files such as the `._clip.wav` that macOS leaves."""

    def unreadable(error: OSError) -> None:
        raise RtsedError(f"cannot read {error.filename}: {error.strerror}")

    seen = {os.path.realpath(folder)}
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        real = {os.path.realpath(os.path.join(parent, name)): name for name in folders if not name.startswith(".")}
        folders[:] = sorted(name for path, name in real.items() if path not in seen)
        seen.update(real)
        for name in sorted(names):
            if not name.startswith(".") and (suffixes is None or os.path.splitext(name)[1].lower() in suffixes):
                yield os.path.join(parent, name)


def find_recordings(paths: Iterable[str | Path]) -> list[str]:
    """Files as given, whatever their names, and the recordings under each folder."""
    found = []
    for path in paths:
        inside = list(files_under(path)) if os.path.isdir(path) else [os.fspath(path)]
        if not inside:
            raise RtsedError(f"{path} holds no audio or video files")
        found += inside
    return found
