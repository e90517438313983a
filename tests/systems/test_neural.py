"""The system neural, with stub ONNX encoders and a loopback server as the model hub."""

import hashlib
import json
import os
import subprocess
import sys
import tomllib
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from spklib import SpklibError, enroll, evaluate, identify, load_model, save_model
from spklib.features.fbank import compute_kaldi_fbank
from spklib.models import encoder
from spklib.noise.telephone import simulate_telephone_channel
from spklib.papers import extensions
from spklib.systems import SYSTEMS, neural, pretrained
from spklib.systems.neural import N_QUALITY_MEASURES
from spklib.waveform import normalize_rms

from helpers import serve_http, synthesize_speech, write_audio

SPEAKERS = ("anna", "ben", "cleo")
NON_TARGET = "stranger"  # the name seeds the synthetic speaker
STUB_MAX_MARGIN = 0.5
ONNX_GRAPH_TEMPLATE = """
<ir_version: 8, opset_import: ["" : 13]>
stub (float[batch, frames, {n_bands}] x) => (float[batch, 192] embedding) {{
    cepstra = MatMul(x, weights)
    magnitudes = Abs(cepstra)
    mean_magnitudes = ReduceMean<axes = [1], keepdims = 0>(magnitudes)
    log_magnitudes = Log(mean_magnitudes)
    embedding = Sub(log_magnitudes, offsets)
}}
"""


def write_encoder(path, seed=0, n_bands=80):
    """Write a network whose embedding is the centered log mean absolute deviation of cepstra."""
    dct_basis = np.cos(np.pi * np.outer(np.arange(n_bands) + 0.5, np.linspace(1, 79, 192)) / 80)
    weights = dct_basis + np.random.default_rng(seed).normal(0, 0.01, dct_basis.shape)
    cohort_signals = (synthesize_speech(f"other {index}", 0) / 4 for index in range(12))
    fbanks = (compute_kaldi_fbank(signal)[:, :n_bands] for signal in cohort_signals)
    offsets = np.mean([np.log(abs((x - x.mean(0)) @ weights).mean(0)) for x in fbanks], axis=0)
    model = onnx.parser.parse_model(ONNX_GRAPH_TEMPLATE.format(n_bands=n_bands))
    for name, array in {"weights": weights, "offsets": offsets}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype("f"), name))
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("neural")
    for name in SPEAKERS:
        write_audio(
            directory / "speakers" / name / "speech.wav", synthesize_speech(name, *range(5))
        )
    for name in (*SPEAKERS, NON_TARGET):
        write_audio(directory / f"{name}.wav", synthesize_speech(name, 8, 9))
    write_encoder(directory / "stub.onnx")
    write_encoder(directory / "other.onnx", seed=1)
    return directory


@pytest.fixture(autouse=True)
def stub_encoder_path(data_directory, monkeypatch):
    monkeypatch.setenv("SPKLIB_ENCODER", str(data_directory / "stub.onnx"))
    encoder._load_encoder.cache_clear()
    yield data_directory / "stub.onnx"
    encoder._load_encoder.cache_clear()


@pytest.fixture
def stub_pretrained_parameters(monkeypatch):
    """Replace the pretrained parameters with ones that match the stub encoder."""
    weights = np.zeros((4, 1 + N_QUALITY_MEASURES))
    weights[:, 0] = [-8, 0, 20, 0]
    parameters = pretrained.load_parameters("neural") | {
        "signature": encoder.get_encoder().signature,
        "centre": np.zeros(192),
        "calibration": weights,
        "threshold_margins": np.array([[1, STUB_MAX_MARGIN, 0, 0], [3, 0, 0, 0]]),
    }
    monkeypatch.setattr(pretrained, "load_parameters", {"neural": parameters}.get)


def test_encoder_centers_input_and_returns_unit_embedding(stub_encoder_path, rng):
    tensors = onnx.load(stub_encoder_path).graph.initializer
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}
    fbank = rng.normal(3, 1, (120, 80))
    expected = np.log(abs((fbank - fbank.mean(0)) @ arrays["weights"]).mean(0)) - arrays["offsets"]
    actual = encoder.get_encoder()(fbank)
    np.testing.assert_allclose(actual, expected / np.linalg.norm(expected), atol=1e-5)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_identify_accepts_targets_and_rejects_non_target(
    data_directory, stub_pretrained_parameters, tmp_path
):
    save_model(enroll(data_directory / "speakers", "neural"), tmp_path / "model")
    results = identify(
        tmp_path / "model", [data_directory / f"{name}.wav" for name in (*SPEAKERS, NON_TARGET)]
    )
    assert [result.speaker if result.known else None for result in results] == [*SPEAKERS, None]
    assert results.threshold == pytest.approx(np.log(3))


