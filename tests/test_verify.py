"""`verify`: scores against direct computation, their independence, and the background."""

import json
import shutil
import sys
from collections import Counter
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest
import soundfile
from scipy.spatial.distance import cosine

import spklib
from spklib import audio, waveform
from spklib.audio.io import AudioFile
from spklib.corpus import write_demo_corpus
from spklib.features import mfcc
from spklib.features.gabor import draw_filters
from spklib.systems import SYSTEMS, get_system, gtf_ica, mildner
from spklib.systems.neural import Filterbank, Neural
from spklib.tables import read_csv

from helpers import compute_reference_eer, compute_reference_min_dcf, synthesize_speech, write_audio

SPEAKERS = ("anna", "ben", "carl")
ENROLLMENTS = [f"{speaker}/0.wav" for speaker in SPEAKERS]
TESTS = [f"{speaker}/{index}.wav" for speaker in SPEAKERS for index in (1, 2)]
DISJOINT_PAIRS = list(product(ENROLLMENTS, TESTS))
ALL_PAIRS = list(permutations(ENROLLMENTS + TESTS, 2))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("verify")
    for speaker, index in product(SPEAKERS, range(3)):
        write_audio(directory / f"{speaker}/{index}.wav", synthesize_speech(speaker, index))
    return directory


@pytest.fixture(scope="module")
def background(tmp_path_factory):
    return write_demo_corpus(tmp_path_factory.mktemp("background"), 3, session_seconds=3)


@pytest.fixture
def write_list(tmp_path):
    def write_pairs(pairs):
        lines = (
            f"{int(enrollment[0] == test[0])} {enrollment} {test}\n" for enrollment, test in pairs
        )
        (tmp_path / "trials.txt").write_text("".join(lines))
        return tmp_path / "trials.txt"

    return write_pairs


@pytest.fixture
def compute_scores(write_list, tmp_path, monkeypatch):
    """Return a function that runs `verify` without drawing, and returns the scores by pair."""
    monkeypatch.setattr("spklib.plots.Plot.save", lambda *arguments: None)

    def compute_scores(root, pairs, system, **options):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        spklib.verify(root, write_list(pairs), system, out=tmp_path / "out", **options)
        return dict(zip(pairs, read_csv(tmp_path / "out/scores.csv").score, strict=True))

    return compute_scores


def embed_signal(signal, sample_rate):
    return mfcc(signal, sample_rate).mean(axis=0)


def test_verify_command_reports_metrics_of_written_scores(run_cli, root, write_list, tmp_path):
    options = ["--system", "mfcc12", "--system", "noise-matched", "--target-prior", 0.3]
    options += ["--figure-width", 3.15, "--out", tmp_path / "out", "--json"]
    rows = json.loads(run_cli("verify", root, write_list(ALL_PAIRS), *options).out)
    scores = read_csv(tmp_path / "out/scores.csv")
    for row, (system, trials) in zip(rows, scores.groupby("system"), strict=True):
        assert list(zip(trials.enrollment, trials.test, strict=True)) == ALL_PAIRS
        assert row == {
            "system": system,
            "eer": pytest.approx(compute_reference_eer(trials.target, trials.score)),
            "min_dcf": pytest.approx(compute_reference_min_dcf(trials.target, trials.score, 0.3)),
            "targets": 18,
            "non_targets": 54,
        }
    assert b"/MediaBox [ 0 0 226.8 " in (tmp_path / "out/det.pdf").read_bytes()
    assert "raw scores" in (tmp_path / "out/table.tex").read_text()


def test_verify_decodes_and_embeds_each_file_once(root, write_list, monkeypatch):
    counts = Counter()
    read_audio = AudioFile.read

    def count_and_read(file, **options):
        counts[file.path] += 1
        return read_audio(file, **options)

    def count_and_embed(signal, sample_rate):
        counts[signal.tobytes()] += 1
        return embed_signal(signal, sample_rate)

    monkeypatch.setattr(AudioFile, "read", count_and_read)
    systems = [spklib.System("mine", count_and_embed, back_end="cosine"), "mfcc12"]
    spklib.verify(root, write_list(ALL_PAIRS), systems)
    assert list(counts.values()) == [1] * 18


def load_signals(root, sample_rate=16_000):
    signals = {}
    for name in ENROLLMENTS + TESTS:
        samples = waveform.remove_digital_silence(audio.read(root / name).samples, 16_000)
        signals[name] = waveform.resample(waveform.normalize_rms(samples), 16_000, sample_rate)
    return signals


def test_verify_scores_match_scipy_cosine(root, compute_scores):
    vectors = {name: embed_signal(signal, 16_000) for name, signal in load_signals(root).items()}
    scores = compute_scores(root, ALL_PAIRS, spklib.System("mine", embed_signal, "cosine"))
    expected = {pair: 1 - cosine(*map(vectors.get, pair)) for pair in ALL_PAIRS}
    assert scores == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "system",
    [
        get_system("gmm-ubm"),
        get_system("mfcc24"),
        mildner("mfcc12-gabor", filters=draw_filters(np.random.default_rng(0), 12)),
        gtf_ica(rotation="none"),
    ],
    ids=lambda system: system.name,
)
def test_verify_scores_match_model_of_all_enrollments(root, compute_scores, system):
    signals = load_signals(root, system.rate)
    model = system.enroll({name: signals[name] for name in ENROLLMENTS})
    expected = model.score([signals[name] for name in TESTS]).T.ravel()
    actual = list(compute_scores(root, DISJOINT_PAIRS, system).values())
    assert actual == pytest.approx(expected, rel=1e-4, abs=1e-4)


