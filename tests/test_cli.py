"""The command-line interface: JSON output, exit status, and errors without a traceback."""

import json
import subprocess
import sys

import pytest

from spklib.corpus.sources import write_demo_corpus
from spklib.systems import SYSTEMS


@pytest.fixture(scope="module")
def corpus_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cli") / "corpus"
    write_demo_corpus(directory, speaker_count=3, session_seconds=25)
    (directory / "synthetic-001/1/notes.wav").write_text("not audio")
    return directory


def test_corpus_command_lists_speakers_and_skipped_files(run_cli, corpus_directory):
    summary = json.loads(run_cli("corpus", corpus_directory, "--json").out)
    assert summary["speakers"]["synthetic-001"] | {"seconds": 0} == {
        "recordings": 14,
        "sessions": 2,
        "seconds": 0,
    }
    assert [entry["file"] for entry in summary["skipped"]] == ["synthetic-001/1/notes.wav"]
    assert "not audio" in run_cli("corpus", corpus_directory).out


def test_corpus_command_counts_non_audio_files(run_cli, tmp_path):
    write_demo_corpus(tmp_path, speaker_count=2, session_seconds=3)
    (tmp_path / "notes.txt").write_text("text")
    assert "Ignored files that are not audio: 1 .txt" in run_cli("corpus", tmp_path).out


def test_evaluate_command_defaults_to_cross_session_split_and_logs_it(
    run_cli, corpus_directory, caplog
):
    arguments = ["evaluate", corpus_directory, "--system", "mfcc24", "--json"]
    (cross_session_row,) = json.loads(run_cli(*arguments).out)
    assert cross_session_row.keys() >= {"system", "trials", "correct", "rate", "ci_low", "ci_high"}
    assert cross_session_row["rate"] == pytest.approx(
        100 * cross_session_row["correct"] / cross_session_row["trials"]
    )
    assert "cross-session split" in caplog.text
    (noisy_row,) = json.loads(run_cli(*arguments, "--noise", "white", "--snr", "0").out)
    assert noisy_row["rate"] < cross_session_row["rate"]


def test_evaluate_command_gives_higher_same_session_accuracy_on_real_speech(
    run_cli, shared_data_directory
):
    corpus = shared_data_directory / "librispeech-small"
    arguments = ["evaluate", corpus, "--system", "mfcc24", "--json"]
    (cross_session_row,) = json.loads(run_cli(*arguments).out)
    (same_session_row,) = json.loads(run_cli(*arguments, "--split", "same-session").out)
    (noisy_row,) = json.loads(run_cli(*arguments, "--noise", "white", "--snr", "5").out)
    assert noisy_row["rate"] < cross_session_row["rate"] < same_session_row["rate"]


@pytest.mark.parametrize(("system", "expected_known"), [("noise-matched", True), ("mfcc24", None)])
def test_identify_command_prints_json_record_per_file(
    run_cli, corpus_directory, tmp_path, system, expected_known
):
    assert (
        run_cli("enroll", corpus_directory, "--out", tmp_path / "model", "--system", system).status
        == 0
    )
    valid_file = corpus_directory / "synthetic-002/1/003.flac"
    invalid_file = corpus_directory / "synthetic-001/1/notes.wav"
    result = run_cli("identify", tmp_path / "model", invalid_file, valid_file, "--json")
    error_record, record = json.loads(result.out)
    assert (result.status, error_record.keys()) == (1, {"file", "error"})
    assert record.keys() == {"file", "speaker", "known", "ranking"}
    assert record["speaker"] == "synthetic-002"
    assert record["known"] is expected_known
    assert len(record["ranking"]) == 3
    assert ("closed set" in run_cli("identify", tmp_path / "model", valid_file).out) == (
        expected_known is None
    )


def test_enroll_command_does_not_overwrite_real_model_with_synthetic_model(run_cli, tmp_path):
    corpus_directory = write_demo_corpus(tmp_path / "corpus", speaker_count=2, session_seconds=7)
    (corpus_directory / "synthetic-001").rename(corpus_directory / "anna")
    options = ["--system", "mfcc12", "--out", tmp_path / "model"]
    for corpus in ("demo:2", "demo:2", corpus_directory, corpus_directory):
        assert run_cli("enroll", corpus, *options).status == 0
    original_bytes = (tmp_path / "model").read_bytes()
    assert "real speakers" in run_cli("enroll", "demo:2", *options).status
    assert (tmp_path / "model").read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("command", "expected_error"),
    [
        ("corpus nowhere", "no corpus at"),
        ("corpus .", "No audio"),
        ("evaluate demo:1", "one speaker"),
        ("evaluate demo:3 --system mfcc", "mfcc24"),
        ("evaluate demo:3 --snr 5", "snr=5 requires noise"),
        ("evaluate demo:3 --noise pink", "not a file"),
        ("evaluate demo:3 --noise white --snr nan", "SNR"),
        ("evaluate demo:3 --speakers 4", "4 speakers are needed"),
        ("evaluate demo:3 --train-seconds 500", "Too little speech"),
        ("evaluate demo:3 --split random", "cross-session"),
        ("evaluate demo:3 --jobs 0", "jobs"),
        ("enroll demo:2 --out .", "is a directory"),
        ("enroll demo:2 --out m --rate 100", "8000"),
        ("identify missing.npz a.wav", "missing.npz"),
        ("report .", "contains no results"),
        ("reproduce --only 99", "no notebook"),
        ("reproduce --set snrz=5", "Did you mean snr"),
        ("reproduce --set 03.snr=5", "not a parameter of 03"),
        ("reproduce --only 03 --set 05.snr=5", "not being run"),
        ("reproduce --set orders=many", "orders cannot be"),
        ("reproduce --set orders=4096", "order 4096 cannot be met"),
        ("reproduce --set factory_noise=missing.wav", "missing.wav"),
        ("reproduce --config missing.yaml", "missing.yaml"),
        ("reproduce --corpus librispeech", "download the archive manually"),
        ("sweep zhang --grid channels=8", "a sweep takes one"),
        ("sweep 07 --grid chanels=8", "Did you mean channels"),
    ],
)
def test_main_reports_user_error_in_one_line_and_writes_no_files(
    run_cli, tmp_path, monkeypatch, command, expected_error
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SPKLIB_FIGURES")
    result = run_cli(*command.split())
    assert expected_error in result.status
    assert "\n" not in result.status
    assert not list(tmp_path.iterdir())


def test_cli_import_loads_no_numerical_library():
    code = "import sys, spklib.cli; print({'numpy', 'pandas', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_enroll_help_lists_every_system(run_cli):
    """The help text is a literal, since importing the registry would import NumPy."""
    help_text = "".join(run_cli("enroll", "--help").out.split())
    assert [name for name in SYSTEMS if name not in help_text] == []
