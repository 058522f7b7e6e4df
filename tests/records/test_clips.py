import json
import resource
import subprocess
import threading
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from rig.tools import RATE, pcm, program
from rtsed.audio.file import read_mono
from rtsed.records.clips.folder import ClipFolder
from rtsed.records.clips.names import clip_name
from rtsed.records.clips.saver import ClipSaver
from rtsed.records.clips.settings import Clips
from rtsed.records.clips.speech import SPEECH_SCORE, SpeechCheck
from rtsed.records.clips.stage import ClipStage
from rtsed.records.pipeline import Pipeline
from tests.records.support import blocks_of, ruleset
from tests.support import run


def listen(samples, folder, *options, **process):
    result = run(
        "listen", "-", "--rate", RATE, "--format", "jsonl", "--clips", folder, *options, input=pcm(samples), **process
    )
    return [record for record in map(json.loads, result.stdout.splitlines()) if record["type"] == "end"], result.stderr


def recorded(samples, model, folder, can_wait=True, **settings):
    """Yields each end's record as the outputs would get it."""
    with closing(ClipSaver(Clips(str(folder), **settings), can_wait)) as saver:
        records = Pipeline("hall", ruleset(model), [ClipStage(saver)]).run(blocks_of(samples))
        yield from (record for record in records if record.type == "end")


def test_a_named_clip_is_already_there(clip, model, tmp_path):
    there = [Path(record.clip).is_file() for record in recorded(clip, model, tmp_path)]
    assert len(there) >= 3 and all(there)


def test_a_clip_larger_than_the_cap_is_not_named(clip, model, tmp_path):
    ends = list(recorded(clip, model, tmp_path, megabytes=0.01))
    assert {(end.clip, end.clip_withheld) for end in ends} == {(None, "error")}


def test_a_stuck_disk_holds_up_no_message_and_loses_no_clip(clip, model, tmp_path, monkeypatch):
    freed, save = threading.Event(), ClipFolder.save
    monkeypatch.setattr(ClipFolder, "save", lambda *given: freed.wait() and save(*given))
    ends = recorded(clip, model, tmp_path, can_wait=False)
    assert [next(ends).clip_withheld for _ in range(3)] == ["late"] * 3
    freed.set()
    assert 3 + len(list(ends)) == len(list(tmp_path.iterdir()))


def test_a_new_clip_with_an_old_name_is_not_the_one_to_go(tmp_path):
    names = [clip_name("door", "cat", datetime(year, 1, 1, tzinfo=UTC)) for year in (2030, 2031, 1970)]
    store = ClipFolder(tmp_path, 5000)
    for name in names:
        store.save(name, np.zeros(1000), RATE)
    assert {path.name for path in tmp_path.iterdir()} == set(names[1:])


def test_a_clip_is_the_events_audio_with_pre_roll(clip, tmp_path):
    (end,), _ = listen(clip, tmp_path, "--labels", "siren")
    first, last = round((end["onset"] - 2) * RATE), round((end["offset"] + 0.25) * RATE)
    np.testing.assert_allclose(read_mono(Path(end["clip"]), RATE), clip[first:last], atol=1e-4)


def test_speech_is_kept_only_if_asked_for(clip, tmp_path):
    words = "Please do not record what we are saying in this room"
    subprocess.run([program("espeak-ng"), "-w", tmp_path / "words.wav", words], check=True)
    speech = read_mono(tmp_path / "words.wav", RATE)
    samples = np.concatenate([0.3 * speech + np.resize(clip[: RATE // 2], len(speech)), clip[7 * RATE :]])
    for folder, options in ((tmp_path / "without", []), (tmp_path / "with", ["--clips-with-speech"])):
        ends, _ = listen(samples, folder, "--labels", "alarm", *options)
        assert len(ends) == 1 and len(list(folder.iterdir())) == len(options)
        assert ("clip" in ends[0], ends[0].get("clip_withheld")) == ((True, None) if options else (False, "speech"))


@pytest.mark.parametrize(("voice", "rate"), [("en", 16_000), ("de+f3", 8000), ("es+m4", 44_100), ("fr+f2", 48_000)])
def test_a_few_words_anywhere_in_a_long_clip_are_found(tmp_path, voice, rate):
    subprocess.run([program("espeak-ng"), "-v", voice, "-w", tmp_path / "words.wav", "My number is 4 7 1"], check=True)
    words, room = read_mono(tmp_path / "words.wav", rate), np.random.default_rng(0).normal(0, 0.002, 30 * rate)
    assert SpeechCheck().score(room.astype(np.float32), rate, 0, 30) < SPEECH_SCORE
    for at in (0, 14 * rate, len(room) - len(words)):
        samples = room.astype(np.float32)
        samples[at : at + len(words)] += 0.2 * words
        assert SpeechCheck().score(samples, rate, 0, 30) >= SPEECH_SCORE


@pytest.mark.parametrize("count", [0, 1, 700])
def test_next_to_no_audio_holds_no_speech(count):
    assert SpeechCheck().score(np.zeros(count, np.float32), RATE, 0, 1) < SPEECH_SCORE


def test_the_cap_deletes_only_our_oldest_clips(tmp_path):
    names = [clip_name("../door", "a/b", datetime(2030, 1, day, tzinfo=UTC)) for day in range(1, 6)]
    theirs = {"0.wav", names[0].replace("2030", "2020")}
    for name in theirs:
        (tmp_path / name).write_bytes(bytes(9000))
    for name in names:
        ClipFolder(tmp_path, 5000).save(name, np.zeros(1000), RATE)
    assert {path.name for path in tmp_path.iterdir()} == theirs | set(names[-2:])


@pytest.mark.usefixtures("model")
def test_a_full_disk_does_not_stop_detection(clip, tmp_path):
    listen(clip, tmp_path / "warm")  # So that numba has written its cache.
    ends, warnings = listen(
        clip, tmp_path / "full", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    )
    assert {(end.get("clip"), end["clip_withheld"]) for end in ends} == {(None, "error")}
    assert len(ends) >= 3 and b"Detection goes on" in warnings
    assert list((tmp_path / "full").iterdir()) == []
