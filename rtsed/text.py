"""Users' text, made safe for the place that it is written to."""

import hashlib
import re
import sys
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """On one line, with nothing that a terminal would act on."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def spreadsheet_cell(text: str) -> str:
    """With an apostrophe before anything that a spreadsheet would run as a formula."""
    return "'" + text if re.match(r"'*[-+=@\t\r]", text) else text


def from_spreadsheet_cell(cell: str) -> str:
    return cell[1:] if re.match(r"'+[-+=@\t\r]", cell) else cell


def digest(text: str, length: int = 8) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:length]


def slug(text: str) -> str:
    """One level of a topic, or part of a file name. Different texts stay different."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", text)[:48]
    return safe if safe and safe == text else f"{safe}-{digest(text, 6)}"


def warn(message: str) -> None:
    print(f"rtsed: {printable(message)}", file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]).rstrip() for first, *others in lines
    )
