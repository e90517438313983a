"""Parsing and validation of CSV and TSV manifests."""

import csv
from itertools import permutations

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from spklib import audio
from spklib._util import SpklibError
from spklib.corpus import ZHANG, draw_split, open_corpus, parsing
from spklib.corpus.manifest import read_manifest
from spklib.corpus.recording import load_recording

from helpers import synthesize_speech

VALID_MANIFEST = "path,speaker,session\nx/1.wav,007,1\nx/2.wav,NA,01\nx/3.wav,Zoë,a b\n"
MANIFEST_VARIANTS = {
    "semicolons": VALID_MANIFEST.replace(",", ";"),
    "tabs": VALID_MANIFEST.replace(",", "\t"),
    "byte-order mark": "\ufeff" + VALID_MANIFEST,
    "CRLF": VALID_MANIFEST.replace("\n", "\r\n"),
    "header case": VALID_MANIFEST.replace("path,speaker", "Path,SPEAKER"),
    "extra spaces": VALID_MANIFEST.replace(",", " , ").replace("\n", "\u00a0\n "),
    "blank rows": VALID_MANIFEST.replace("\n", "\n\n,,\n"),
    "title line": "Our speakers; spring term,,\n\n" + VALID_MANIFEST,
    "Excel's sep line": "sep=;\n" + VALID_MANIFEST.replace(",", ";"),
    "quoted": "\n".join(
        '"' + line.replace(",", '", "') + '"' for line in VALID_MANIFEST.splitlines()
    ),
    "quoted with extra spaces": '"'
    + VALID_MANIFEST.replace(",", '" , "').replace("\n", '" \n"')[:-1],
    "title with a quote": '"Spring term\n' + VALID_MANIFEST,
    "repeated header": VALID_MANIFEST + "path,speaker,session\n",
    "backslashes": VALID_MANIFEST.replace("/", "\\"),
    "decomposed accents": VALID_MANIFEST.replace("ë", "e\u0308"),
    "empty columns": VALID_MANIFEST.replace("\n", ",,\n"),
}


def write_manifest(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / "list.csv"


@pytest.mark.parametrize("variant", MANIFEST_VARIANTS)
def test_read_manifest_accepts_formatting_variant(tmp_path, variant):
    entries = read_manifest(write_manifest(tmp_path, MANIFEST_VARIANTS[variant])).entries
    assert [(entry.source, entry.speaker, entry.session) for entry in entries] == [
        (tmp_path / "x/1.wav", "007", "1"),
        (tmp_path / "x/2.wav", "NA", "01"),
        (tmp_path / "x/3.wav", "Zoë", "a b"),
    ]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("file,who\na.wav,x\n", "No header row has the required columns path and speaker"),
        ("path,speaker,strat,end\na.wav,x,1,2\n", "'strat'.*only one of the columns start and end"),
        ("path,speaker,speaker\na.wav,x,y\n", "twice"),
        ("path,speaker\na.wav,Ng, Zoë\n", "line 2.*more cells"),
        ("path,speaker\na.wav,x\nb.wav,\n", "line 3.*speaker cell is empty"),
        ("path,speaker\na.wav,ann\nb.wav,Ann\n", "'ann' on line 2 and 'Ann' on line 3"),
        ("path,speaker,role\na.wav,x,train\nb.wav,x,\n", "role must be set .* lines 2 and 3"),
        ("path,speaker,role\na.wav,x,host\n", "train, test or dev; got role='host'"),
        ("path,speaker,split\na.wav,x,train\nb.wav,x,tset\n", "line 3.*got role='tset'"),
        ("path,speaker,role,split\na.wav,x,train,test\n", "'role' and 'split'"),
        ("path,speaker,start,duration\na.wav,x,1,2\n", "only one of the columns start and end"),
        ("path,speaker,offset,duration\na.wav,x,1,2\n", "Use start and end, in seconds"),
        ("path,speaker,start,end\na.wav,x,1,\n", "line 2.*start and end must both be set"),
        ("path,speaker,start,end\na.wav,x,3,2\n", "before its start"),
        ("path,speaker,start,end\na.wav,x,-1,2\n", "got '-1'"),
        ("path,speaker,start,stop\na.wav,x,0,48000\n", "times are in seconds"),
        ("path;speaker;start;end\na.wav;x;0;1,500\n", "decimal or thousands"),
        (
            "path;speaker;start;end\na.wav;x;0;1,5\nb.wav;x;0;1.300\n",
            "line 3.*decimal or thousands",
        ),
        ('path,speaker\na.wav,"ann\nb.wav,ben"\n', "quote on line 2 is not closed"),
        ("path,speaker,channel\na.wav,x,0\n", "one-based index"),
        ("path,speaker,session\na.wav,x,1\nb.wav,x,1.0\n", "use one spelling"),
        ("path,speaker\na.wav,ann\nb.wav,ann.\n", "use one spelling"),
        ("path,speaker\n", "no recordings"),
        (VALID_MANIFEST.encode("cp1252"), "not UTF-8"),
    ],
)
def test_read_manifest_rejects_invalid_or_ambiguous_table(tmp_path, text, expected_message):
    with pytest.raises(SpklibError, match=expected_message):
        read_manifest(write_manifest(tmp_path, text))


