"""A folder with one result per recording, and a stamp for each that says what it was made from."""

import os
from collections.abc import Sequence
from pathlib import Path

from rtsed.archive.job import Job, Outcome
from rtsed.errors import RtsedError
from rtsed.sinks.formats import HEADERS, SUFFIXES, file_lines
from rtsed.storage import replacing
from rtsed.text import digest


class Results:
    def __init__(self, folder: Path, given: Sequence[str], job: Job, format: str) -> None:
        self._folder, self._format, self._settings = folder, format, job.fingerprint()
        self._root = os.path.commonpath([os.path.abspath(p if os.path.isdir(p) else os.path.dirname(p)) for p in given])
        self._began: dict[str, str] = {}
        try:
            (folder / ".rtsed").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise RtsedError(f"cannot write to {folder}: {error.strerror}") from None

    def earlier(self, source: str) -> Outcome | None:
        """What an earlier run found wrong, if its result still holds. None if the work is still to do."""
        path, stamp = self._paths(source)
        try:
            status = os.stat(source)
            identity = digest(repr((self._settings, self._format, source, status.st_size, status.st_mtime_ns)), 32)
        except OSError:
            identity = "missing"
        self._began[source] = identity
        if not os.path.exists(path):
            return None
        if not stamp.exists():
            raise RtsedError(f"{path} was not written by rtsed, and would be lost: move it, or choose another --out")
        made_from, _, problem = stamp.read_text(errors="replace").partition("\n")
        return Outcome(problem=problem or None) if made_from == identity else None

    def write(self, source: str, outcome: Outcome) -> None:
        path, stamp = self._paths(source)
        text = HEADERS.get(self._format, "") + "".join(file_lines(outcome.messages, source, self._format))
        if outcome.usable:
            # Emptied first, so that a kill between the two writes leaves no stamp on the wrong result.
            self._stamp(stamp, "")
            with replacing(path) as partial:
                partial.write_text(text, encoding="utf-8")
            self._stamp(stamp, f"{self._began[source]}\n{outcome.problem or ''}")

    def _stamp(self, stamp: Path, text: str) -> None:
        try:
            stamp.write_text(text, errors="backslashreplace")
        except OSError as error:
            raise RtsedError(f"cannot write to {self._folder}: {error.strerror}") from None

    def _paths(self, source: str) -> tuple[Path, Path]:
        name = os.path.relpath(source, self._root) + SUFFIXES[self._format]
        folder, file = os.path.split(name)
        if len(os.fsencode(file)) > 255:
            name = os.path.join(folder, f"{file[:50]}-{digest(file)}{SUFFIXES[self._format]}")
        return self._folder / name, self._folder / ".rtsed" / digest(name, 32)
