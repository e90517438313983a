"""Kaldi data folders, as recipes write them and as people edit them."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from spklib import SpklibError, audio, open_corpus
from spklib.corpus import ZHANG, draw_split
from spklib.corpus.kaldi import read_kaldi_directory
from spklib.corpus.recording import load_recording
from spklib.waveform import resample

CLEAN = {
    "wav.scp": "r1 my audio/1.wav\nr2 my audio/2.wav\n",
    "segments": "u1 r1 0 0.25\nu2 r1 0.25 -1\nu3 r2 0.00 -1.0 1\n",
    "utt2spk": "u1 007\nu2 NA\nu3 Zoë\n",
}


@pytest.fixture
def recipe(write_corpus_tree):
    """Return a function that writes a data folder two levels below its audio's paths."""
    folder = write_corpus_tree("my audio/1.wav", "my audio/2.wav") / "data/train"
    folder.mkdir(parents=True)

    def write_lists(lists):
        for name, text in lists.items():
            if text is not None:
                (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return folder

    return write_lists


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n"),
        lambda text: text.replace("ë", "e\u0308").replace("/", "\\").replace("0.", "0,"),
        lambda text: text + text,
    ],
)
def test_segments_are_stretches_with_channels_from_zero(recipe, save):
    folder = recipe({name: save(text) for name, text in CLEAN.items()})
    entries = read_kaldi_directory(folder).entries
    assert [(e.name, e.speaker, e.session, e.start, e.stop, e.channel) for e in entries] == [
        ("my audio/1.wav#t=0,0.25", "007", "r1", 0, 0.25, None),
        ("my audio/1.wav#t=0.25", "NA", "r1", 0.25, None, None),
        ("my audio/2.wav", "Zoë", "r2", 0, None, 2),
    ]
    assert all(entry.source.is_file() for entry in entries)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"wav.scp": "r1 raw.ark:17\n"}, "archive.*wav-copy"),
        ({"wav.scp": "r1 gone/1.wav\n"}, "gone/1.wav, are not in"),
        ({"wav.scp": "r1\n"}, "wav.scp: line 1 must be 'RECORDING PATH'"),
        ({"wav.scp": "r1 a.wav\nr1 b.wav\n"}, "lines 1 and 2 conflict for the key r1"),
        ({"utt2spk": None}, "utt2spk: the file cannot be opened"),
        ({"utt2spk": "\n"}, "empty"),
        ({"utt2spk": "u1 van Dyke\n"}, "line 1 must be 'UTTERANCE SPEAKER'"),
        ({"utt2spk": "u1 ann\nu2 Ann\n"}, "spell them alike"),
        ({"utt2spk": "u1 Zoë\n".encode("cp1252")}, "not UTF-8"),
        ({"segments": None}, "such as u1, is in wav.scp, and there is no file called segments"),
        ({"segments": "u1 r9 0 1\n"}, "line 1: wav.scp has no recording r9"),
        ({"segments": "u1 r1 2 1\n"}, "before its start"),
        ({"segments": "u1 r1 0 48000\n"}, "times are in seconds"),
        ({"segments": "u1 r1 0 1 A\n"}, "number from 0"),
    ],
)
def test_a_folder_that_cannot_be_read_names_the_cause(recipe, changes, cause):
    with pytest.raises(SpklibError, match=cause):
        open_corpus(recipe(CLEAN | changes))


def test_a_piped_command_is_refused_and_never_run(recipe, tmp_path):
    folder = recipe(CLEAN | {"wav.scp": f"r1 touch {tmp_path / 'ran'} |\n"})
    with pytest.raises(
        SpklibError, match=r"line 1 is a command.*Replace it with the audio file's path"
    ):
        open_corpus(folder / "wav.scp")
    assert not (tmp_path / "ran").exists()


def test_paths_that_lead_to_two_sets_of_files_are_refused(recipe, write_corpus_tree):
    write_corpus_tree("data/train/my audio/1.wav")
    with pytest.raises(SpklibError, match="could start at"):
        open_corpus(recipe(CLEAN))


def test_utterances_that_only_one_list_has_are_named(recipe):
    lists = {"wav.scp": CLEAN["wav.scp"], "utt2spk": "r1 anna\nr7 ben\n"}
    corpus = open_corpus(recipe(lists))
    assert [(r.speaker, r.session, r.duration_seconds) for r in corpus.recordings] == [
        ("anna", "", 0.5)
    ]
    assert set(dict(corpus.skipped_files)) == {"r2", "r7"}


def test_one_file_under_two_ids_is_one_session_and_shares_no_audio(recipe):
    lists = {
        "wav.scp": "a my audio/1.wav\nb ./my audio/1.wav\n",
        "segments": "u1 a 0.2 -1\nu2 b 0 0.35\n",
        "utt2spk": "u1 anna\nu2 anna\n",
    }
    (speaker,) = open_corpus(recipe(lists)).to_dataframe().itertuples()
    assert (speaker.sessions, speaker.seconds) == (1, pytest.approx(0.5, abs=0.011))


