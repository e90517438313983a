"""The cache returns what the running code would compute, or it computes again."""

import os
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spklib._util import cache
from spklib._util.cache import get_or_compute
from spklib._util.source import NUMERICAL_SOURCES
from spklib.features import mfcc
from spklib.systems import SYSTEMS, Mixtures, System
from spklib.systems.zhang import Cepstra

TOY = """
    from spklib._util.cache import get_or_compute
    from spklib.features import toy_value

    def compute():
        print("computed")
        return toy_value.VALUE

    def run():
        print(get_or_compute("key", compute))
"""
RUN_TOY = "import spklib.toy; spklib.toy.run()"


@pytest.fixture
def toy(package_copy):
    package_copy.append_source("toy.py", TOY)
    package_copy.append_source("features/toy_value.py", "VALUE = 1")
    return package_copy


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SPKLIB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def get_random_bytes(key):
    """Return a value that is the same again only if it was cached."""
    return get_or_compute(key, lambda: os.urandom(1000))


def test_get_or_compute_recomputes_only_after_numerical_edit(toy):
    assert toy.run_code(RUN_TOY) == ["computed", "1"]
    toy.append_source("plots/style.py", "# edited")
    assert toy.run_code(RUN_TOY) == ["1"]
    toy.append_source("features/toy_value.py", "VALUE = 2")
    assert toy.run_code(RUN_TOY) == ["computed", "2"]


def test_get_or_compute_bypasses_cache_after_edit_in_running_process(toy):
    output = toy.run_code("""
        from importlib import reload
        import spklib.toy

        spklib.toy.run()
        open("spklib/features/toy_value.py", "a").write("VALUE = 22")
        spklib.toy.run()
        reload(spklib.toy.toy_value)
        spklib.toy.run()
    """)
    assert output == ["computed", "1", "computed", "1", "computed", "22"]
    assert toy.run_code(RUN_TOY) == ["computed", "22"]


def test_numerical_sources_cover_all_that_experiments_import(package_copy):
    modules = package_copy.run_code("import sys, spklib.experiment; print(*sys.modules)")
    imported = {name.split(".")[1] for name in modules if name.startswith("spklib.")}
    assert imported == {name.removesuffix(".py") for name in NUMERICAL_SOURCES}


def test_builtin_is_false_for_user_defined_components():
    @dataclass(frozen=True)
    class UserMixtures(Mixtures):
        pass

    assert all(system.is_builtin for system in SYSTEMS.values())
    assert not System("mine", Cepstra("mfcc"), UserMixtures()).is_builtin
    assert not System("mine", mfcc).is_builtin
    assert not System("mine", Cepstra("mfcc", mean_subtraction=lambda: True)).is_builtin


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0, 0.999), st.integers(0, 7), st.booleans())
def test_get_or_compute_never_returns_corrupt_entry(cache_directory, position, bit, truncate):
    def compute():
        return bytes(range(256)) * 4

    get_or_compute("key", compute)
    (entry,) = cache_directory.rglob("output.pkl")
    content = bytearray(entry.read_bytes())
    index = int(position * len(content))
    content[index] ^= 1 << bit
    entry.write_bytes(content[:index] if truncate else content)
    assert get_or_compute("key", compute) == compute()
    assert get_or_compute("key", lambda: b"not cached") == compute()
    entry.unlink()


def test_get_or_compute_computes_if_cache_is_off_or_not_writable(cache_directory, monkeypatch):
    cache_directory.write_text("a file, not a directory")
    assert get_random_bytes("key") != get_random_bytes("key")
    monkeypatch.chdir(cache_directory.parent)
    monkeypatch.setenv("SPKLIB_CACHE", "off")
    assert get_random_bytes("key") != get_random_bytes("key")
    assert list(cache_directory.parent.iterdir()) == [cache_directory]


def test_get_or_compute_evicts_oldest_entries_and_no_other_file(cache_directory, monkeypatch):
    values = {key: get_random_bytes(key) for key in "ac"}
    (cache_directory / "notes.txt").write_text("mine" * 1000)
    for path in cache_directory.rglob("*"):
        os.utime(path, (0, 0))
    values["b"] = get_random_bytes("b")
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 2000)
    cache._open_cache.cache_clear()  # as in a new process
    assert [key for key in "abc" if get_random_bytes(key) == values[key]] == ["b"]
    assert (cache_directory / "notes.txt").exists()
