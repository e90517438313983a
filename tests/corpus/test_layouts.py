"""Label inference from directory layouts and from path patterns."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import soundfile

from spklib._util import SpklibError
from spklib.corpus import open_corpus

# Layout name -> (path template, speakers, expected session count)
LAYOUTS = {
    "speaker/*": ("{speaker}/{index}.wav", ("Zoë Ng", "007"), 1),
    "speaker/session/*": ("{speaker}/day{index}/a.WAV", ("NA", "=1+$x_<b>"), 2),
    "LibriSpeech": ("dev/{speaker}/1{index}/{speaker}-1{index}-0000.flac", ("19", "26"), 2),
    "TIMIT": ("TRAIN/DR1/{speaker}/SX{index}.WAV", ("FCJF0", "MCPM0"), 1),
    "VCTK": ("wav48/{speaker}/{speaker}_00{index}_mic1.flac", ("p225", "s5"), 1),
    "VoxCeleb": ("wav/{speaker}/video{index}/00001.wav", ("id10001", "id10002"), 2),
    "CMU ARCTIC": ("cmu_us_{speaker}_arctic/wav/arctic_a000{index}.wav", ("bdl", "slt"), 1),
    "AN4": ("wav/{speaker}_clstk/{speaker}/an25{index}-{speaker}-b.sph", ("fash", "mdms2"), 1),
    "Speech Commands": ("word{index}/{speaker}_nohash_0.wav", ("0a7c2a8d", "ffd2ba2f"), 1),
}


@pytest.mark.parametrize("path_prefix", ["", "downloads/unpacked/"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_open_corpus_detects_layout_from_any_ancestor_directory(
    write_corpus_tree, layout, path_prefix
):
    template, speakers, session_count = LAYOUTS[layout]
    root = write_corpus_tree(
        *(
            path_prefix + template.format(speaker=speaker, index=index)
            for speaker in speakers
            for index in (1, 2)
        )
    )
    corpus = open_corpus(root)
    assert corpus.layout == layout
    assert corpus.to_dict()["speakers"] == {
        speaker: {"recordings": 2, "sessions": session_count, "seconds": 1.0}
        for speaker in speakers
    }


def test_open_corpus_merges_timit_train_and_test(write_corpus_tree):
    root = write_corpus_tree("TRAIN/DR1/FCJF0/SX1.WAV", "TEST/DR1/MDAB0/SX2.WAV")
    assert set(open_corpus(root).speakers) == {"FCJF0", "MDAB0"}


@pytest.mark.parametrize(
    ("names", "expected_message"),
    [
        (["a.wav", "b.wav"], "not in subdirectories.*manifest"),
        (["train/a/1.wav", "test/a/2.wav"], "ambiguous.*test, train.*manifest"),
        (["x/a/s/1.wav", "y/b/s/1.wav"], "ambiguous.*x/a/s/1.wav"),
    ],
)
def test_open_corpus_rejects_ambiguous_layout(write_corpus_tree, names, expected_message):
    with pytest.raises(SpklibError, match=expected_message):
        open_corpus(write_corpus_tree(*names))


def test_open_corpus_rejects_empty_or_missing_directory(tmp_path):
    with pytest.raises(SpklibError, match=f"No audio.*{tmp_path.name}"):
        open_corpus(tmp_path)
    with pytest.raises(SpklibError, match=r"no corpus at.*typo"):
        open_corpus(tmp_path / "typo")


def test_open_corpus_reports_reason_for_each_skipped_file(write_corpus_tree):
    root = write_corpus_tree("a/1.wav", "b/1.wav", "b/2.wav", "unlabeled.wav")
    (root / "a/empty.wav").touch()
    (root / "a/._1.wav").touch()
    soundfile.write(root / "a/silent.wav", [0.0] * 9000, 16000)
    shutil.copy(root / "b/2.wav", root / "a/duplicate.wav")
    skip_reasons = dict(open_corpus(root).skipped_files)
    assert skip_reasons.pop("a/empty.wav") == "The file is empty."
    assert skip_reasons.pop("a/silent.wav") == "The signal is silent."
    assert "not in a speaker directory" in skip_reasons.pop("unlabeled.wav")
    assert skip_reasons == dict.fromkeys(
        ("a/duplicate.wav", "b/2.wav"), "The same audio is listed for a and b."
    )


def make_nested_paths(parents, children):
    """Return a path for each pair of the space-separated parent and child directory names."""
    return [f"{parent}/{child}/1.wav" for parent in parents.split() for child in children.split()]


def get_error_message(corpus):
    with pytest.raises(SpklibError) as error_info:
        open_corpus(corpus)
    return str(error_info.value)


@pytest.mark.parametrize(
    ("names", "speakers"),
    [
        (make_nested_paths("train test", "anna ben"), "anna ben"),
        (make_nested_paths("clean noisy", "anna ben"), "anna ben"),
        (make_nested_paths("studio street", "anna ben carl"), "anna ben carl"),
        (make_nested_paths("loud quiet soft", "speaker1 speaker2"), "speaker1 speaker2"),
        (
            make_nested_paths("north", "anna ben") + make_nested_paths("south", "carl dora"),
            "anna ben carl dora",
        ),
        (["x/anna/anna_1.wav", "y/ben/ben_1.wav", "z/carl/carl_1.wav"], "anna ben carl"),
        (["train/anna_1.wav", "train/ben_1.wav", "test/anna_2.wav"], "anna ben"),
        (["0_theo_1.wav", "1_theo_1.wav", "0_lucas_1.wav"], "lucas theo"),
    ],
)
def test_open_corpus_suggests_valid_patterns_for_ambiguous_layout(
    write_corpus_tree, names, speakers
):
    suggestions = re.findall(
        r'"(.*)" matches (\d+) speakers', get_error_message(write_corpus_tree(*names))
    )
    speaker_lists = [list(open_corpus(pattern).speakers) for pattern, _ in suggestions]
    assert speakers.split() in speaker_lists
    assert [len(labels) for labels in speaker_lists] == [int(count) for _, count in suggestions]


@pytest.mark.parametrize(
    ("names", "expected_message"),
    [
        (["train/1.wav", "test/2.wav"], "test, train are not plausible speaker labels"),
        (
            ["anna/monday/1.wav", "anna/friday/1.wav"],
            "friday, monday are not plausible speaker labels",
        ),
        (["clips/1.wav", "clips/2.wav"], "clips are not plausible speaker labels"),
        (["en/clips/common_voice_en_1.mp3", "de/clips/common_voice_de_2.mp3"], "validated.tsv"),
    ],
)
def test_open_corpus_rejects_non_speaker_directories(write_corpus_tree, names, expected_message):
    assert expected_message in get_error_message(write_corpus_tree(*names))


@pytest.mark.parametrize(
    "names",
    [
        make_nested_paths("anna ben", "monday friday"),
        make_nested_paths("anna ben", "1 2 3"),
        make_nested_paths("anna ben carl", "kitchen office"),
        make_nested_paths("anna", "lecture") + make_nested_paths("ben", "podcast"),
        [
            f"{speaker}/{room}/{speaker}_1.wav"
            for speaker in ("anna", "ben")
            for room in ("hall", "car")
        ],
        ["Dev/1.wav", "Friday/1.wav", "Val/1.wav", "April/1.wav"],
    ],
)
def test_open_corpus_detects_speakers_at_top_level(write_corpus_tree, names):
    assert set(open_corpus(write_corpus_tree(*names)).speakers) == {
        name.split("/")[0] for name in names
    }


@pytest.mark.parametrize(
    "speaker_files", [("anna/1.wav", "ben/1.wav"), ("p1/p1_1.wav", "p2/p2_1.wav")]
)
def test_open_corpus_skips_noise_directory(write_corpus_tree, speaker_files):
    corpus = open_corpus(write_corpus_tree(*speaker_files, "_background_noise_/tap.wav"))
    assert len(corpus.speakers) == 2
    assert [name for name, _ in corpus.skipped_files] == ["_background_noise_/tap.wav"]


@pytest.mark.parametrize("path_type", [str, Path])
@pytest.mark.parametrize(
    ("pattern", "name", "labels"),
    [
        ("digits/{word}_{speaker}_{index}.wav", "digits/7_theo_12.WAV", ("theo", "", "")),
        ("an4/*/{speaker}/*.sph", "an4/part/fash/an251.sph", ("fash", "", "")),
        ("calls/{speaker}/{session}/*", "calls/van_dyke/may 1/a.wav", ("van_dyke", "may 1", "")),
        ("{role}/**/{speaker}-*", "Test/x/y/anna-1-2.wav", ("anna", "", "test")),
        ("a (1)/{speaker}/{speaker}.*", "a (1)/J. Doe/J. Doe.wav", ("J. Doe", "", "")),
    ],
)
def test_open_corpus_extracts_labels_from_pattern_fields(
    write_corpus_tree, path_type, pattern, name, labels
):
    (recording,) = open_corpus(path_type(write_corpus_tree(name) / pattern)).recordings
    assert (recording.speaker, recording.session, recording.role) == labels


def test_open_corpus_lists_unused_pattern_fields(write_corpus_tree):
    corpus = open_corpus(write_corpus_tree("anna/monday/1.wav") / "{speaker}/{sesion}/{index}.wav")
    assert corpus.format_warnings() == ["Columns not used: sesion, index."]


def test_open_corpus_skips_file_with_separator_inside_field(write_corpus_tree):
    root = write_corpus_tree("7_theo_1.wav", "7_van_dyke_1.wav")
    corpus = open_corpus(root / "{word}_{speaker}_{index}.wav")
    assert corpus.skipped_files == (("7_van_dyke_1.wav", "The path does not match the pattern."),)


@pytest.mark.parametrize(
    ("pattern", "expected_message"),
    [
        ("*/*.wav", "has no {speaker}"),
        ("{speaker}/{split}.wav", "Rename it to {role}"),
        ("{speaker}{index}/*", "no separator between them"),
        ("typo/{speaker}/*", "typo' of the pattern {speaker}/* does not exist"),
        ("{speaker}/*.sph", '{speaker}/*" matches 2 speakers: anna, ben'),
    ],
)
def test_open_corpus_rejects_invalid_pattern(write_corpus_tree, pattern, expected_message):
    assert expected_message in get_error_message(
        write_corpus_tree("anna/1.wav", "ben/1.wav") / pattern
    )


def test_open_corpus_derives_distinct_names_for_manifests_and_patterns(write_corpus_tree):
    root = write_corpus_tree("king/a_b.wav", "timit/a_b.wav")
    for directory in ("king", "timit"):
        (root / directory / "manifest.csv").write_text("path,speaker\na_b.wav,anna\n")
    paths = ["king/manifest.csv", "timit/manifest.csv", "king/{speaker}_*", "king/*_{speaker}.*"]
    names = [open_corpus(root / path).name for path in paths]
    assert names == ["king-manifest", "timit-manifest", "king-speaker-_x", "king-x_-speaker-x"]


def test_open_corpus_escapes_non_utf8_file_names(write_corpus_tree, tmp_path):
    root = write_corpus_tree("1/a.wav", "2/a.wav")
    try:
        (root / "1").rename(root / os.fsdecode(b"Jos\xe9"))
    except OSError:
        pytest.skip("This file system accepts only UTF-8 names.")
    (root / "2").rename(root / os.fsdecode(b"Jos\xe8"))
    (root / os.fsdecode(b"notes.\xe9")).touch()
    root = root.rename(tmp_path / os.fsdecode(b"\xe9t\xe9"))
    for corpus in map(open_corpus, (root, root / "{speaker}/*")):
        assert list(corpus.speakers) == [r"Jos\xe8", r"Jos\xe9"]
        names = [recording.name for recording in corpus.recordings]
        outputs = [corpus.to_dict(), corpus._repr_html_(), names]
        assert json.dumps(outputs, ensure_ascii=False).encode()
    assert r"\xe9t\xe9" in get_error_message(root / "typo")


def test_log_summary_lists_speakers_warnings_and_ignored_files(write_corpus_tree, caplog):
    root = write_corpus_tree("anna/1.wav", "ben/1.unknown-suffix", "ben/truncated.wav")
    for name in ("anna/1.txt", "ben/1.TXT", "README", "ben/1.pcm"):
        (root / name).write_text("words")
    os.truncate(root / "ben/truncated.wav", 8044)
    open_corpus(root).log_summary()
    assert caplog.messages == [
        "Speakers in corpus (2): anna, ben.",
        "Flagged ben/truncated.wav: The file is truncated at 50% of its declared length.",
        "Ignored files that are not audio: 2 .txt, 1 with no extension, 1 .pcm.",
    ]


@pytest.mark.parametrize(
    "template",
    [
        "{channel}/{channel[0]}0{session}_{speaker}_1.wav",
        "{channel}/s0{session}_{speaker}_1.wav",
        "{channel}/{session}/{channel[0]}0{session}_{speaker}_1.wav",
        "{channel}/{speaker}-{session}-{channel_index}.wav",
        "{channel}/{speaker}/{speaker}-{channel_index}.wav",
        "{channel}/10{speaker}/10{speaker}-{channel_index}.wav",
        "{channel}/10{speaker}/10{speaker}-{session}.wav",
    ],
)
def test_open_corpus_rejects_channel_directories_as_speakers(write_corpus_tree, template):
    names = {
        template.format(channel=channel, channel_index=index, speaker=speaker, session=session)
        for index, channel in enumerate(("alpha", "beta"))
        for speaker in ("01", "02", "03")
        for session in (1, 2)
    }
    message = get_error_message(write_corpus_tree(*names))
    assert re.search("ambiguous.*alpha, beta", message)
    assert re.search(r"matches 3 speakers: (10)?01, (10)?02, (10)?03", message)


@pytest.mark.parametrize(
    "template",
    [
        "{speaker}/{index}.wav",
        "{speaker}/{index}_{session}.wav",
        "{speaker}/{speaker}_{index}_{session}.wav",
        "{speaker}/{session}/{session}_{index}.wav",
        "{speaker}/2024010{session}/2024010{session}_{index}.wav",
    ],
)
def test_open_corpus_accepts_two_speakers_with_numbered_files(write_corpus_tree, template):
    names = {
        template.format(speaker=speaker, session=session, index=index)
        for speaker in ("anna", "ben")
        for session in (1, 2)
        for index in (1, 2, 3)
    }
    assert set(open_corpus(write_corpus_tree(*names)).speakers) == {"anna", "ben"}


@pytest.mark.parametrize("speakers", [{"dev_patel", "anna", "ben"}, {"dev_patel", "Dev-Anand"}])
def test_open_corpus_accepts_speaker_with_dev_prefix(write_corpus_tree, speakers):
    root = write_corpus_tree(*(f"{speaker}/1.wav" for speaker in speakers))
    assert set(open_corpus(root).speakers) == speakers


@pytest.mark.parametrize("names", ["dev-clean dev-other", "dev_a dev_b train_a train_b"])
def test_open_corpus_rejects_development_subsets_as_speakers(write_corpus_tree, names):
    root = write_corpus_tree(*(f"{name}/1.wav" for name in names.split()))
    assert "not plausible speaker labels" in get_error_message(root)