def test_a_speakers_recordings_stay_on_one_side(recipe, write_audio, synthesize_speech):
    calls = [(who, f"{who}{n}", n) for who in ("anna", "ben") for n in (0, 1)]
    for who, call, number in calls:
        write_audio(f"{call}.wav", synthesize_speech(who, 2 * number, 2 * number + 1))
    lists = {
        "wav.scp": "".join(f"{call} {call}.wav\n" for _, call, _ in calls),
        "segments": "".join(f"{c}-{n} {c} {n} {n + 1}\n" for _, c, _ in calls for n in range(6)),
        "utt2spk": "".join(f"{c}-{n} {who}\n" for who, c, _ in calls for n in range(6)),
    }
    sizes = {"split": "cross-session", "train_seconds": 3, "test_seconds": 1}
    table = draw_split(open_corpus(recipe(lists)), ZHANG, **sizes).to_dataframe()
    assert table.groupby("session").role.nunique().tolist() == [1, 1, 1, 1]


def test_a_dull_sound_among_a_files_segments_does_not_narrow_the_band(recipe, write_audio, rng):
    dull = resample(rng.uniform(-0.3, 0.3, 8000), 8000, 16_000)
    write_audio("talk.wav", np.r_[rng.uniform(-0.5, 0.5, 8000), dull])
    lists = {
        "wav.scp": "r talk.wav\n",
        "segments": "u1 r 0 0.5\nu2 r 0.5 1\nu3 r 1 1.4\n",
        "utt2spk": "u1 anna\nu2 anna\nu3 caller\n",
    }
    assert [r.sample_rate for r in open_corpus(recipe(lists)).recordings] == [16_000, 16_000, 8000]


SEGMENTS = st.lists(
    st.tuples(
        st.sampled_from(["007", "NA", "=1", "Zoë", "a,b", '"x', "1e3"]),
        st.integers(0, 99_999),
        st.none() | st.integers(1, 9999),
        st.none() | st.integers(0, 7),
    ),
    min_size=1,
    max_size=8,
)


@given(SEGMENTS, st.sampled_from([" ", "\t", "   "]), st.sampled_from(["\n", "\r\n"]), st.randoms())
def test_any_segments_come_back_as_written(tmp_path_factory, rows, gap, end, random):
    folder = tmp_path_factory.mktemp("kaldi")
    lists = {"wav.scp": [["r", f"{folder}/a b.wav"]], "segments": [], "utt2spk": []}
    expected = []
    for number, (speaker, start, length, channel) in enumerate(rows):
        stop = length and (start + length) / 100
        side = [] if channel is None else [channel]
        lists["segments"].append([f"u{number}", "r", start / 100, stop or -1, *side])
        lists["utt2spk"].append([f"u{number}", speaker])
        expected.append((speaker, start / 100, stop, None if channel is None else channel + 1))
    for name, lines in lists.items():
        random.shuffle(lines)
        (folder / name).write_bytes(end.join(gap.join(map(str, line)) for line in lines).encode())
    found = [(e.speaker, e.start, e.stop, e.channel) for e in read_kaldi_directory(folder).entries]
    assert sorted(found, key=repr) == sorted(expected, key=repr)


@pytest.mark.parametrize("suffix", ["flac", "mp3"])
def test_ten_times_the_segments_decode_no_more_than_ten_times_the_audio(
    tmp_path, rng, monkeypatch, suffix
):
    soundfile.write(path := tmp_path / f"long.{suffix}", rng.uniform(-0.5, 0.5, 800_000), 8000)
    work = {}
    open_decoder = audio.io.open_decoder

    def counting(file):
        decoder = open_decoder(file)
        blocks = decoder.read_blocks
        work["openings"] += 1

        def counted(start, stop):
            for block in blocks(start, stop):
                work["samples"] += len(block)
                yield block

        decoder.read_blocks = counted
        return decoder

    monkeypatch.setattr(audio.io, "open_decoder", counting)
    (tmp_path / "wav.scp").write_text(f"r {path.name}\n")
    for count in (4, 40):
        work.update(openings=0, samples=0)
        starts = rng.permutation(98)[:count] + count / 100
        (tmp_path / "segments").write_text("".join(f"u{t} r {t} {t + 0.5}\n" for t in starts))
        (tmp_path / "utt2spk").write_text("".join(f"u{t} anna\n" for t in starts))
        loaded = {r: load_recording(r, 8000) for r in open_corpus(tmp_path).recordings}
        assert work["samples"] == 2 * count * 4000  # once to scan, and once to use
        assert suffix == "flac" or work["openings"] <= 2  # each would read through an MP3 file
    for recording, signal in loaded.items():
        alone = audio.read(path, start=recording.start, stop=recording.stop).samples
        assert np.allclose(signal, (alone - alone.mean()) / alone.std(), atol=1e-5)
