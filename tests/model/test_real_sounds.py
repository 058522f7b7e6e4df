"""A floor for each of the bundled model's labels on real recordings, and a ceiling on its false alerts."""

import csv
import functools

import numpy as np
import pytest

import rtsed
from rig.tools import RATE, ROOT
from rtsed.audio.file import read_mono
from rtsed.records.clips.speech import SPEECH_SCORE, SpeechCheck
from rtsed_train.labels import FACTS

SOUNDS = ROOT.parent / "shared/sounds"
ALERTS = {"alarm", "baby_cry", "car_horn", "cat", "cough", "dog_bark", "door_knock", "glass_break", "gun_shot", "siren"}
# No validation folder is named after these. The beeps are training clips, which still shows that it is not deaf.
ELSEWHERE = {
    "beep": "clips/train/effects/unlabelled/rse-beep*",
    "water_running": "clips/validate/esc50/pouring_water/*",
}
# The share of recordings that each label must start in. They lie about 15 points under what was measured.
FLOORS = {
    "air_conditioner": 0.4, "alarm": 0.7, "baby_cry": 0.75, "beep": 0.7, "bird": 0.75, "car_horn": 0.7, "cat": 0.85,
    "children_playing": 0.45, "clapping": 0.85, "cough": 0.85, "dog_bark": 0.75, "door_knock": 0.8, "doorbell": 0.85,
    "drilling": 0.2, "engine_idling": 0.7, "fireworks": 0.85, "footsteps": 0.75, "glass_break": 0.65,
    "gun_shot": 0.75, "jackhammer": 0.75, "laugh": 0.7, "music": 0.75, "phone_ring": 0.6, "rain": 0.85,
    "rooster": 0.75, "scream": 0.6, "siren": 0.7, "smoke_alarm": 0.7, "snore": 0.6, "speech": 0.85, "thunder": 0.85,
    "vacuum_cleaner": 0.75, "water_running": 0.75,
}  # fmt: skip

pytestmark = pytest.mark.skipif(not SOUNDS.is_dir(), reason="the validation audio is not beside the repository")


@functools.cache
def starts(path):
    return [event.label for event in rtsed.detect(path, model=bundled())]


bundled = functools.cache(rtsed.load_model)


def recordings_of(label):
    folders = (label, *FACTS[label].folders)
    patterns = [f"{place}/*/{folder}/*.opus" for place in ("field", "clips/validate") for folder in folders]
    return sorted(path for pattern in [*patterns, ELSEWHERE.get(label, "none")] for path in SOUNDS.glob(pattern))


def test_every_label_has_a_floor(model):
    assert set(FLOORS) == set(model.labels)


@pytest.mark.parametrize("label", FLOORS)
def test_a_label_is_heard_in_real_recordings(label):
    heard = [label in starts(path) for path in recordings_of(label)]
    assert sum(heard) / len(heard) >= FLOORS[label]


def test_real_recordings_of_other_things_raise_few_alerts():
    with (SOUNDS / "field.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["unsure"] != "*"]
    wrong = [ALERTS - {row["label"], *row["unsure"].split()} for row in rows]
    alerts = sum(
        label in labels for row, labels in zip(rows, wrong, strict=True) for label in starts(SOUNDS / row["path"])
    )
    assert alerts / 1.88 <= 40  # They last 1.88 hours.


def test_the_check_for_speech_keeps_real_alerts_and_not_words_under_them():
    check, talk = SpeechCheck(), sorted(SOUNDS.glob("clips/validate/librispeech/speech/*"))
    paths = sorted(path for label in ALERTS for path in recordings_of(label) if "esc50" in path.parts)
    kept, leaked = [], []
    for index, path in enumerate(paths):
        alert, words = read_mono(path, RATE), read_mono(talk[index % len(talk)], RATE)[: 3 * RATE]
        mixed = alert + np.pad(words, (0, len(alert) - len(words))) * (alert.std() / words.std() / 3)  # 10 dB under.
        kept.append(check.score(alert, RATE, 0, 5) < SPEECH_SCORE)
        leaked.append(check.score(mixed, RATE, 0, 5) < SPEECH_SCORE)
    assert len(paths) >= 50 and np.mean(kept) >= 0.95 and np.mean(leaked) <= 0.05
