"""What the bundled model's recipes use: --from, mining, twins, unmixed scenes, pulses, and the export."""

from itertools import islice

import numpy as np
import pytest
import torch

import rtsed
from rig.tools import RATE, write_wav
from rtsed import RtsedError
from rtsed.learning.teaching.stretches import full_scale
from rtsed.model.features import MelStream
from rtsed_train.data.batches import Batches
from rtsed_train.data.clips import Clip
from rtsed_train.data.corpus import Corpus
from rtsed_train.data.examples import ExampleMaker, make_front_end
from rtsed_train.data.faults import degraded
from rtsed_train.data.mining import weigh_by_mistakes
from rtsed_train.data.mixer import SceneMixer
from rtsed_train.data.scenes import Scene, level_of
from rtsed_train.data.synthesis import MAKERS
from rtsed_train.networks.crnn import Crnn
from rtsed_train.networks.export import load_contents
from rtsed_train.networks.transfer import start_from
from rtsed_train.recipes.recipe import Data, SceneKind, load_recipe
from tests.support import tone_scene

GROWN = {"network": {"pulses": True, "events": {"context": [{"width": 8, "steps_back": 3}]}}}


def tone(hertz, seconds=1):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(seconds * RATE)) / RATE)


def clip_of(samples, label):
    return Clip(full_scale(samples), RATE, label, label, "", label)


def test_a_grown_network_with_new_labels_starts_with_the_old_scores(tones, tiny_model):
    old_recipe, old, _ = load_contents(tiny_model)
    recipe = load_recipe(str(tones / "tiny.toml"), GROWN | {"labels": ["new", "high", "low"]})
    network = Crnn(recipe.network, recipe.audio, 3).eval()
    start_from(network, recipe.labels, old, old_recipe.labels)
    frames = torch.randn(1, 3, 40, 24, generator=torch.manual_seed(0))
    torch.testing.assert_close(network(frames).logits["events"][..., [2, 1]], old(frames).logits["events"])


def test_another_network_is_refused(invoke, tones, tmp_path):
    with pytest.raises(RtsedError, match="another network"):
        invoke("train", tones / "tiny.toml", "--data", tones, "--out", tmp_path / "a.pt", "--from", "sed_sad_onset.pt")


def test_a_later_stage_trains_and_exports_in_integers(invoke, tones, tiny_model, tmp_path):
    for label, hertz in (("low", 400), ("high", 3000), ("middle", 1200), ("hiss", 6000)):
        write_wav(tmp_path / "clips" / label / "0.wav", tone(hertz))
    (tmp_path / "next.toml").write_text(f"""
        extends = "{tones}/tiny.toml"
        labels = ["middle", "low", "high"]
        withheld = ["middle"]
        int8 = true
        network = {{ pulses = true, events = {{ context = [{{ width = 8, steps_back = 3 }}] }} }}
        loss = {{ pulses = 0.1, consistency = 1, steadiness = 1 }}
        training = {{ twins = 2, delayed_twins = 1, stop_after = 6, learning_rate = 1e-3 }}
        data = {{ clips = ["clips"], mine = ["low"], pulse_seconds = {{ low = 0.2 }}, warp_chance = 0.5 }}
        [[more_scenes]]
        sounds = {{ low = 1, middle = 1, other = 1 }}
        television = {{ hiss = 1 }}
        television_chance = 0.5
        fault_chance = 0.5
    """)
    out = tmp_path / "next.pt"
    log = invoke(
        "train", tmp_path / "next.toml", "--data", tones, "--data", tmp_path, "--out", out, "--from", tiny_model
    )
    assert "after 6 steps" in log[2] and "Stopping early" not in log[2]
    model, network = rtsed.load_model(out), load_contents(out)[1]
    assert (model.labels, model.description.pulse_seconds) == (("low", "high"), {"low": 0.2})
    samples, events = tone_scene(np.random.default_rng(99))
    assert [event.label for event in rtsed.detect(samples, RATE, model=model)] == [event.label for event in events]
    frames = MelStream(model.description.front_end, 2).push(np.float32(samples))
    exact = network.scores(network(torch.from_numpy(frames)[None]).logits)[2:, 0, 1:].detach().numpy()
    assert 1e-6 < np.abs(rtsed.Detector(RATE, model).advance(samples).scores - exact).mean() < 0.02


def test_a_delayed_twin_is_nearer_to_its_scene_than_another_twin(tones, tmp_path):
    recordings = [{"audio": "train", "annotations": "train", "augment": True}]
    changes = {"training": {"twins": 2, "delayed_twins": 1}, "data": {"recordings": recordings}}
    recipe = load_recipe(str(tones / "tiny.toml"), changes)
    batches = list(islice(Batches(recipe, Corpus(recipe, [tones], tmp_path), None), 20))
    assert all(torch.equal(batch["events"][:2], batch["events"][-2:]) for batch in batches)
    # The mean spectrum does not change with a delay, but does with another microphone.
    spectra = torch.stack([batch["frames"][..., 0].mean(dim=(1, 2)) for batch in batches])
    delayed, other = (spectra[:, :2] - spectra[:, -2:]).abs().mean(dim=(0, 2))
    assert 0 < delayed < other / 4


def test_the_background_has_the_level_that_is_asked_for():
    kind = SceneKind(background_db=(-44, -44))
    noise = clip_of(np.random.default_rng(0).normal(size=RATE), "noise")
    scene = SceneMixer(kind, [noise], (), Data(scenes=(kind,)), RATE).mix(np.random.default_rng(1), RATE)
    assert level_of(scene.samples) == pytest.approx(-44, abs=0.1)