def test_read_manifest_rejects_more_than_max_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(parsing, "MAX_ROWS", 3)
    with pytest.raises(SpklibError, match="limit of 3 rows"):
        read_manifest(write_manifest(tmp_path, VALID_MANIFEST))


def test_open_corpus_selects_manifest_channels_and_skips_missing_file(tmp_path, rng):
    stereo_signal = rng.uniform(-0.5, 0.5, (16000, 2))
    stereo_signal[8000:, 1] = np.zeros(8000)
    soundfile.write(tmp_path / "call.wav", stereo_signal, 16000)
    text = "path,speaker,channel\ncall.wav,a,1\ncall.wav,b,right\nmissing.wav,b,\n"
    corpus = open_corpus(write_manifest(tmp_path, text))
    assert corpus.to_dataframe().seconds.to_dict() == {"a": 1.0, "b": 0.5}
    assert "cannot be opened" in dict(corpus.skipped_files)["missing.wav"]


@pytest.mark.parametrize(
    ("columns", "times"),
    [
        ("start;end", "61.5;63"),
        ("Start (s);Stop (s)", "61,5;63,000"),
        ("start_time;end_time", "1:01.5;0:01:03"),
        ("begin;end", "6.15E+01;63 s"),
    ],
)
def test_read_manifest_parses_time_formats(tmp_path, columns, times):
    (entry,) = read_manifest(
        write_manifest(tmp_path, f"path;speaker;{columns}\na.wav;x;{times}\n")
    ).entries
    assert (entry.name, entry.start, entry.stop) == ("a.wav#t=61.5,63", 61.5, 63)


@pytest.mark.parametrize("time", ["1,200.125", "1.200,125", "1\u00a0200,125", "1'200.125"])
def test_read_manifest_rejects_thousands_separator(tmp_path, time):
    path = write_manifest(tmp_path, f"path;speaker;start;end\na.wav;x;0;1\na.wav;x;0;{time}\n")
    with pytest.raises(SpklibError, match=r"list\.csv: line 3: .*no thousands separator"):
        read_manifest(path)


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize("later_text", ["plain", 'closes it"', '"opens another'])
@pytest.mark.parametrize("columns", list(permutations(["path", "text", "speaker"])))
def test_read_manifest_reports_line_of_unclosed_quote(tmp_path, delimiter, later_text, columns):
    lines = ["Title", "", delimiter.join(columns)]
    for index, text in enumerate(["plain", '"Hello', later_text, "plain"]):
        row = {"path": f"{index}.wav", "text": text, "speaker": f"s{index}"}
        lines.append(delimiter.join(row[column] for column in columns))
    with pytest.raises(SpklibError, match=r"list\.csv: A quote on line 5 is not closed"):
        read_manifest(write_manifest(tmp_path, "\n".join(lines)))


def test_read_manifest_accepts_tab_inside_csv_cell(tmp_path):
    listing = read_manifest(write_manifest(tmp_path, "path,notes,speaker\na.wav,one\ttwo,x\n"))
    assert [entry.speaker for entry in listing.entries] == ["x"]


def test_read_manifest_counts_lines_inside_multiline_cells(tmp_path):
    text = 'path,speaker,notes\na.wav,x,"one,\ntwo"\nb.wav,,\n'
    with pytest.raises(SpklibError, match="line 4: The speaker cell is empty"):
        read_manifest(write_manifest(tmp_path, text))


