"""`rtsed listen` on standard input, and its settings."""

import json
import os
import pty
import signal
import subprocess
from datetime import datetime

import numpy as np
import pytest

from rtsed import RtsedError
from rtsed.live.config import load_config
from support import CLIP, CLIP_LABELS, RTSED, Listening, assert_paired, ffmpeg, pcm, run, wait_for


def timed(output):
    return [
        [value for key, value in json.loads(line).items() if key not in ("source", "time")]
        for line in output.splitlines()
    ]


def test_standard_input_gives_what_the_file_gives(invoke, clip):
    expected = timed(invoke("file", CLIP, "--format", "jsonl")[1])
    stereo = np.stack([0 * clip, clip], axis=1).astype("<f4").tobytes()
    for data, *options in (
        [ffmpeg("-i", CLIP, "-f", "wav", "-")],
        [ffmpeg("-i", CLIP, "-f", "flac", "-")],
        [CLIP.read_bytes()[44:], "--rate", 16_000],
        [stereo, "--rate", 16_000, "--channels", 2, "--encoding", "f32le", "--channel", 2],
    ):
        result = run("listen", "-", "--format", "jsonl", *options, input=data)
        assert (result.returncode, result.stderr, timed(result.stdout)) == (0, b"", expected)


def test_fast_input_is_never_dropped(clip):
    result = run("listen", "-", "--rate", 16_000, "--labels", "siren", input=pcm(np.tile(clip, 60)))
    assert result.stdout.count(b" start ") == result.stdout.count(b" end ") == 60
    assert b"\x1b" not in result.stdout + result.stderr


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM])
def test_open_events_are_ended_on_the_way_out(clip, ending):
    with Listening("door=-", "--rate", 16_000) as listener:
        listener.feed(clip[: 6 * 16_000])
        wait_for(lambda: listener.starts(label="siren", source="door"))
        assert listener.finish(ending) == 0
        assert_paired(listener.records)
        assert listener.warnings == [] and datetime.fromisoformat(listener.records[0]["time"]).utcoffset() is not None


def test_zeros_get_a_warning():
    assert b"every sample is zero" in run("listen", "-", "--rate", 16_000, input=bytes(200_000)).stderr


def test_raw_input_without_a_rate_is_explained(clip):
    result = run("listen", "-", input=pcm(clip))
    assert result.returncode == 1 and b"--rate" in result.stderr and result.stderr.count(b"\n") == 1


def test_a_terminal_shows_meters_and_events(clip):
    ours, theirs = pty.openpty()
    command, environment = [*RTSED, "listen", "-", "--rate", "16000"], os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        process.stdin.write(pcm(clip))
        process.stdin.flush()
        shown = b""
        while not all(
            word.encode() in shown for word in ["dBFS", " of 0.", *(f"start  {label}" for label in CLIP_LABELS)]
        ):
            shown += os.read(ours, 4096)
    assert process.returncode == 0


def config_of(tmp_path, text, **given):
    (tmp_path / "rtsed.toml").write_text(text)
    return load_config(tmp_path / "rtsed.toml", given, None, {})


def test_a_config_file_with_secrets_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "p@ss/word")
    text = 'labels = ["cat"]\n[[sources]]\nurl = "rtsp://me:${SECRET}@127.0.0.1/a"\n'
    text += '[clips]\nfolder = "clips"\nmegabytes = 5'
    config = config_of(tmp_path, text, labels=["siren"], clips={"megabytes": None, "with_speech": True})
    assert config.named_sources()["127.0.0.1"].url == "rtsp://me:p%40ss%2Fword@127.0.0.1/a"
    assert (config.labels, config.clips.folder, config.clips.megabytes, config.clips.with_speech) == (
        ("siren",),
        str(tmp_path / "clips"),
        5,
        True,
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lables = []", "lables"),
        ("[[sources]]\nchannel = 0", r"sources\[0\].channel"),
        ('[mqtt]\nurl = "${NOT_SET_ANYWHERE}"', "NOT_SET_ANYWHERE"),
        ("model = ", "not valid TOML"),
        ('[[sources]]\nname = "a"\n[[sources]]\nname = "a"', "two sources"),
        ('[[sources]]\nurl = "rtsp://me:hunter/2@127.0.0.1/a"', "%2F"),
    ],
)
def test_a_bad_config_is_named(tmp_path, text, cause):
    with pytest.raises(RtsedError, match=cause) as caught:
        config_of(tmp_path, text).named_sources()
    assert "hunter" not in str(caught.value)