def test_enroll_accepts_one_speaker_only_with_neural(
    data_directory, stub_pretrained_parameters, tmp_path
):
    (tmp_path / "manifest.csv").write_text(
        f"path,speaker\n{data_directory}/speakers/anna/speech.wav,anna\n"
    )
    model = enroll(tmp_path / "manifest.csv", "neural")
    target, *non_targets = identify(
        model, [data_directory / f"{name}.wav" for name in SPEAKERS], timeline=True
    )
    assert (model.threshold, target.known) == (STUB_MAX_MARGIN, True)
    assert {turn.speaker for turn in target.turns} == {"anna"}
    assert all(result.ranking[0][1] < target.ranking[0][1] for result in non_targets)
    with pytest.raises(SpklibError, match=r"one speaker, anna.*neural"):
        enroll(tmp_path / "manifest.csv")


def test_pool_offsets_scores_of_child_among_adults(monkeypatch, rng):
    """Half of the cohort's real children are non-target trials, and one of them is enrolled."""
    parameters = pretrained.load_parameters("neural") | {
        "signature": encoder.get_encoder().signature
    }
    parameters["cohort_segments"], children = np.array_split(parameters["cohort_segments"], 2)
    monkeypatch.setattr(pretrained, "load_parameters", {"neural": parameters}.get)
    quality_measures = children[0, :N_QUALITY_MEASURES]
    # The adults are random embeddings around the mean of the development set.
    adults = [np.r_[quality_measures, rng.normal(parameters["centre"], 0.07)] for _ in range(2)]
    back_end = neural().back_end
    false_acceptances = {"offsets": [], "none": []}
    for index, child in enumerate(children):
        speakers = [
            {"voices": np.tile(row[N_QUALITY_MEASURES:], (2, 1)), "traits": 0.0, "samples": row}
            for row in (child, *adults)
        ]
        model = back_end.pool(speakers, 0)
        assert model["score_offsets"][1:].tolist() == [0, 0]
        earlier_model = {key: value for key, value in model.items() if key != "score_offsets"}
        for name, arrays in {"offsets": model, "none": earlier_model}.items():
            is_accepted = back_end.score(arrays, children[:, None])[:, 0] >= model["threshold"]
            assert is_accepted[index]
            false_acceptances[name] += list(np.delete(is_accepted, index))
    assert np.mean(false_acceptances["offsets"]) < 0.05 < np.mean(false_acceptances["none"])


def test_identify_returns_cosines_without_threshold_for_custom_encoder(data_directory):
    model = enroll(data_directory / "speakers", "neural")
    results = identify(model, [data_directory / f"{name}.wav" for name in SPEAKERS])
    assert [(result.speaker, result.known) for result in results] == [
        (name, None) for name in SPEAKERS
    ]
    assert all(abs(score) <= 1 for result in results for _, score in result.ranking)


def test_identify_scores_narrowband_trial_against_wideband_model(data_directory, tmp_path):
    signal = simulate_telephone_channel(synthesize_speech("ben", 8, 9), 16000)[::2]
    write_audio(tmp_path / "call.wav", signal, 8000)
    model = enroll(data_directory / "speakers", "neural")
    assert (model.system.rate, model.parameters["traits"].max().round()) == (16000, 0)
    assert identify(model, tmp_path / "call.wav")[0].speaker == "ben"


def test_enroll_uses_8khz_when_one_speaker_is_narrowband(data_directory, tmp_path):
    signal = simulate_telephone_channel(synthesize_speech("dan", *range(5)), 16000)[::2]
    write_audio(tmp_path / "dan.wav", signal, 8000)
    rows = [f"{data_directory}/speakers/{name}/speech.wav,{name}" for name in SPEAKERS]
    (tmp_path / "manifest.csv").write_text("\n".join(["path,speaker", *rows, "dan.wav,dan"]))
    model = enroll(tmp_path / "manifest.csv", "neural")
    assert (model.system.rate, model.parameters["traits"].min()) == (8000, 1)
    assert identify(model, data_directory / "cleo.wav")[0].speaker == "cleo"


