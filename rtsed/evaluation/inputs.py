"""References, and the recordings or scores that go with them."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from rtsed.annotations import Annotations, match_names, parse_number, read_annotations, read_rows
from rtsed.checkpoint import Model
from rtsed.errors import RtsedError
from rtsed.events import Event
from rtsed.progress import Progress
from rtsed.recordings import Scored, score_blocks
from rtsed.segmentation.stream import Layout
from rtsed.sources.file import AudioFile
from rtsed.sources.folders import files_under, find_recordings
from rtsed.text import warn


def read_reference(path: Path, renames: dict[str, str]) -> Annotations:
    annotations = read_annotations(path)
    if unknown := set(renames) - labels_in(annotations):
        raise RtsedError(f"--map {min(unknown)}: the reference has {', '.join(sorted(labels_in(annotations)))}")
    return renamed(annotations, renames)


def renamed(annotations: Annotations, renames: dict[str, str]) -> Annotations:
    return {
        name: [replace(event, label=renames[event.label]) if event.label in renames else event for event in events]
        for name, events in annotations.items()
    }


def labels_in(annotations: Annotations) -> set[str]:
    return {event.label for events in annotations.values() for event in events}


def choose_labels(
    reference: Annotations, known: Collection[str], chosen: list[str] | None
) -> tuple[list[str], list[str]]:
    """The labels to score, and those that the system lacks. A reference says nothing of labels it never uses."""
    used = labels_in(reference)
    if unknown := set(chosen or ()) - used - set(known):
        raise RtsedError(f"unknown label {min(unknown)!r}: there are {', '.join(sorted(used | set(known)))}")
    labels = sorted(set(chosen or used or known))
    if lacking := [label for label in labels if label not in known]:
        warn(
            f"the model lacks {', '.join(lacking)}, so those events count as missed: "
            f"use --map {lacking[0]}=LABEL or --labels. It has {', '.join(known)}"
        )
    return labels, lacking


def pair_files(reference: Annotations, files: list[str], place: Path) -> dict[str, str]:
    """The file for each recording of the reference. One of each belong together, whatever their names."""
    pairs = {next(iter(reference)): files[0]} if len(reference) == len(files) == 1 else match_names(reference, files)
    if not pairs:
        raise RtsedError(
            f"nothing in {place} has the name of a recording in the reference, such as {next(iter(reference))}"
        )
    if missing := [name for name in reference if name not in pairs]:
        warn(f"left out {len(missing)} recordings of the reference that are not in {place}, such as {missing[0]}")
    if len(files) > len(pairs):
        warn(f"left out {len(files) - len(pairs)} files of {place} that are not in the reference")
    return pairs


def score_audio(reference: Annotations, audio: Path, model: Model) -> Iterator[tuple[list[Event], Scored]]:
    pairs = pair_files(reference, find_recordings([audio]), audio)
    with Progress("Scoring", len(pairs)) as progress:
        for index, (name, path) in enumerate(pairs.items()):
            scored = score_blocks(AudioFile(path), model)
            if scored.problem:
                warn(str(scored.problem))
            yield reference[name], scored
            progress.show(index + 1)


def read_scores(reference: Annotations, folder: Path) -> tuple[Layout, list[tuple[list[Event], Scored]]]:
    """Tables with the columns onset, offset and one for each label, as sed_scores_eval writes them."""
    if not folder.exists():
        raise RtsedError(f"cannot read {folder}: No such file or directory")
    files = list(files_under(folder, frozenset({".tsv", ".csv", ".txt"}))) if folder.is_dir() else [str(folder)]
    layout, recordings = None, []
    for name, path in pair_files(reference, files, folder).items():
        labels, table = _read_score_table(Path(path))
        step = float(table[-1, 0] - table[0, 0]) / (len(table) - 1) if len(table) > 1 else float(table[0, 1])
        layout = layout or Layout(labels, round(step, 9))
        if set(labels) != set(layout.labels):
            raise RtsedError(f"{path} has other labels than the score files before it")
        if not step >= 0.001 or np.abs(table[:, 0] - np.arange(len(table)) * layout.step_seconds).max() > step / 2:
            raise RtsedError(
                f"{path}: frames must start at 0 and be evenly spaced, 1 ms or more apart, alike in every file"
            )
        scores = table[:, [2 + labels.index(label) for label in layout.labels]].astype(np.float32)
        recordings.append((reference[name], Scored(scores, float(table[-1, 1]))))
    assert layout
    return layout, recordings


def _read_score_table(path: Path) -> tuple[tuple[str, ...], np.ndarray]:
    rows = read_rows(path)
    _, header = next(rows, (1, []))
    if [cell.lower() for cell in header[:2]] != ["onset", "offset"] or not 2 < len(header) == len(set(header)):
        raise RtsedError(f"{path} line 1: expected the columns onset, offset and one for each label")
    table = []
    for line, cells in rows:
        try:
            table.append([parse_number(cell) for cell in cells])
            if len(cells) != len(header):
                raise ValueError(f"{len(cells)} columns, where the header has {len(header)}")
            if not 0 <= min(table[-1][2:]) <= max(table[-1][2:]) <= 1:
                raise ValueError("scores must lie between 0 and 1")
        except ValueError as error:
            raise RtsedError(f"{path} line {line}: {error}") from None
    if not table:
        raise RtsedError(f"{path} has no frames")
    return tuple(header[2:]), np.array(table)
