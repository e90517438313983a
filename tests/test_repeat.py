"""Repeating an evaluation from its record, and naming the input that differs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import spklib
from spklib.features import mfcc
from spklib.systems import baseline

from helpers import synthesize_speech, write_audio

OPTIONS = {"train_seconds": 3, "test_seconds": 1, "out": "results"}


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch, rng):
    for speaker in ("anna", "ben"):
        for index in range(2):
            path = tmp_path / f"project/voices/{speaker}/{index}.wav"
            write_audio(path, synthesize_speech(speaker, index))
    write_audio(tmp_path / "project/cafe.wav", rng.normal(0, 0.1, 8000))
    monkeypatch.chdir(tmp_path / "project")


def test_evaluate_from_writes_identical_files_in_other_directory(run_cli, read_files, monkeypatch):
    options = "--system gmm-ubm --background demo:2 --condition cafe.wav:5 --seed 3 --seeds 2"
    options += " --train-seconds 3 --test-seconds 1 --figure-width 3.15 --out results"
    original = run_cli("evaluate", "voices", *options.split())
    assert "normalized_eer" in original.out
    monkeypatch.chdir("..")
    assert run_cli("evaluate", "--from", "project/results", "--out", "again") == original
    assert read_files(Path("again")) == read_files(Path("project/results"))
    versions = json.loads(Path("again/evaluation.json").read_text())["versions"]
    assert versions["numpy"] == np.__version__
    assert run_cli("evaluate", "--from", "again", "--seed", 0).status == 2

    shutil.move("project/voices", "moved")
    assert "no corpus at 'voices'" in run_cli("evaluate", "--from", "again").status
    assert run_cli("evaluate", "moved", "--from", "again") == original


def test_repeat_evaluation_names_each_differing_input(rng):
    spklib.evaluate("voices", baseline("mfcc", order=2), noise=Path("cafe.wav"), **OPTIONS)
    write_audio(Path("cafe.wav"), rng.normal(0, 0.1, 8000))
    write_audio(Path("voices/anna/0.wav"), synthesize_speech("anna", 5))
    Path("voices/ben/1.wav").rename("voices/ben/2.wav")
    with pytest.raises(spklib.SpklibError) as exc_info:
        spklib.repeat_evaluation("results", systems="mfcc24")
    assert str(exc_info.value).split("; ")[1:] == [
        "changed in the corpus: anna/0.wav",
        "missing in the corpus: ben/1.wav",
        "added in the corpus: ben/2.wav",
        "changed in the systems: mfcc24",
        "changed in the conditions: clean / cafe.wav 10 dB.",
    ]


def test_repeat_evaluation_takes_user_code_again_and_detects_its_change(read_files):
    system = spklib.System("mine", mfcc, back_end="cosine")
    spklib.evaluate("voices", system, **OPTIONS)
    original_files = read_files(Path("results"))
    with pytest.raises(spklib.SpklibError, match=r"Python object 'mine'.*systems=\.\.\."):
        spklib.repeat_evaluation("results")
    assert spklib.repeat_evaluation("results", systems=system).attrs["differing_files"] == []
    edited_system = spklib.System("mine", lambda *args: mfcc(*args)[:, :5], back_end="cosine")
    table = spklib.repeat_evaluation("results", systems=edited_system)
    assert "trials.csv" in table.attrs["differing_files"]
    assert read_files(Path("results")) == original_files


@pytest.mark.parametrize("text", ['{"spklib": "0.2.0", "request": {}, "files": {}}', "[]", "{"])
def test_repeat_evaluation_rejects_record_without_options(text):
    Path("evaluation.json").write_text(text)
    with pytest.raises(spklib.SpklibError, match="does not list the evaluation's options"):
        spklib.repeat_evaluation(".")


def test_evaluate_trains_ubm_on_background_and_rejects_trials_in_it():
    for name, background in {"own": None, "other": "demo:2"}.items():
        spklib.evaluate("voices", "gmm-ubm", background=background, **OPTIONS | {"out": name})
    assert Path("own/trials.csv").read_text() != Path("other/trials.csv").read_text()
    with pytest.raises(spklib.SpklibError, match="must contain no trial"):
        spklib.evaluate("voices", "gmm-ubm", background="voices", **OPTIONS)


def test_evaluate_rejects_background_with_reencoded_trials():
    for path in Path("voices").glob("*/*.wav"):
        Path("copies", path.parent.name).mkdir(parents=True, exist_ok=True)
        soundfile.write(f"copies/{path.parent.name}/{path.stem}.ogg", *soundfile.read(path))
    with pytest.raises(spklib.SpklibError, match=r"must contain no trial, .* anna/\d\.ogg"):
        spklib.evaluate("voices", "gmm-ubm", background="copies", **OPTIONS)