def test_mining_favours_the_clips_that_fool_the_model(tiny_model):
    clips = [
        clip_of(np.pad(tone(hertz, 0.7), RATE) + 1e-2 * np.random.default_rng(0).normal(size=int(2.7 * RATE)), label)
        for hertz, label in ((400, "hum"), (3000, "whine"), (400, "low"))
    ]
    weigh_by_mistakes(clips, rtsed.load_model(tiny_model), Data(scenes=(SceneKind(),), mine=("low",)))
    assert clips[0].weight > 6 > clips[1].weight > clips[2].weight == 1


def test_mining_works_with_a_model_that_cannot_stream(invoke, tones, tmp_path):
    changes = "--steps", 2, "--set", "network.bidirectional=true", "--threads", 1
    invoke("train", tones / "tiny.toml", "--data", tones, "--out", tmp_path / "m.pt", *changes)
    clips = [clip_of(tone(400), "hum")]
    weigh_by_mistakes(clips, rtsed.load_model(tmp_path / "m.pt"), Data(scenes=(SceneKind(),), mine=("low",)))
    assert clips[0].weight > 1


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("unmixed", [False, True])
def test_pulses_are_where_each_knock_begins(seed, unmixed):
    rng = np.random.default_rng(seed)
    knock = rng.normal(size=RATE * 3 // 10) * np.exp(-np.arange(RATE * 3 // 10) / 200)
    kind = SceneKind(
        backgrounds={"silence": 1}, sounds={"a": 1}, sounds_per_minute=(20, 20), snr_db=(20, 20), unmixed=unmixed
    )
    data = Data(scenes=(kind,), pulse_seconds={"a": 0.1})
    scene = SceneMixer(kind, [clip_of(np.pad(np.tile(knock, 3), 2000), "a")], (), data, RATE).mix(rng, 20 * RATE)
    inside = [round(moment * RATE) for moment in scene.pulses if 0.1 < moment < 19.8]
    jumps = [
        np.ptp(scene.samples[at - 480 : at + 640]) > 3 * np.ptp(scene.samples[at - 1100 : at - 800]) for at in inside
    ]
    assert len(inside) >= 3 and np.mean(jumps) > 0.75


def test_the_table_of_labels_decides_what_is_present_and_what_is_unsure():
    recipe = load_recipe("bundled")
    maker = ExampleMaker(recipe, make_front_end(recipe.audio))
    events = [rtsed.Event("smoke_alarm", 0, 2), rtsed.Event("beep", 4.2, 5)]
    example = maker.make(Scene(np.zeros(6 * RATE, np.float32), events), 150, np.random.default_rng(0))
    alarm, smoke = maker.columns["alarm"], maker.columns["smoke_alarm"]
    assert example["events"][48, [alarm, smoke]].tolist() == [1, 1]
    assert example["weights"][118, [alarm, smoke]].tolist() == [0, 1]


def test_a_label_that_takes_time_is_unsure_only_as_a_bout_begins():
    recipe = load_recipe("bundled", {"data": {"sure_after_seconds": {"smoke_alarm": 1}, "bridged": []}})
    maker = ExampleMaker(recipe, make_front_end(recipe.audio))
    events = [rtsed.Event("smoke_alarm", onset, onset + 0.8) for onset in (1, 6, 16)]
    example = maker.make(Scene(np.zeros(18 * RATE, np.float32), events), 450, np.random.default_rng(0))
    inside = [round((event.onset + 0.5) / recipe.step_seconds) for event in events]
    assert example["weights"][inside, maker.columns["smoke_alarm"]].tolist() == [0, 1, 0]
    assert example["events"][inside, maker.columns["alarm"]].tolist() == [1, 1, 1]


def test_a_bridged_label_is_present_in_its_pauses_and_unsure_just_after():
    recipe = load_recipe("bundled", {"data": {"bridged": ["smoke_alarm"]}})
    maker = ExampleMaker(recipe, make_front_end(recipe.audio))
    events = [rtsed.Event("smoke_alarm", onset, onset + 0.8) for onset in (1, 6)]
    example = maker.make(Scene(np.zeros(12 * RATE, np.float32), events), 300, np.random.default_rng(0))
    steps, smoke = [round(seconds / recipe.step_seconds) for seconds in (4, 8, 10)], maker.columns["smoke_alarm"]
    assert example["events"][steps, smoke].tolist() == [1, 0, 0]
    assert example["weights"][steps, smoke].tolist() == [1, 0, 1]
    assert not example["events"][steps, maker.columns["alarm"]].any()


def test_only_long_tracks_are_cut_to_pieces(tones, tmp_path):
    for label, seconds in (("low", 40), ("high", 20)):
        write_wav(tmp_path / "clips" / label / "0.wav", tone(400, seconds))
    changes = {"data": {"clips": ["clips"], "piece_seconds": 8, "scenes": [{"sounds": {"low": 1}}]}}
    clips = Corpus(load_recipe(str(tones / "tiny.toml"), changes), [tones, tmp_path], tmp_path / "cache").clips
    assert [len(clip.samples) / RATE for clip in clips if clip.dataset != "synthetic"] == [20, 8, 8, 8, 8, 8]


@pytest.mark.parametrize("seed", range(12))
def test_faults_change_a_sound_and_keep_its_time(seed):
    samples = np.float32(np.pad(tone(500), RATE) + np.random.default_rng(0).normal(0, 1e-3, 3 * RATE))
    changed = degraded(samples, np.random.default_rng(seed), RATE)
    assert not np.array_equal(changed, samples) and np.corrcoef(changed, samples)[0, 1] > 0.4


@pytest.mark.parametrize("kind", MAKERS)
def test_each_maker_is_seeded_and_makes_a_sound(kind):
    first, second = (MAKERS[kind][0](np.random.default_rng(1), RATE) for _ in range(2))
    assert np.array_equal(first, second) and np.isfinite(first).all() and first.std() > 0
