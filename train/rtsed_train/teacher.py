"""YAMNet, as a teacher in training and as the peer in benchmarks. Users never need it."""

from pathlib import Path

import numpy as np

from rtsed.errors import RtsedError, require_extra
from rtsed.storage import read_text

WINDOW_SAMPLES = 15_600
EMBEDDING_WIDTH = 1024
_EMBEDDING_SCALE = 0.02232835


class Yamnet:
    """Runs the TFLite build at 16 kHz. Embeddings need a copy that exposes the pooled layer as an output."""

    def __init__(self, path: Path) -> None:
        require_extra("teacher", "YAMNet")
        from ai_edge_litert.interpreter import Interpreter

        try:
            self._interpreter = Interpreter(str(path), num_threads=1)
        except ValueError:
            raise RtsedError(f"{path} is not YAMNet's TFLite file") from None
        self._path = path
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        outputs = self._interpreter.get_output_details()
        self._scores = next(output["index"] for output in outputs if output["dtype"] == np.float32)
        self._embedding = next((output["index"] for output in outputs if output["shape"][-1] == EMBEDDING_WIDTH), None)

    def labels(self) -> list[str]:
        return read_text(self._path.with_name("yamnet_label_list.txt")).splitlines()

    def scores(self, window: np.ndarray) -> np.ndarray:
        self._interpreter.set_tensor(self._input, window)
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self._scores).ravel()

    def embedding(self, window: np.ndarray) -> np.ndarray:
        if self._embedding is None:
            raise RtsedError(f"{self._path} does not expose YAMNet's embedding as an output")
        self.scores(window)
        return (self._interpreter.get_tensor(self._embedding).ravel().astype(np.float32) + 128) * _EMBEDDING_SCALE


def windows(samples: np.ndarray, hop: int) -> np.ndarray:
    """Window k ends at sample (k + 1) * hop, as it would in a live stream."""
    padded = np.pad(samples.astype(np.float32), (WINDOW_SAMPLES, -len(samples) % hop))
    return np.lib.stride_tricks.sliding_window_view(padded, WINDOW_SAMPLES)[hop::hop]
