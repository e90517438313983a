"""Model files: round trips, migration, corruption, and protection of existing files."""

import json
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from spklib import SpklibError, System, enroll, load_model, save_model
from spklib.features import mfcc, observation
from spklib.models import ica
from spklib.systems import Mixtures, baseline, gtf_ica, storage
from spklib.systems.zhang import Cepstra, Observation
from spklib.waveform import normalize_rms

from helpers import synthesize_speech


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    save_model(enroll("demo:2", "mfcc12"), path)
    return path


@pytest.fixture
def signals(rng):
    return {name: rng.laplace(size=8000) for name in ("anna", "ben")}


@dataclass(frozen=True)
class ScaledFrontEnd:
    """A user-defined front end."""

    factor: object = 2.0

    def __call__(self, signal, rate):
        return mfcc(signal, rate) * np.asarray(self.factor)


def copy_with_header(source_path, target_path, **overrides):
    with zipfile.ZipFile(source_path) as source, zipfile.ZipFile(target_path, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if "json" in name:
                content = json.dumps(json.loads(content) | overrides)
            target.writestr(name, content)
    return target_path


@pytest.mark.parametrize("name", ["gtf-ica", "mfcc12-delta-gabor", "mfcc24", "noise-matched"])
def test_load_model_reads_format_1_and_identifies_speakers(name):
    """Each file has two synthetic speakers. Never regenerate them: they represent users' files."""
    model = load_model(Path(__file__).with_name("format-1") / f"{name}.npz")
    decimation_factor = 16000 // model.system.rate
    clips = [synthesize_speech(speaker, 99)[::decimation_factor] for speaker in model.speakers]
    assert model.system.name == name
    assert model.score(clips).argmax(axis=1).tolist() == [0, 1]


def test_load_model_migrates_format_1_noise_matched_threshold(tmp_path):
    model = load_model(Path(__file__).with_name("format-1") / "noise-matched.npz")
    clips = [synthesize_speech(speaker, 99) for speaker in (*model.speakers, "a stranger")]
    scores = model.score(clips)
    assert (scores.max(axis=1) >= model.threshold).tolist() == [True, True, False]
    save_model(model, tmp_path / "migrated.npz")
    assert (load_model(tmp_path / "migrated.npz").score(clips) == scores).all()


@pytest.mark.parametrize("default_keep_dc", [False, True])
def test_load_model_migrates_format_1_gtf_ica_without_dc_bin(default_keep_dc, monkeypatch):
    other_defaults = Observation.__init__.__defaults__[:-1]
    monkeypatch.setattr(Observation.__init__, "__defaults__", (*other_defaults, default_keep_dc))
    assert Observation().keep_dc is default_keep_dc
    model = load_model(Path(__file__).with_name("format-1") / "gtf-ica.npz")
    clips = [synthesize_speech(speaker, 99) for speaker in model.speakers]
    for clip, scores in zip(clips, model.score(clips), strict=True):
        x = observation(normalize_rms(clip), 16000, keep_dc=False)
        assert (
            scores == -ica.dependence(model.parameters["unmixing"], ica.compute_covariance(x))
        ).all()
    # The scores of spklib 0.1.0. The filterbank's float32 rounding depends on the processor.
    expected_scores = [
        [-1.1057259726499495, -7.819823119729996],
        [-10.941754807165417, -3.347985457809454],
    ]
    np.testing.assert_allclose(model.score(clips), expected_scores, rtol=2e-3)


@pytest.mark.parametrize(
    "system",
    [
        gtf_ica(channels=8, keep_dc=True),
        gtf_ica(channels=8, keep_dc=False),
        baseline("plp", order=np.int64(2)),
        System("custom pairing", Observation(8, "energy"), Mixtures(2), rate=8000),
    ],
    ids=["with DC", "without DC", "NumPy setting", "custom pairing"],
)
def test_save_model_round_trip_preserves_system_and_scores(system, signals, tmp_path):
    model = system.enroll(signals)
    save_model(model, tmp_path / "model.npz")
    loaded_model = load_model(tmp_path / "model.npz")
    assert (loaded_model.system, loaded_model.speakers) == (system, model.speakers)
    assert (loaded_model.score([signals["anna"]]) == model.score([signals["anna"]])).all()


def test_save_model_writes_no_pickle(model_path):
    with np.load(model_path, allow_pickle=False) as archive:
        assert archive["means"].shape == (2, 16, 12)


@given(st.floats(0, 0.999))
def test_load_model_rejects_or_restores_truncated_or_altered_file(model_path, relative_offset):
    content = bytearray(model_path.read_bytes())
    corrupt_path = model_path.with_name("altered.npz")
    offset = int(relative_offset * len(content))
    corrupt_path.write_bytes(content[:offset])
    with pytest.raises(SpklibError, match="is corrupt"):
        load_model(corrupt_path)
    content[offset] ^= 0x55
    corrupt_path.write_bytes(content)
    try:
        loaded_model = load_model(corrupt_path)
    except SpklibError:
        return
    np.testing.assert_equal(loaded_model.parameters, load_model(model_path).parameters)


@pytest.fixture(scope="module")
def large_model_path(model_path):
    """Save arrays that exceed zipfile's read buffer, so that reading a header checks no CRC."""
    path = model_path.with_name("large.npz")
    save_model(replace(load_model(model_path), parameters={"means": np.arange(1000.0)}), path)
    return path


@seed(0)
@settings(max_examples=500)
@given(st.data())
def test_load_model_rejects_or_restores_file_with_flipped_bit(large_model_path, data):
    content = bytearray(large_model_path.read_bytes())
    with zipfile.ZipFile(large_model_path) as archive:
        header_offsets = [member.header_offset for member in archive.infolist()]
        directory_offset = archive.start_dir
    offsets = st.one_of(  # any byte, but most often one that a parser reads
        st.integers(0, len(content) - 1),
        st.integers(directory_offset, len(content) - 1),
        *(st.integers(offset, offset + 200) for offset in header_offsets),
    )
    content[data.draw(offsets)] ^= 1 << data.draw(st.integers(0, 7))
    corrupt_path = large_model_path.with_name("flipped.npz")
    corrupt_path.write_bytes(content)
    try:
        loaded_model = load_model(corrupt_path)
    except SpklibError:
        return
    expected = load_model(large_model_path)
    assert (loaded_model.system, loaded_model.speakers) == (expected.system, expected.speakers)
    np.testing.assert_equal(loaded_model.parameters, expected.parameters)


def test_load_model_rejects_corrupt_array_header(large_model_path, tmp_path):
    content = bytearray(large_model_path.read_bytes())
    content[content.index(b"(1000,), }") + 9] ^= 1  # the closing brace
    (tmp_path / "corrupt.npz").write_bytes(content)
    with pytest.raises(SpklibError, match="is corrupt"):
        load_model(tmp_path / "corrupt.npz")


def test_save_model_never_replaces_real_speakers_with_synthetic(model_path, tmp_path):
    synthetic_model = load_model(model_path)
    real_model = replace(synthetic_model, speakers=("anna", "synthetic-002"))
    path = tmp_path / "model.npz"
    path.touch()
    for model in (synthetic_model, synthetic_model, real_model, real_model):
        save_model(model, path)
    with pytest.raises(SpklibError, match="model of real speakers"):
        save_model(synthetic_model, path)
    assert load_model(path).speakers == real_model.speakers


def test_load_model_rejects_invalid_newer_edited_and_oversized_files(
    model_path, tmp_path, monkeypatch
):
    np.savez(tmp_path / "foreign.npz", x=np.ones(3))
    expected_messages = {
        tmp_path / "foreign.npz": "not a spklib model",
        tmp_path / "missing.npz": "No such file",
        copy_with_header(
            model_path, tmp_path / "new.npz", version=storage.FORMAT_VERSION + 1
        ): "newer format",
        copy_with_header(model_path, tmp_path / "edited.npz", speakers=["b", "a"]): "is corrupt",
    }
    for path, expected_message in expected_messages.items():
        with pytest.raises(SpklibError, match=expected_message):
            load_model(path)
    monkeypatch.setattr(storage, "MAX_MODEL_BYTES", 1000)
    with pytest.raises(SpklibError, match="more than the limit"):
        load_model(model_path)


def test_save_model_preserves_existing_file_when_interrupted(model_path, monkeypatch):
    original_content = model_path.read_bytes()
    model = load_model(model_path)

    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "save", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_model(model, model_path)
    assert model_path.read_bytes() == original_content
    assert not list(model_path.parent.glob(".*"))


def test_save_model_does_not_overwrite_non_model_file(model_path, tmp_path):
    (text_path := tmp_path / "notes.txt").write_text("custom")
    with pytest.raises(SpklibError, match="not a model"):
        save_model(load_model(model_path), text_path)
    assert text_path.read_text() == "custom"


def test_save_model_rejects_user_defined_front_end(tmp_path):
    with pytest.raises(SpklibError, match="user-defined code"):
        save_model(enroll("demo:2", System("custom", mfcc)), tmp_path / "custom.npz")


@pytest.mark.parametrize(
    "module_name", ["my_script", "spklib.systems.custom", "spklib.systems.zhang"]
)
def test_save_model_accepts_component_only_if_registered(
    module_name, signals, tmp_path, monkeypatch
):
    monkeypatch.setattr(ScaledFrontEnd, "__module__", module_name)
    model = System("custom", ScaledFrontEnd(), Mixtures(2)).enroll(signals)
    path = tmp_path / "custom.npz"
    with pytest.raises(SpklibError, match=r"ScaledFrontEnd is user-defined code.*registry\.py"):
        save_model(model, path)
    assert not path.exists()
    with monkeypatch.context() as patch:
        # Simulate an entry in the registry.
        patch.setitem(storage._COMPONENT_TYPES_BY_NAME, "ScaledFrontEnd", ScaledFrontEnd)
        save_model(model, path)
        assert load_model(path).system == model.system
    with pytest.raises(SpklibError, match="component ScaledFrontEnd is not in this version"):
        load_model(path)


def test_save_model_rejects_model_that_cannot_be_loaded(signals, tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class DerivedFieldFrontEnd:
        width: int = field(default=2, init=False)

    class SystemSubclass(System):
        pass

    monkeypatch.setitem(storage._COMPONENT_TYPES_BY_NAME, "ScaledFrontEnd", ScaledFrontEnd)
    monkeypatch.setitem(
        storage._COMPONENT_TYPES_BY_NAME, "DerivedFieldFrontEnd", DerivedFieldFrontEnd
    )
    model = baseline("mfcc", order=2).enroll(signals)
    same_name_subclass = type("Cepstra", (Cepstra,), {})
    overrides_by_message = {
        "Cepstra is user-defined code": {"system": System("custom", same_name_subclass("mfcc"))},
        "ScaledFrontEnd.factor must be a number": {
            "system": System("custom", ScaledFrontEnd(np.ones(24)))
        },
        "DerivedFieldFrontEnd does not accept the stored settings": {
            "system": System("custom", DerivedFieldFrontEnd())
        },
        "cannot be rebuilt from its settings": {
            "system": SystemSubclass("custom", Cepstra("mfcc"))
        },
        "'tree' must hold numbers or strings": {"parameters": {"tree": {"depth": 2}}},
        "parameter 'frames' differ in shape": {"parameters": {"frames": [[1], [1, 2]]}},
        "Parameter names must be str; got 0": {"parameters": {0: np.ones(2)}},
        "Speaker names must be str": {"speakers": (Path("anna"), Path("ben"))},
    }
    for expected_message, overrides in overrides_by_message.items():
        with pytest.raises(SpklibError, match=f"cannot be saved.*{expected_message}"):
            save_model(replace(model, **overrides), tmp_path / "custom.npz")
    assert not list(tmp_path.iterdir())
