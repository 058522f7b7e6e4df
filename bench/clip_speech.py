"""How many clips the check for speech keeps, of those with no speech and of those with some.

Clips are cut as the recorder cuts them, around the events in `home` and in real recordings of alert sounds.
Those without speech are then tried again with read speech mixed in, at three levels relative to their RMS.
Release 0.1.0's check gets the same clips, since two draws of them differ by more than two checks do.
"""

import csv
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, product
from pathlib import Path

import numpy as np

import rtsed
from rtsed.audio.samples import Block
from rtsed.records.clips.settings import Clips
from rtsed.records.clips.speech import CONTEXT_SECONDS, SPEECH_SCORE, SpeechCheck
from rtsed.records.clips.stage import LONGEST_SECONDS, POST_ROLL_SECONDS
from rtsed.scoring.recordings import score_blocks
from sets import ALERTS, RATE, Recording, parser, print_table, scoring_sets

Clip = tuple[np.ndarray, float, float]  # Samples with context, and where in them the clip starts and ends.
PRE_ROLL_SECONDS = Clips(folder="clips").pre_roll_seconds
RELEASED_SCORE = 0.3  # Release 0.1.0 withheld a clip if its model reached this in it, or in its context.
# Sources that were recorded or edited to hold one sound. Nobody has checked each file for voices.
SPEECHLESS = ("clips/validate/esc50/", "field/animals/", "field/dcase2016/", "field/tsai/glass")


def real_recordings(data: Path, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Each has faint room noise around it, as a listener would hear it."""
    with (data / "field.csv").open() as listing:
        paths = {row["path"] for row in csv.DictReader(listing) if row["label"] != "none"}
    paths |= {str(path.relative_to(data)) for path in data.glob("clips/validate/esc50/*/*")}
    for path in sorted(path for path in paths if path.startswith(SPEECHLESS)):
        samples = np.pad(Recording(data / path, []).samples(), (3 * RATE, 2 * RATE))
        yield samples + rng.normal(0, 3e-4, len(samples)).astype(np.float32)


def cut(samples: np.ndarray, model: rtsed.Model) -> Iterator[tuple[Clip, float, float]]:
    for event in rtsed.detect(samples, RATE, model=model, labels=ALERTS):
        start = max(event.onset - PRE_ROLL_SECONDS, 0)
        end = min(event.offset + POST_ROLL_SECONDS, event.onset + LONGEST_SECONDS, len(samples) / RATE)
        first = max(start - CONTEXT_SECONDS, 0)
        around = samples[round(first * RATE) : round((end + CONTEXT_SECONDS) * RATE)]
        yield (around, start - first, end - first), start, end


def with_speech(clip: Clip, words: np.ndarray, decibels: float, rng: np.random.Generator) -> Clip:
    samples, start, end = clip
    first, last = round(start * RATE), round(end * RATE)
    words = words[: last - first]
    at, mixed = rng.integers(first, last - len(words) + 1), samples.copy()
    mixed[at : at + len(words)] += words * (samples[first:last].std() / words.std() * 10 ** (decibels / 20))
    return mixed / max(np.abs(mixed).max(), 1), start, end


def clips(data: Path, model: rtsed.Model) -> Iterator[tuple[str, Clip]]:
    rng = np.random.default_rng(0)
    talk = [Recording(path, []).samples() for path in sorted(data.glob("clips/validate/librispeech/speech/*"))]
    speechless = []
    for scene in scoring_sets(data, None)["home"].recordings:
        for clip, start, end in cut(scene.samples(), model):
            spoken = [min(end, e.offset) - max(start, e.onset) for e in scene.events if e.label == "speech"]
            if max(spoken, default=0) >= 0.3:
                yield "Speech in `home`", clip
            elif max(spoken, default=0) <= 0:
                speechless.append(clip)
                yield "No speech, `home`", clip
    for samples in real_recordings(data, rng):
        for clip, _, _ in cut(samples, model):
            speechless.append(clip)
            yield "No speech, real recordings", clip
    for clip, decibels in product(speechless, (0, -10, -20)):
        words = talk[rng.integers(len(talk))][RATE // 2 :][: rng.choice([1, 3]) * RATE]
        yield f"Speech at {decibels} dB", with_speech(clip, words, decibels, rng)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--released", type=Path, required=True, help="release 0.1.0's checkpoint")
    arguments = options.parse_args()
    model, released = rtsed.load_model(arguments.model), rtsed.load_model(arguments.released)
    check, kept = SpeechCheck(), defaultdict(list)
    thresholds = [round(SPEECH_SCORE + change, 2) for change in (-0.02, -0.01, 0, 0.01, 0.02)]
    # Around both models' events, so that the clips favour neither.
    for kind, (samples, start, end) in chain(clips(arguments.data, model), clips(arguments.data, released)):
        before = score_blocks([Block(samples, RATE)], released).scores[:, released.labels.index("speech")].max()
        row = [before < RELEASED_SCORE, *np.less(check.score(samples, RATE, start, end), thresholds)]
        kept[kind].append(row)
        kept["All without speech" if kind.startswith("No") else "All with speech"].append(row)
    header = [f"Kept at {threshold}{' (in use)' * (threshold == SPEECH_SCORE)}" for threshold in thresholds]
    print_table(
        ["Clips", "Number", "Kept by 0.1.0", *header],
        (
            [kind, len(rows), *(f"{share:.1%}" for share in np.mean(rows, axis=0))]
            for kind, rows in sorted(kept.items())
        ),
    )


if __name__ == "__main__":
    main()
