"""A result is labelled and filed by its table's columns, whatever order cells run in."""

from dataclasses import replace

import pandas as pd
import pytest

import spklib
from spklib import SpklibError
from spklib.corpus import ZHANG, draw_split
from spklib.corpus.sources import write_demo_corpus
from spklib.experiment import run_trials
from spklib.papers import extensions, zhang
from spklib.statistics import rates
from spklib.suite.run import read_records
from spklib.suite.study import Study
from spklib.tables import read_csv

SIZES = {"train_seconds": 4, "test_seconds": 1, "channels": 4, "order": 2}


@pytest.fixture(scope="module")
def corpus_path(tmp_path_factory):
    """Synthetic speech as files, which spklib cannot tell from real speech."""
    return write_demo_corpus(
        tmp_path_factory.mktemp("speech") / "voices", speaker_count=2, session_seconds=14
    )


@pytest.fixture
def make_study(corpus_path, tmp_path):
    defaults = {"corpus": corpus_path, "out": tmp_path} | SIZES
    return lambda **values: Study("mine", zhang.PAPER, parameters=defaults | values)


def compute_trials(study):
    return run_trials(study.splits(), zhang.make_systems(study.splits()[0], study.parameters))


TRANSFORMS = {
    "unchanged": lambda old, new: old,
    "filtered": lambda old, new: old[old["system"] != "plp24"],
    "copied": lambda old, new: old.copy(),
    "concatenated": lambda old, new: pd.concat([new, old]),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    "old_values", [{"corpus": "demo:2"}, {"train_seconds": 5}, {"channels": 6}], ids=str
)
def test_show_rejects_table_of_earlier_parameters(
    make_study, tmp_path, read_files, old_values, transform
):
    old_table = compute_trials(make_study(**old_values))
    study = make_study()
    table = TRANSFORMS[transform](old_table, compute_trials(study))
    with pytest.raises(SpklibError, match="not from this study's splits"):
        study.show(zhang.evaluate_table1_claims, table)
    assert not read_files(tmp_path)


def test_show_rejects_split_drawn_outside_study(make_study, synthetic_corpus):
    table = run_trials(draw_split(synthetic_corpus, ZHANG, train_seconds=4), ["mfcc24"])
    with pytest.raises(SpklibError, match="not from this study's splits"):
        make_study().show(zhang.format_table1, table)


def test_show_accepts_table_after_study_is_made_again(make_study):
    table = compute_trials(make_study())
    assert (
        "voices, same-session split: 2 speakers"
        in make_study().show(zhang.format_table1, table).footnote
    )


def test_show_takes_seeds_and_settings_from_columns(make_study):
    old_study = make_study(channels=6)
    old_systems = zhang.make_systems(old_study.splits()[0], old_study.parameters)
    study = make_study(seeds=[0, 1])
    table = run_trials(study.splits(), old_systems)
    assert "2 seeds" in study.show(zhang.format_table1, table).footnote
    footnote = study.show(zhang.format_table1, table[table["seed"] == 1]).footnote
    assert "; 1 seed." in footnote
    assert "channels = 6" in footnote


def test_show_names_only_splits_of_shown_rows(make_study):
    study = make_study()
    (other_split,) = study.draw_other_splits()
    noisy_table = run_trials(study.splits(), ["mfcc24"], ["white:10"]).assign(variant="noise")
    table = pd.concat([noisy_table, run_trials(other_split, ["mfcc24"]).assign(variant="clean")])
    study.show(extensions.plot_snr_rates, table)
    study.show(extensions.format_rate_table, table)
    entries = read_records(study.output_directory)["mine"]["results"]
    assert ["same-session" in entry["small_print"] for entry in entries] == [True, True]
    assert ["cross-session" in entry["small_print"] for entry in entries] == [False, True]


def test_show_stores_table_that_was_modified_in_place(make_study, tmp_path):
    study = make_study()
    table = compute_trials(study)
    study.show(zhang.format_table1, table)
    table.loc[:, "decision"] = "nobody"
    assert not study.show(zhang.format_table1, table).values["correct"].any()
    assert set(read_csv(tmp_path / "tables/mine/trials.csv.gz")["decision"]) == {"nobody"}


def test_show_marks_synthetic_rows_of_another_corpus(make_study, tmp_path):
    study = make_study()
    splits = study.splits("demo:2")
    study.show(
        zhang.evaluate_table1_claims,
        run_trials(splits, zhang.make_systems(splits[0], study.parameters)),
    )
    assert read_csv(spklib.report(tmp_path).with_name("claims.csv")).empty
    assert "Synthetic voices" in (tmp_path / "zhang_table1_claims.tex").read_text()


def test_show_and_save_give_untraced_table_no_corpus_and_no_verdict(make_study, tmp_path):
    table = compute_trials(make_study(corpus="demo:2"))
    study = make_study()
    study.show(zhang.evaluate_table1_claims, table.drop(columns="origin_id"))
    study.save("summary", rates(table))
    assert read_csv(spklib.report(tmp_path).with_name("claims.csv")).empty
    for name in ("zhang_table1_claims", "summary"):
        assert "voices" not in (tmp_path / f"{name}.tex").read_text()
        assert "corpus" not in read_csv(tmp_path / f"{name}.csv")


def test_notebook_cells_run_in_any_order(run_cells, read_code, corpus_path, tmp_path):
    parameters, study, imports, *_ = read_code(7, corpus="demo:2", out=str(tmp_path), **SIZES)
    compute = "table = run_trials(study.splits(), ['gtf-ica', 'mfcc24'])"
    run_cells(parameters, study, imports, compute, "saved = table.copy()", "order_of_rows = 3")
    run_cells(parameters.replace("demo:2", str(corpus_path)))
    assert run_cells("import math as m; m.pi", "saved.equals(table)") is True
    with pytest.raises(ZeroDivisionError):
        run_cells(study, f"1 / 0\n{compute}")
    with pytest.raises(SpklibError, match="not from this study's splits"):
        run_cells("table = table[table.trial > 0]", "study.show(zhang.format_table1, table)")
    assert run_cells(compute, "saved.equals(table)") is False
    assert "voices, same-session" in run_cells("study.show(zhang.format_table1, table)").footnote


def test_draw_other_splits_notes_only_insufficient_speech(make_study, corpus_path):
    study = make_study(corpus=corpus_path / "{speaker}/1/*")
    assert study.draw_other_splits() == []
    assert "cannot be split both" in study.show(zhang.format_table1, compute_trials(study)).footnote

    def protocol(corpus, parameters, seed):
        if parameters.split_by:
            raise SpklibError("An unrelated error.")
        return zhang.draw_splits(corpus, parameters, seed)

    study = Study("mine", replace(zhang.PAPER, protocol=protocol), parameters={"corpus": "demo:2"})
    with pytest.raises(SpklibError, match="unrelated"):
        study.draw_other_splits()
