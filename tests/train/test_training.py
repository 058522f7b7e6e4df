import json
import subprocess

import numpy as np
import pytest
import torch

import rtsed
from rig.tools import RATE, wait_for, write_wav
from rtsed import RtsedError
from rtsed.audio.samples import Block
from rtsed.learning.teaching.stretches import full_scale
from rtsed.model.features import MelStream
from rtsed.model.negatives import read_negatives
from rtsed.scoring.recordings import score_blocks
from rtsed_train.data.clips import Clip
from rtsed_train.data.mixer import SceneMixer
from rtsed_train.networks.crnn import Crnn
from rtsed_train.networks.export import load_contents
from rtsed_train.recipes.recipe import BUNDLED, Data, SceneKind, load_recipe
from tests.support import RTSED, run, tone_scene

RECIPES = sorted(path.stem for path in BUNDLED.glob("*.toml") if path.stem not in ("bundled_network", "fine_tune"))


def test_a_tiny_model_learns_and_detects(tiny_model):
    samples, events = tone_scene(np.random.default_rng(99))
    found = rtsed.detect(samples, RATE, model=tiny_model)
    assert [event.label for event in found] == [event.label for event in events]
    assert [event.onset for event in found] == pytest.approx([event.onset for event in events], abs=0.15)


def test_batch_norms_fit_the_network_without_its_dropout(invoke, tones, tmp_path):
    changes = "--steps", 30, "--set", "network.dropout=0.6", "--threads", 1
    for _ in range(2):
        warnings = invoke("train", tones / "tiny.toml", "--data", tones, "--out", tmp_path / "m.pt", *changes)[2]
        assert "after 30 steps" in warnings
    about, network = rtsed.load_model(tmp_path / "m.pt").description, load_contents(tmp_path / "m.pt")[1]
    spreads = []
    network.branches["events"].convolutions.layers[0].norm.register_forward_hook(
        lambda norm, maps, _: spreads.append((maps[0].var(dim=(0, 2, 3)) / norm.running_var).mean().item())
    )
    frames = MelStream(about.front_end, about.stride).push(np.float32(tone_scene(np.random.default_rng(5))[0]))
    network(torch.from_numpy(frames)[None])
    assert spreads == [pytest.approx(1, abs=0.25)]


@pytest.mark.parametrize("name", [name for name in RECIPES if not load_recipe(name).network.bidirectional])
def test_chunks_equal_the_whole(name):
    recipe = load_recipe(name)
    network = Crnn(recipe.network, recipe.audio, len(recipe.labels)).eval()
    frames = torch.randn(
        2, 3 if recipe.audio.scaling == "adaptive" else 1, 24, recipe.audio.mels, generator=torch.manual_seed(0)
    )
    state, pieces = None, []
    for chunk in frames.split([2, 8, 14], dim=2):
        outputs = network(chunk, state)
        state = outputs.state
        pieces.append(network.scores(outputs.logits))
    torch.testing.assert_close(torch.cat(pieces), network.scores(network(frames).logits))


@pytest.mark.parametrize("name", [name for name in RECIPES if not name.startswith(("bundled", "speech_check"))])
def test_each_papers_recipe_trains_exports_and_is_scored(invoke, tones, tmp_path, name):
    (tmp_path / "tags.tsv").write_text("filename\tevent_labels\n0.wav\tlow,high\n1.wav\tlow\n")
    labels = f'tags = "{tmp_path}/tags.tsv"' if name.startswith("weak") else 'annotations = "validate"'
    (tmp_path / "own.toml").write_text(
        f'extends = "{name}"\nlabels = ["low", "high"]\ntraining = {{ steps = 2, batch = 2, window_seconds = 2 }}\n'
        f"loss = {{ learn_weights = {str(name == 'sed_sad_onset').lower()}, missed_onset = 3 }}\n"
        f'data = {{ validation = [], recordings = [{{ audio = "validate", {labels} }}] }}'
    )
    invoke("train", tmp_path / "own.toml", "--data", tones, "--out", tmp_path / "own.pt", "--threads", 1)
    model, (_, network, _) = rtsed.load_model(tmp_path / "own.pt"), load_contents(tmp_path / "own.pt")
    samples = np.random.default_rng(0).normal(0, 0.1, 44_100).astype(np.float32)
    frames = MelStream(model.description.front_end, 1).push(np.pad(samples, (0, 4 * 882)))
    expected = network.scores(network(torch.from_numpy(frames)[None]).logits)[4:, 0].detach()
    np.testing.assert_allclose(score_blocks([Block(samples, 44_100)], model).scores, expected, atol=1e-4)
    scored = invoke(
        "eval", tones / "validate", "--audio", tones / "validate", "--model", model.path, "--format", "json"
    )
    assert json.loads(scored[1])["recordings"] == 6
    if "bidirectional" in name:
        with pytest.raises(RtsedError, match="cannot stream"):
            rtsed.Detector(model=model)


