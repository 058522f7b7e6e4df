import json
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest

from rtsed.sinks.clip_names import clip_name
from rtsed.sinks.clip_store import ClipStore
from rtsed.sources.file import read_mono
from support import RATE, pcm, program, run


def listen(samples, folder, *options, **process):
    result = run(
        "listen", "-", "--rate", RATE, "--format", "jsonl", "--clips", folder, *options, input=pcm(samples), **process
    )
    assert result.returncode == 0
    return [record for record in map(json.loads, result.stdout.splitlines()) if record["type"] == "end"], result.stderr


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


def test_the_cap_deletes_only_our_oldest_clips(tmp_path):
    names = [clip_name("../door", "a/b", f"2030-01-0{day}T00:00:00+00:00") for day in range(1, 6)]
    theirs = {"0.wav", names[0].replace("2030", "2020")}
    for name in theirs:
        (tmp_path / name).write_bytes(bytes(9000))
    for name in names:
        ClipStore(tmp_path, 5000).save(name, np.zeros(1000), RATE)
    assert {path.name for path in tmp_path.iterdir()} == theirs | set(names[-2:])


@pytest.mark.usefixtures("model")
def test_a_full_disk_does_not_stop_detection(clip, tmp_path):
    listen(clip, tmp_path / "warm")  # So that numba has written its cache.
    ends, warnings = listen(
        clip, tmp_path / "full", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    )
    assert len(ends) == 3 and b"Detection goes on" in warnings
    assert list((tmp_path / "full").iterdir()) == []
