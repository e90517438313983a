"""OutputDirectory loses no user's file, and survives a failure at any point."""

import errno
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spklib import SpklibError
from spklib._util.output_directory import OutputDirectory


def write_files(path, files, owner="owner", inputs="", prune=False):
    directory = OutputDirectory(path, owner, inputs)
    with directory.stage_files(prune=prune) as staging_directory:
        for name, text in files.items():
            (staging_directory / name).write_text(text)
    return directory.written_files


NAMES = st.sampled_from(["a.tex", "b.csv", "a-2.tex"])
ACTIONS = st.tuples(st.sampled_from(["user", "first", "second"]), st.sets(NAMES), st.booleans())


@given(st.lists(ACTIONS, max_size=8))
def test_stage_preserves_files_of_users_and_other_owners(tmp_path_factory, actions):
    path = tmp_path_factory.mktemp("output")
    expected = {}
    for index, (owner, names, prune) in enumerate(actions):
        files = {name: f"{index} {name}" for name in sorted(names)}
        if owner == "user":
            written = {name: name for name in files}
            for name, text in files.items():
                (path / name).write_text(text)
        else:
            written = write_files(path, files, owner, prune=prune)
            expected = {name: item for name, item in expected.items() if item[0] != owner}
            assert not expected.keys() & written.values()
        assert len(set(written.values())) == len(files)
        expected |= {written[name]: (owner, text) for name, text in files.items()}
        assert all((path / name).read_text() == text for name, (_, text) in expected.items())


@pytest.mark.parametrize("successful_move_count", range(4))
def test_stage_can_be_repeated_after_full_disk(
    tmp_path, monkeypatch, read_files, successful_move_count
):
    write_files(tmp_path, {"a": "old", "b": "old"})
    moves = []
    original_replace = Path.replace

    def replace(source, target):
        if len(moves) == successful_move_count:
            raise OSError(errno.ENOSPC, "No space left on device")
        moves.append(original_replace(source, target))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "replace", replace)
        write_files(tmp_path, {"a": "interrupted", "b": "interrupted"})
    OutputDirectory(tmp_path, "owner").check_conflicts(["a", "b"])
    write_files(tmp_path, {"a": "new", "b": "new"})
    assert read_files(tmp_path) == {"a": b"new", "b": b"new"}


def test_stage_writes_nothing_if_block_fails(tmp_path, read_files):
    write_files(tmp_path, {"a": "old"})
    with (
        pytest.raises(ZeroDivisionError),
        OutputDirectory(tmp_path, "owner").stage_files() as staging,
    ):
        (staging / "a").write_text("new")
        raise ZeroDivisionError
    assert read_files(tmp_path) == {"a": b"old"}


def test_stage_rejects_other_inputs(tmp_path, read_files):
    write_files(tmp_path, {"a": "cafe"}, inputs="cafe")
    with pytest.raises(SpklibError, match="different inputs"):
        write_files(tmp_path, {"a": "street"}, inputs="street")
    assert read_files(tmp_path) == {"a": b"cafe"}