def test_verify_noise_matched_scores_match_model_reduced_to_one_speaker(root, compute_scores):
    signals = load_signals(root)
    model = SYSTEMS["noise-matched"].enroll({name: signals[name] for name in ENROLLMENTS})
    parameters = {name: model.parameters[name][2:] for name in ("voices", "movements")}
    parameters = model.parameters | parameters | {"traits": np.zeros(1)}
    model = replace(model, speakers=model.speakers[2:], parameters=parameters)
    scores = compute_scores(root, DISJOINT_PAIRS, "noise-matched")
    expected = model.score([signals[name] for name in TESTS]).ravel()
    assert [scores[ENROLLMENTS[2], name] for name in TESTS] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("system", ["gmm-ubm", "mfcc12-gabor", "noise-matched"])
def test_verify_score_does_not_depend_on_other_trials(root, background, compute_scores, system):
    options = {"background": background} if system in ("gmm-ubm", "mfcc12-gabor") else {}
    scores = compute_scores(root, DISJOINT_PAIRS, system, **options)
    subset = compute_scores(root, DISJOINT_PAIRS[2::-2], system, **options)
    assert subset == pytest.approx({pair: scores[pair] for pair in subset}, abs=1e-3)


def test_verify_default_background_excludes_test_recordings_and_their_copies(
    root, compute_scores, tmp_path
):
    root = shutil.copytree(root, tmp_path / "audio")
    shutil.copy(root / "anna/1.wav", root / "anna/copy.wav")
    soundfile.write(root / "carl/copy.ogg", *soundfile.read(root / "carl/1.wav"))
    scores = compute_scores(root, DISJOINT_PAIRS, "gmm-ubm")
    added_pairs = [(name, "anna/2.wav") for name in ("ben/1.wav", "anna/copy.wav", "carl/copy.ogg")]
    assert compute_scores(root, DISJOINT_PAIRS + added_pairs, "gmm-ubm").items() > scores.items()
    with pytest.raises(
        spklib.SpklibError, match=r"9 of 9 enrollments are also test .*--background"
    ):
        compute_scores(root, ALL_PAIRS, "gmm-ubm")


def test_verify_rejects_background_with_trial_or_its_copy(root, write_list, tmp_path):
    for corpus in (root, shutil.copytree(root, tmp_path / "copy")):
        with pytest.raises(spklib.SpklibError, match=r"must contain no trial, .* anna/1\.wav"):
            spklib.verify(root, write_list(DISJOINT_PAIRS), "gmm-ubm", background=corpus)


def test_verify_rejects_background_with_reencoded_trial(root, background, write_list, tmp_path):
    corpus = shutil.copytree(background, tmp_path / "background")
    signal, sample_rate = soundfile.read(root / TESTS[0])
    soundfile.write(corpus / "synthetic-001/1/copy.mp3", signal[1234:] / 2, sample_rate)
    with pytest.raises(spklib.SpklibError, match=r"must contain no trial, .*/copy\.mp3\. Use"):
        spklib.verify(root, write_list(DISJOINT_PAIRS), "gmm-ubm", background=corpus)


def test_verify_compares_all_files_at_lowest_sample_rate(root, compute_scores, tmp_path, caplog):
    root = shutil.copytree(root, tmp_path / "audio")
    write_audio(
        root / TESTS[0], waveform.resample(synthesize_speech("anna", 1), 16_000, 8000), 8000
    )
    system = SYSTEMS["mfcc24"]
    scores = compute_scores(root, DISJOINT_PAIRS[:3], system)
    assert scores == compute_scores(root, DISJOINT_PAIRS[:3], replace(system, rate=8000))
    assert "compared at 8000 Hz" in caplog.text


@pytest.mark.parametrize("signal", [None, np.zeros(8000), np.array([0.1, -0.1])])
def test_verify_names_invalid_audio_file(root, write_list, tmp_path, signal):
    path = tmp_path / "invalid.wav"
    path.write_text("not audio") if signal is None else write_audio(path, signal)
    with pytest.raises(spklib.SpklibError, match=r"invalid\.wav: "):
        spklib.verify(root, write_list([*DISJOINT_PAIRS[:1], (TESTS[0], str(path))]), "mfcc24")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_prior": 1}, "target_prior=1"),
        ({"figure_width": 80}, "figure_width=80"),
        ({"background": "demo:2"}, "background requires a system with the back end gmm-ubm"),
        ({"systems": mildner("mfcc12-gabor", scaling="all")}, "depend on all enrolled speakers"),
    ],
)
def test_verify_rejects_invalid_options(root, write_list, options, message):
    with pytest.raises(spklib.SpklibError, match=message):
        spklib.verify(root, write_list(DISJOINT_PAIRS), **options)


def test_verify_neural_scores_cosine_of_one_encoding_per_file(root, compute_scores, monkeypatch):
    frame_counts = []

    def compute_embedding(filterbank):  # replaces the network
        frame_counts.append(len(filterbank))
        return filterbank.mean(axis=0) - filterbank.mean()

    monkeypatch.setattr(
        sys.modules[Neural.__module__], "get_encoder", lambda checksum: compute_embedding
    )
    scores = compute_scores(root, ALL_PAIRS, spklib.System("neural", Filterbank(), Neural("")))
    assert len(frame_counts) == 9
    vectors = {
        name: compute_embedding(Filterbank()(x, 16_000)) for name, x in load_signals(root).items()
    }
    expected = {pair: 1 - cosine(*map(vectors.get, pair)) for pair in ALL_PAIRS}
    assert scores == pytest.approx(expected, abs=1e-4)