@pytest.fixture
def wideband_signal(speech_signal):
    """Synthetic speech with pre-emphasis, which raises its weak bands above 4 kHz."""
    return normalize_rms(np.diff(speech_signal, prepend=speech_signal[0]))


@pytest.mark.parametrize("fixture_name", ["wideband_signal", "real_speech_signal"])
def test_quality_measures_track_duration_snr_and_bandwidth(fixture_name, request, rng):
    def compute_quality_measures(signal):
        return neural().compute_trial_features(signal)[0, :N_QUALITY_MEASURES]

    signal = request.getfixturevalue(fixture_name)
    duration_factor, snr_proxy, narrowband_score = compute_quality_measures(signal)
    assert compute_quality_measures(signal[:16000])[0] > 2 * duration_factor
    assert compute_quality_measures(signal + rng.normal(size=len(signal)))[1] < snr_proxy / 1.5
    assert narrowband_score == 0
    assert compute_quality_measures(simulate_telephone_channel(signal, 16000))[2] == 1


def test_compute_trial_features_splits_long_signal_into_segments(speech_signal):
    assert len(neural().compute_trial_features(np.tile(speech_signal, 12))) == 12


@pytest.mark.parametrize("file_name", ["other.onnx", None])
def test_load_model_rejects_different_encoder_without_download(
    data_directory, file_name, monkeypatch, tmp_path
):
    save_model(enroll(data_directory / "speakers", "neural"), tmp_path / "model")
    monkeypatch.setenv("SPKLIB_ENCODER", str(data_directory / file_name) if file_name else "")
    with pytest.raises(SpklibError, match=r"another encoder.*set SPKLIB_ENCODER to that file"):
        load_model(tmp_path / "model")


def test_neural_cache_key_depends_on_encoder(data_directory, monkeypatch):
    original_system = neural()
    monkeypatch.setenv("SPKLIB_ENCODER", str(data_directory / "other.onnx"))
    assert original_system.is_builtin
    assert repr(neural()) != repr(original_system)


def test_format_encoder_notes_reports_unpublished_encoder(monkeypatch):
    system = neural()
    (message,) = extensions.format_encoder_notes([system])
    assert "not the published file" in message
    monkeypatch.setattr(extensions, "ENCODER_CHECKSUM", system.back_end.encoder)
    assert extensions.format_encoder_notes([system]) == []


def test_evaluate_runs_neural_only_on_request():
    assert "neural" not in SYSTEMS
    assert evaluate("demo:3", "neural", split="same-session")["rate"].item() > 70


@pytest.mark.parametrize("fault", ["missing", "text", "wrong input", "directory"])
def test_neural_reports_path_of_invalid_encoder(fault, monkeypatch, tmp_path, capfd):
    path = tmp_path / "custom.onnx"
    create_by_fault = {
        "missing": lambda: None,
        "text": partial(path.write_text, "version 1"),
        "wrong input": partial(write_encoder, path, n_bands=40),
        "directory": path.mkdir,
    }
    create_by_fault[fault]()
    monkeypatch.setenv("SPKLIB_ENCODER", str(path))
    with pytest.raises(SpklibError, match=r"custom\.onnx cannot be used"):
        neural()
    assert capfd.readouterr().err == ""