@pytest.mark.parametrize("column", ["state", "sesion", "rol", "chanel"])
def test_read_manifest_lists_unrecognized_column_as_unused(tmp_path, column):
    listing = read_manifest(write_manifest(tmp_path, f"path,speaker,{column}\na.wav,x,1\n"))
    assert listing.unused_columns == [column]


@given(st.lists(st.text('ab ,;"\n', max_size=9), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_read_manifest_keeps_all_rows_for_any_quoted_cell(tmp_path_factory, notes, delimiter):
    path = tmp_path_factory.getbasetemp() / "notes.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(["path", "notes", "speaker", "start", "end"])
        writer.writerows(
            [f"{index}.wav", note, "Ng, Z", index, index + 0.5] for index, note in enumerate(notes)
        )
    actual = [(entry.speaker, entry.stop) for entry in read_manifest(path).entries]
    assert actual == [("Ng, Z", index + 0.5) for index in range(len(notes))]


def test_log_summary_lists_unused_manifest_columns(write_corpus_tree, caplog):
    text = "path,speaker,Gender,fold,\n1.wav,anna,f,fold1,x\n"
    open_corpus(write_manifest(write_corpus_tree("1.wav"), text)).log_summary()
    assert "Columns not used: gender, fold, column 5." in caplog.messages


def test_draw_split_uses_manifest_split_column(write_audio):
    rows = ["path,speaker,split"]
    for speaker in ("anna", "ben"):
        for partition, indices in {"train": (0, 1, 2, 3), "TEST": (4, 5), "dev": (6, 7)}.items():
            root = write_audio(f"{speaker}-{partition}.wav", synthesize_speech(speaker, *indices))
            rows.append(f"{speaker}-{partition}.wav,{speaker},{partition}")
    corpus = open_corpus(write_manifest(root, "\n".join(rows)))
    table = draw_split(corpus, ZHANG).to_dataframe()
    assert list(table.file.str.lower()) == list(table.speaker + "-" + table.role + ".wav")
    assert set(dict(corpus.skipped_files)) == {"anna-dev.wav", "ben-dev.wav"}


@pytest.mark.parametrize("file_name", ["meeting.wav", "meeting.mp3"])
def test_open_corpus_opens_file_once_for_all_segments(write_audio, monkeypatch, file_name):
    root = write_audio(file_name, synthesize_speech("anna", *range(10)))
    full_signal = audio.read(root / file_name).samples
    rows = [f"{file_name},{'abcd'[index % 4]},{2 * index},{2 * index + 2}" for index in range(12)]
    opened_files = []
    open_decoder = audio.io.open_decoder
    monkeypatch.setattr(
        audio.io, "open_decoder", lambda file: opened_files.append(file) or open_decoder(file)
    )
    corpus = open_corpus(write_manifest(root, "\n".join(["path,speaker,start,end", *rows])))
    assert len(opened_files) == 1
    assert corpus.to_dataframe().seconds.to_dict() == dict.fromkeys("abcd", 6.0)
    for segment in corpus.recordings:
        expected = full_signal[round(16000 * segment.start) : round(16000 * segment.stop)]
        assert np.corrcoef(load_recording(segment, 16000), expected)[0, 1] > 0.9999


def test_open_corpus_skips_segments_past_end_of_file(write_corpus_tree):
    text = "path,speaker,start,end\n1.wav,a,0,0.6\n1.wav,b,0,500\n1.wav,b,0.7,0.9\n"
    corpus = open_corpus(write_manifest(write_corpus_tree("1.wav"), text))
    assert list(corpus.speakers) == ["a"]
    assert len(corpus.skipped_files) == 2
    assert all("ends before this segment" in reason for _, reason in corpus.skipped_files)


@pytest.mark.parametrize("column", ["split", "set", "subset", "partition"])
@pytest.mark.parametrize("value", ["1", "fold1"])
def test_read_manifest_rejects_unrecognized_split_values(tmp_path, column, value):
    path = write_manifest(tmp_path, f"{column},speaker,path\n{value},x,a.wav\n3,x,b.wav\n")
    with pytest.raises(SpklibError, match=f"line 2: .*got role='{value}'.*rename the column"):
        read_manifest(path)