def test_scenes_from_clips_are_seeded(invoke, tones, tmp_path):
    times = np.arange(RATE) / RATE
    for label, hertz in (("low", 400), ("high", 3000), ("middle", 1200)):
        write_wav(tmp_path / "clips" / label / "0.wav", 0.5 * np.sin(2 * np.pi * hertz * times))
    (tmp_path / "own.toml").write_text(
        f'extends = "{tones}/tiny.toml"\nnegatives_for_teaching = 100\nloss = {{ other_sounds = 1, peaks = 0.1 }}\n'
        '[data]\nrecordings = []\nvalidation = []\nclips = ["clips"]\nsynthesise = { noise = 2, room = 2 }\n'
        "scenes = [{ sounds = { low = 1, high = 1, other = 1 }, long_sounds = { low = 1 } }]"
    )
    for name in "ab":
        invoke(
            "train",
            tmp_path / "own.toml",
            "--data",
            tmp_path,
            "--out",
            tmp_path / f"{name}.pt",
            "--steps",
            3,
            "--threads",
            1,
        )
    first, second = (load_contents(tmp_path / f"{name}.pt")[2] for name in "ab")
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    assert len(read_negatives(rtsed.load_model(tmp_path / "a.pt")).embeddings) > 50


@pytest.mark.parametrize("seed", range(10))
def test_a_scenes_labels_are_where_its_sounds_are(seed):
    tone = np.pad(np.sin(np.arange(8000) / 2), 4000)
    kind = SceneKind(backgrounds={"silence": 1}, sounds={"a": 1}, sounds_per_minute=(30, 30), snr_db=(20, 20))
    mixer = SceneMixer(kind, [Clip(full_scale(tone), RATE, "a", "a", "", "")], (), Data(scenes=(kind,)), RATE)
    scene = mixer.mix(np.random.default_rng(seed), 20 * RATE)
    loudness = scene.samples.reshape(-1, 160).std(axis=1)
    labelled = [any(e.onset < (index + 0.5) / 100 < e.offset for e in scene.events) for index in range(len(loudness))]
    assert np.mean((loudness > 0.02 * loudness.max()) == labelled) > 0.98


def test_a_killed_run_resumes(invoke, tones, tmp_path):
    arguments = [
        "train",
        tones / "tiny.toml",
        "--data",
        tones,
        "--out",
        tmp_path / "a.pt",
        "--threads",
        "1",
        "--set",
        "training.validate_every=5",
    ]
    with subprocess.Popen([*RTSED, *arguments, "--steps", "9999"], stderr=subprocess.DEVNULL) as process:
        wait_for((tmp_path / "a.pt.run/last.ckpt").exists)
        process.kill()
    assert rtsed.load_model(tmp_path / "a.pt").labels == ("low", "high")
    step = torch.load(tmp_path / "a.pt.run/last.ckpt")["global_step"]
    log = invoke(*arguments, "--steps", step + 3)[2]
    assert f"Resuming at step {step} " in log and f"after {step + 3} steps" in log
    with pytest.raises(RtsedError, match="other `loss`"):
        invoke(*arguments, "--set", "loss.onset=2")


def test_the_time_budget_and_early_stopping(invoke, tones, tmp_path):
    arguments = "train", tones / "tiny.toml", "--data", tones, "--steps", 10**6, "--threads", 1
    assert "Wrote" in invoke(*arguments, "--out", tmp_path / "a.pt", "--minutes", 0.005)[2]
    assert (
        "Stopping early"
        in invoke(*arguments, "--out", tmp_path / "b.pt", "--set", "training={validate_every=2,patience=1}")[2]
    )


def test_more_processes_than_gpus_are_refused(invoke, tones, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(RtsedError, match="--processes 2 needs a GPU for each, and this machine has 1"):
        invoke("train", tones / "tiny.toml", "--data", tones, "--out", tmp_path / "a.pt", "--processes", 2)


def test_two_processes_train_together(tones, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # Few machines have two GPUs.
    (tmp_path / "rtsed_command.py").write_text(RTSED[-1])  # Lightning starts the others from the same script.
    arguments = [
        "train",
        tones / "tiny.toml",
        "--data",
        tones,
        "--out",
        tmp_path / "a.pt",
        "--processes",
        "2",
        "--threads",
        "1",
    ]
    result = subprocess.run(
        [RTSED[0], tmp_path / "rtsed_command.py", *arguments], capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0 and "on 2 x" in result.stderr, result.stderr
    assert len(rtsed.detect(tones / "validate/0.wav", model=tmp_path / "a.pt")) == 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("training.stepz=1", "stepz"),
        ("training.batch=0", "training.batch"),
        ('network.variant="x"', "network.variant"),
        ("audio.hop=9999", "hop"),
        ('labels=["low","bird"]', "bird"),
        ("segmenter.labels.low.high=2", "segmenter.labels.low"),
        ('data.validation=[{audio="gone",annotations="gone"}]', "gone"),
    ],
)
def test_a_bad_recipe_names_its_key(invoke, tones, tmp_path, change, cause):
    with pytest.raises(RtsedError, match=cause):
        invoke("train", tones / "tiny.toml", "--data", tones, "--out", tmp_path / "a.pt", "--set", change)


def test_another_file_is_not_overwritten(tones, tmp_path):
    (tmp_path / "a.pt").write_text("mine")
    assert run("train", tones / "tiny.toml", "--data", tones, "--out", tmp_path / "a.pt").returncode == 1
    assert (tmp_path / "a.pt").read_text() == "mine"
