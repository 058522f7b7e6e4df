"""The command line. Commands are thin, and import what is heavy only when they run."""

import os
import signal
import sys

from rtsed.errors import RtsedError


def main() -> None:
    from rtsed.cli.app import app

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        app()
    except RtsedError as error:
        print(f"rtsed: {error}", file=sys.stderr)
        sys.exit(1)