def test_neural_reports_missing_onnxruntime_extra(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(SpklibError, match="'neural' extra"):
        neural()


@pytest.mark.parametrize("version", ["1.9.0", "1.28.0", "1.31.2"])
def test_neural_rejects_old_onnxruntime(monkeypatch, tmp_path, version):
    monkeypatch.setenv("SPKLIB_ENCODER", str(tmp_path / "a.onnx"))
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr("onnxruntime.__version__", version)
    with pytest.raises(SpklibError, match=rf"1\.32 or later.*{version} is installed.*--upgrade"):
        neural()


def test_min_onnxruntime_version_matches_pyproject():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    expected = f"onnxruntime>={encoder.MIN_ONNXRUNTIME_VERSION}; python_version < '3.15'"
    assert expected in project["optional-dependencies"]["neural"]


class HubHandler(SimpleHTTPRequestHandler):
    """Serves files with the hub's metadata headers, or responds with `server.error_status`."""

    def send_head(self):
        self.server.requests.append((self.path, self.headers))
        if self.server.error_status:
            return self.send_error(self.server.error_status)
        return super().send_head()

    def end_headers(self):
        self.send_header("X-Repo-Commit", encoder.ENCODER_REVISION)
        self.send_header("ETag", '"stub"')
        super().end_headers()


@pytest.fixture
def hub_server(tmp_path):
    with serve_http(partial(HubHandler, directory=tmp_path / "site")) as server:
        server.requests = []
        server.error_status = None
        yield server


@pytest.fixture
def served_encoder_path(stub_encoder_path, hub_server, monkeypatch, tmp_path):
    """Serve the stub encoder at the published file's URL, and return the served file's path."""
    repository = tmp_path / "site" / encoder.ENCODER_REPOSITORY
    path = repository / "resolve" / encoder.ENCODER_REVISION / encoder.ENCODER_FILE_NAME
    path.parent.mkdir(parents=True)
    path.write_bytes(stub_encoder_path.read_bytes())
    checksum = hashlib.sha256(stub_encoder_path.read_bytes()).hexdigest()
    monkeypatch.setattr(encoder, "ENCODER_CHECKSUM", f"sha256:{checksum}")
    monkeypatch.setenv("HF_ENDPOINT", hub_server.url)
    monkeypatch.setenv("SPKLIB_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SPKLIB_ENCODER")
    return path


def test_enroll_downloads_encoder_only_once(served_encoder_path, data_directory, run_cli, tmp_path):
    model_path = tmp_path / "model"
    options = ("--system", "neural", "--out", model_path)
    assert run_cli("enroll", data_directory / "speakers", *options).status == 0
    served_encoder_path.unlink()
    assert run_cli("download", "encoder").out.strip() == str(
        tmp_path / "data" / encoder.ENCODER_FILE_NAME
    )
    (result,) = json.loads(
        run_cli("identify", model_path, data_directory / "ben.wav", "--json").out
    )
    assert result["speaker"] == "ben"


@pytest.mark.parametrize("fault", ["wrong checksum", "could not be downloaded"])
def test_download_encoder_failure_lists_alternatives_and_leaves_no_file(
    served_encoder_path, fault, run_cli, tmp_path
):
    served_encoder_path.unlink()
    if fault == "wrong checksum":
        served_encoder_path.write_text("something else")
    message = run_cli("download", "encoder").status
    assert all(keyword in message for keyword in (fault, "SPKLIB_ENCODER", "noise-matched"))
    assert list((tmp_path / "data").iterdir()) == []


@pytest.mark.parametrize("status", [403, 404, 429])
def test_download_encoder_error_includes_http_status(
    served_encoder_path, hub_server, status, monkeypatch, tmp_path
):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # the backoff between retries
    hub_server.error_status = status
    with pytest.raises(SpklibError, match=rf"^[^\n]*\b{status} [^\n]*$") as exc_info:
        encoder.download_encoder()
    assert f"manually into {tmp_path / 'data'}" in str(exc_info.value)


def test_download_encoder_verifies_existing_file_without_request(
    served_encoder_path, hub_server, tmp_path
):
    path = tmp_path / "data" / encoder.ENCODER_FILE_NAME
    path.parent.mkdir()
    path.write_bytes(served_encoder_path.read_bytes())
    assert encoder.download_encoder() == path
    path.write_text("custom")
    with pytest.raises(SpklibError, match=r"wrong checksum\. Delete or move it away"):
        encoder.download_encoder()
    assert (path.read_text(), hub_server.requests) == ("custom", [])


def run_download_command():
    """Run in a new process, because huggingface_hub reads its environment variables on import."""
    command = [sys.executable, "-m", "spklib", "download", "encoder"]
    return subprocess.run(command, capture_output=True, text=True)


def test_download_encoder_honors_offline_mode(served_encoder_path, hub_server, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    result = run_download_command()
    assert (result.returncode, hub_server.requests) == (1, [])
    assert "HF_HUB_OFFLINE" in result.stderr


def test_download_encoder_sends_no_token_or_telemetry(
    served_encoder_path, hub_server, monkeypatch, tmp_path
):
    monkeypatch.setenv("HF_TOKEN", "placeholder")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY", raising=False)
    # The subprocess expects the checksum of the published file.
    assert "wrong checksum" in run_download_command().stderr
    sent_requests = {(path, headers["Authorization"]) for path, headers in hub_server.requests}
    assert sent_requests == {
        (f"/{served_encoder_path.relative_to(tmp_path / 'site').as_posix()}", None)
    }
