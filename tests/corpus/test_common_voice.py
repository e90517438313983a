"""Parsing of Common Voice's unquoted TSV tables, and sampling of large ones."""

import csv
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spklib import SpklibError, open_corpus
from spklib.corpus import common_voice
from spklib.corpus.common_voice import read_common_voice
from spklib.corpus.manifest import read_manifest
from spklib.corpus.parsing import read_table

HEADER = "client_id\tpath\tsentence\tup_votes\tsegment"


def write_table(directory, rows, header=HEADER):
    """Write validated.tsv from (speaker, file name, sentence) rows, with empty clip files."""
    (directory / "clips").mkdir(exist_ok=True)
    for _, file_name, _ in rows:
        (directory / "clips" / f"{file_name.removesuffix('.mp3')}.mp3").touch()
    lines = [header, *("\t".join([*row, "2", ""]) for row in rows)]
    (directory / "validated.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return directory / "validated.tsv"


def test_open_corpus_accepts_common_voice_table_or_directory(write_corpus_tree):
    root = write_corpus_tree("clips/1.mp3", "clips/2.mp3", "clips/unvalidated.mp3")
    path = write_table(root, [("0e1", "1.mp3", '"Hello'), ("007", "2", "Bye")])
    for corpus in map(open_corpus, (path, root)):
        assert [(recording.speaker, recording.name) for recording in corpus.recordings] == [
            ("007", "2.mp3"),
            ("0e1", "1.mp3"),
        ]
        assert corpus.format_warnings() == ["Columns not used: sentence, up_votes, segment."]


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ([], "no recordings"),
        ([("", "2.mp3", "")], "line 2 requires a client_id"),
        ([('"a"', "1.mp3", "")], "line 2 .*without quotes"),
        ([("ab", "1.mp3", ""), ("AB", "2.mp3", "")], "use one spelling"),
        ([("a", "1.wav", "")], "1.wav, are not in .*clips"),
    ],
)
def test_open_corpus_rejects_invalid_common_voice_table(tmp_path, rows, expected_message):
    with pytest.raises(SpklibError, match=expected_message):
        open_corpus(write_table(tmp_path, rows))


@given(st.lists(st.tuples(st.sampled_from("abc"), st.text('a ,;|"\u2028\x0c')), min_size=1))
def test_read_common_voice_keeps_all_rows_for_any_sentence(tmp_path_factory, utterances):
    rows = [
        (speaker, f"{index}.mp3", sentence) for index, (speaker, sentence) in enumerate(utterances)
    ]
    entries = read_common_voice(write_table(tmp_path_factory.mktemp("cv"), rows)).entries
    assert sorted((entry.speaker, entry.name) for entry in entries) == sorted(
        row[:2] for row in rows
    )


QUOTED_SENTENCES = [
    ("a", "1.mp3", '"Hello'),
    ("b", "2.mp3", 'Bye"'),
    ("c", "3.mp3", '"No," I said'),
]


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_read_common_voice_reads_table_saved_by_spreadsheet(tmp_path, delimiter, quoting):
    path = write_table(tmp_path, QUOTED_SENTENCES)
    expected = read_common_voice(path)
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    assert len(expected.entries) == 3
    assert read_common_voice(path) == expected


def test_read_manifest_keeps_all_rows_of_renamed_common_voice_table(tmp_path):
    path = write_table(tmp_path, QUOTED_SENTENCES, HEADER.replace("client_id", "speaker"))
    assert [entry.speaker for entry in read_manifest(path).entries] == ["a", "b", "c"]


def test_read_manifest_reports_line_number_of_line_break_in_sentence(tmp_path):
    rows = [("a", "1.mp3", '"one\ntwo"')]
    with pytest.raises(SpklibError, match=r"line 3\b.*quote"):
        read_manifest(write_table(tmp_path, rows, HEADER.replace("client_id", "speaker")))


@pytest.mark.parametrize(
    ("sentence", "delimiter", "line_number", "expected_speakers"),
    [
        pytest.param(b"one\ttwo\tthree", b"\t", 3, "ac", id="tabs"),
        pytest.param(b"one\ntwo", b"\t", 4, "abc", id="line break"),
        pytest.param(b'"one\ntwo"', b"\t", 4, "abc", id="quoted line break"),
        pytest.param(b"caf\xe9", b"\t", 3, "ac", id="Latin-1"),
        pytest.param(b"x" * 200_000, b"\t", 3, "ac", id="oversized cell"),
        pytest.param(b'"unclosed', b",", 3, "ac", id="unclosed quote in CSV"),
    ],
)
def test_read_common_voice_skips_and_reports_malformed_line(
    tmp_path, sentence, delimiter, line_number, expected_speakers
):
    path = write_table(tmp_path, [("a", "a.mp3", ""), ("b", "b.mp3", "TEXT"), ("c", "c.mp3", "")])
    path.write_bytes(path.read_bytes().replace(b"\t", delimiter).replace(b"TEXT", sentence))
    assert common_voice.is_common_voice(path)
    listing = read_common_voice(path)
    assert sorted(entry.speaker for entry in listing.entries) == list(expected_speakers)
    assert f"malformed lines of the table: {line_number}." in listing.messages[0]


def test_read_common_voice_samples_large_table_independently_of_row_order(tmp_path, monkeypatch):
    monkeypatch.setattr(common_voice, "MAX_SPEAKERS", 2)
    monkeypatch.setattr(common_voice, "MAX_CLIPS_PER_SPEAKER", 4)
    clip_counts = {"a": 1, "b": 9, "c": 2, "d": 3}
    rows = [
        (speaker, f"{speaker}{index}.mp3", "")
        for speaker, count in clip_counts.items()
        for index in range(count)
    ]
    listing = read_common_voice(write_table(tmp_path, rows))
    assert "".join(entry.speaker for entry in listing.entries) == "bbbbddd"
    assert "7 of 15 clips, from 2 of 4 speakers" in listing.messages[0]
    assert read_common_voice(write_table(tmp_path, rows[::-1])) == listing


def test_read_table_streams_rows_with_bounded_memory(tmp_path):
    path = write_table(tmp_path, [("a", "1.mp3", '"Quoted" ' + "word " * 200)] * 5000)
    tracemalloc.start()
    row_count = sum(1 for _ in read_table(path, ["path"])[1])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert row_count == 5000
    assert peak_bytes < path.stat().st_size / 10
