"""What a notebook works with: its parameters, its corpus and splits, and its output directory."""

import difflib
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from spklib import noise
from spklib._util import Array, SpklibError, compute_digest, validate_choice
from spklib._util.errors import SplitError
from spklib._util.progress import log_message
from spklib.claims import filter_rows
from spklib.corpus import Corpus, Split, Utterance, open_corpus
from spklib.corpus.sources import (
    DEFAULT_DEMO_SESSION_SECONDS,
    DEFAULT_DEMO_SPEAKER_COUNT,
    is_builtin_corpus,
    make_demo_corpus,
)
from spklib.corpus.split import to_segments
from spklib.formatting import FormattedTable
from spklib.noise.mixing import is_builtin_noise
from spklib.paper import Paper, Result
from spklib.settings import NOISE_TAG, Settings
from spklib.suite import run
from spklib.suite.provenance import SYNTHETIC_WARNING, describe_overrides, describe_splits
from spklib.suite.published import show_published
from spklib.suite.recorder import Recorder, validate_name
from spklib.suite.registry import get_builtin_results
from spklib.suite.results import FOOTNOTE_KEY

__all__ = ["Study", "resolve_path"]

# `spklib reproduce` runs the first two groups, and with `--only papers` the first.
GROUPS = ("papers", "further", "guides")
UPGRADE_MESSAGE = (
    "A Study takes its parameters explicitly. Move the line `study = Study(...)` into a new cell "
    "below the parameters cell, and list that cell's variables in it: Study(NAME, PAPER, "
    "parameters=dict(corpus=corpus, out=out, ...), namespace=globals())."
)
CHECKED_KEY = "_spklib_names_checked"  # in a namespace that is not to be checked for misspellings
MAX_LISTED_FILES = 5
_OTHER_SPLIT = {"cross-session": "same-session", "same-session": "cross-session"}


def resolve_path(path: str) -> Path:
    """Resolve a path that a notebook's parameter names.

    Parameters
    ----------
    path : str
        Absolute, relative to the working directory, or relative to the parent of `notebooks`.

    Returns
    -------
    Path
        The absolute path.
    """
    expanded = Path(path).expanduser()
    return expanded.absolute() if expanded.exists() else run.get_base_directory() / expanded


def load_corpus(corpus: str, demo_speakers: int, demo_seconds: float) -> Corpus:
    """Open a corpus as a notebook names it. The demo is generated at the given size."""
    if corpus == "demo":
        return make_demo_corpus(demo_speakers, demo_seconds)
    return open_corpus(corpus if is_builtin_corpus(corpus) else resolve_path(corpus))


def _check_spelling(namespace: dict[str, Any], names: list[str], paper: Paper) -> None:
    """Reject a variable that resembles a parameter. papermill only warns of an unknown name.

    A namespace is ordered, so variables that were defined before the parameters are ignored.
    """
    is_validated = CHECKED_KEY in namespace or run.STAGING_VARIABLE in os.environ
    namespace[CHECKED_KEY] = True
    is_after_parameters = False
    for name, value in {} if is_validated else namespace.items():
        is_after_parameters |= name in names
        is_literal = isinstance(value, str | int | float | list | None)
        if is_after_parameters and is_literal and name not in names:
            matches = difflib.get_close_matches(name.lower(), names, 1, 0.75)
            if matches or name in paper.settings.model_fields:
                suggestion = f"Did you mean {matches[0]}? " if matches else ""
                raise SpklibError(
                    f"{name} is not a parameter of this notebook. {suggestion}If it is a variable "
                    "of your own, add it to the Study's parameters, or run this cell again."
                )


class Study:
    """One run of a notebook: validated parameters, the corpus and its splits, and the results.

    Parameters
    ----------
    notebook : str
        The name under which the results are recorded. Give a copy of a notebook another name.
    paper : Paper
        Defines the protocol, and the types and defaults of the parameters.
    parameters : dict
        The variables of the parameters cell. Text is converted, and None selects the default.
    group : {"papers", "further", "guides"}
        `reproduce` runs the first two groups, and with `--only papers` the first.
    namespace : dict, optional
        The notebook's `globals()`. The first `Study` of a kernel rejects a variable in it whose
        name resembles a parameter's, so that a misspelt `papermill -p` fails.

    Attributes
    ----------
    parameters : Settings
        The validated parameters, as attributes.

    Examples
    --------
    >>> from spklib.papers import zhang
    >>> Study("mine", zhang.PAPER, parameters={"speakers": "3"}).splits()
    [demo, same-session split: 3 speakers, 10 s of training, 12 trials of 2 s]
    """

    def __init__(
        self,
        notebook: str,
        paper: Paper,
        *,
        parameters: Mapping[str, Any] | None = None,
        group: str = GROUPS[0],
        namespace: dict[str, Any] | None = None,
    ) -> None:
        if parameters is None or not isinstance(paper, Paper):
            raise SpklibError(UPGRADE_MESSAGE)
        validate_choice("group", group, GROUPS)
        _check_spelling(namespace or {}, list(parameters), paper)
        self.notebook = validate_name(notebook)
        self.paper = paper
        self.group = group
        self.parameters: Any = paper.settings.with_user_parameters(parameters).parse_values(
            parameters
        )
        self._load_corpus = load_corpus
        self._splits: dict[str, Split] = {}  # by `origin_id`
        self._noises: dict[str, str] = {}
        self._notes: list[str] = []
        pd.set_option("display.html.use_mathjax", False)  # a speaker's name may contain $

    @cached_property
    def corpus(self) -> Corpus:
        """The corpus that the parameter `corpus` names."""
        return self._open_corpus(self.parameters.corpus)

    def _open_corpus(self, name: str) -> Corpus:
        parameters = self.parameters
        speaker_count = parameters.speakers or DEFAULT_DEMO_SPEAKER_COUNT
        test_seconds = (parameters.test_seconds or 2) * (parameters.trials or 1) / speaker_count
        seconds_with_pauses = 1.4 * ((parameters.train_seconds or 0) + test_seconds) + 8
        return self._load_corpus(
            name, speaker_count, max(DEFAULT_DEMO_SESSION_SECONDS, seconds_with_pauses)
        )

    @cached_property
    def _directory(self) -> run.RunDirectory:
        staging_path = os.environ.get(run.STAGING_VARIABLE)
        out = str(Path(staging_path).parent) if staging_path else self.parameters.out
        return run.choose_directory(out, self.corpus, self.notebook)

    @property
    def output_directory(self) -> Path:
        """Where the results are written: the parameter `out`, or else figures/CORPUS."""
        return self._directory.path

    @cached_property
    def _recorder(self) -> Recorder:
        corpus_fields = ("name", "layout", "synthetic", "fingerprint")
        description = {
            "paper": self.paper.to_record(),
            "group": self.group,
            "parameters": self.parameters.to_record(),
            "corpus": {name: getattr(self.corpus, name) for name in corpus_fields},
            "noises": self._noises,
            "notes": self._notes,
        }
        return Recorder(self._directory, description)

    @property
    def source(self) -> str:
        """The footnote for a figure of the corpus's speech."""
        return SYNTHETIC_WARNING if self.corpus.synthetic else f"Speech from {self.corpus.name}."

    def splits(self, corpus: str | None = None) -> list[Split]:
        """Draw the splits of the paper's protocol.

        Parameters
        ----------
        corpus : str, optional
            The name or path of another corpus, to split by the same protocol and seeds.

        Returns
        -------
        list of Split
            For each seed in turn, one split per panel.
        """
        if corpus is None:
            return list(self._default_splits)
        return self._draw_splits(self._open_corpus(corpus), self.parameters)

    @cached_property
    def _default_splits(self) -> list[Split]:
        for warning in self.corpus.format_warnings(MAX_LISTED_FILES):
            log_message(warning)
        return self._draw_splits(self.corpus, self.parameters)

    def _draw_splits(self, corpus: Corpus, parameters: Settings) -> list[Split]:
        values = parameters.model_dump(exclude={"out"})
        splits = [
            replace(split, origin_id=compute_digest(values, corpus.fingerprint, seed, index)[:8])
            for seed in parameters.seeds
            for index, split in enumerate(self.paper.protocol(corpus, parameters, seed))
        ]
        self._splits |= {split.origin_id: split for split in splits}
        return splits

    def draw_other_splits(self, **overrides: Any) -> list[Split]:
        """Draw same-session splits if `splits` are cross-session, and the reverse.

        Parameters
        ----------
        **overrides
            Parameters to change for these splits.

        Returns
        -------
        list of Split
            Empty, with a note, if the corpus has too little speech or too few sessions.
        """
        if kind := _OTHER_SPLIT.get(self.splits()[0].protocol.split):
            try:
                return self._draw_splits(
                    self.corpus, self.parameters.with_overrides(split_by=kind, **overrides)
                )
            except SplitError as error:
                log_message(f"There is no {kind} split. {error}")
        self.add_note("The corpus cannot be split both within and across sessions.")
        return []

    def resize_trials(self, split: Split, lengths: Iterable[float]) -> list[Split]:
        """Cut or join the trials of a split to other lengths.

        Parameters
        ----------
        split : Split
            One of this study's splits.
        lengths : iterable of float
            Trial lengths in seconds. One that the speech is too short for is named in a note.

        Returns
        -------
        list of Split
            One for each length that has trials.
        """
        splits = {seconds: split.with_trial_duration(seconds) for seconds in lengths}
        for seconds in (seconds for seconds in splits if not splits[seconds].trials):
            self.add_note(f"There are no trials of {seconds:g} s.")
        if not any(resized.trials for resized in splits.values()):
            raise SpklibError(f"{split} has too little speech for trial_lengths={list(splits)}.")
        return [resized for resized in splits.values() if resized.trials]

    def load_example(self, seconds: float, sample_rate: int) -> Array:
        """Load the start of the first speaker's speech, without pauses.

        Parameters
        ----------
        seconds : float
            The duration.
        sample_rate : int
            In Hz.

        Returns
        -------
        array, shape (n_samples,)
        """
        speaker, recordings = next(iter(self.corpus.speakers.items()))
        return (
            Utterance(speaker, to_segments(recordings, True), True)
            .truncate_to(seconds)
            .load_signal(sample_rate)
        )

    def load_noise(self, source: str, *, segmental: bool = False) -> noise.Noise:
        """Load or generate a noise, and list it in the record.

        Parameters
        ----------
        source : str
            The name of a synthetic noise, or a path.
        segmental : bool
            Whether its SNR is the mean over frames of speech.

        Returns
        -------
        Noise
        """
        location = source if is_builtin_noise(source) else resolve_path(source)
        loaded_noise = noise.make_noise(location, segmental=segmental)
        key = loaded_noise.digest or "generated"
        if self._noises.setdefault(loaded_noise.name, key) != key:
            raise SpklibError(f"Two noise files have the name {loaded_noise.name}. Rename one.")
        return loaded_noise

    def _validate_parameters(self) -> list[str]:
        """Try all that could stop the notebook later, and return messages for the user."""
        for value in self.parameters.get_tagged_values(NOISE_TAG).values():
            for source in value if isinstance(value, list) else filter(None, [value]):
                self.load_noise(source)
        messages = [SYNTHETIC_WARNING] if self.corpus.synthetic else []
        if "seeds" in self.parameters.model_fields_set:
            splits = self.paper.protocol(self.corpus, self.parameters, self.parameters.seeds[0])
            panels = f", in each of {len(splits)} panels" if len(splits) > 1 else ""
            messages.append(
                " ".join([f"{self.paper.name}: {splits[0]}{panels}.", *splits[0].messages.values()])
            )
        return messages

    def add_note(self, note: str) -> None:
        """Add a sentence to the footnote of later results.

        Parameters
        ----------
        note : str
            The sentence.
        """
        if note not in self._notes:
            self._notes.append(note)

    def show(
        self, result: Result | Callable[..., Any], *arguments: Any, speech: bool = False
    ) -> Figure | FormattedTable:
        """Compute a figure, a table or claims, and write it with its table and footnote.

        The footnote comes from the provenance columns of the tables among the arguments. Claims
        count as verdicts only if there are such columns.

        Parameters
        ----------
        result : Result or function
            Its name names the files, and its docstring is the caption in the report.
        *arguments
            Passed to `result`. A single table is stored too.
        speech : bool
            Whether the figure shows the corpus's speech, so that the footnote names the corpus.

        Returns
        -------
        Figure or Sheet
            The object to display.

        Raises
        ------
        SpklibError
            If a table has rows that were not computed on this study's splits.
        """
        if not isinstance(result, Result):
            result = Result(result.__name__, result)
        tables = [argument for argument in arguments if isinstance(argument, pd.DataFrame)]
        entry = result.to_record() | {FOOTNOTE_KEY: self.source if speech else ""}
        splits = []
        if traced_tables := [table for table in tables if "origin_id" in table and len(table)]:
            rows = pd.concat(traced_tables)
            splits = [self._get_origin(origin_id) for origin_id in rows["origin_id"].unique()]
            shown_ids = set(filter_rows(rows, **result.shown_rows)["origin_id"])
            sentences = describe_splits([split for split in splits if split.origin_id in shown_ids])
            sentences += describe_overrides(rows, self.parameters)
            entry[FOOTNOTE_KEY] = " ".join(sentences + self._notes)
            entry["corpus"] = ", ".join(dict.fromkeys(split.corpus for split in splits))
            entry["synthetic"] = any(split.synthetic for split in splits)
        elif tables:
            entry |= self._describe_untraced()
        if len(tables) != 1 or len(arguments) != 1:
            return self._recorder.add_result(entry, lambda _: result(*arguments), None, splits)
        entry["table"] = result.table_name
        if get_builtin_results().get(result.name, (None, None))[1] is result:
            entry["made_by"] = result.name
        return self._recorder.add_result(entry, result, tables[0], splits)

    def _get_origin(self, origin_id: str) -> Split:
        if origin_id not in self._splits:
            self.splits()  # the table may be from before the study's cell was run again
        if origin_id not in self._splits:
            raise SpklibError(
                f"The table has rows that are not from this study's splits (origin_id="
                f"{origin_id!r}): they were computed on another corpus or with other parameters. "
                "Run the cell that computes it again. To display it without saving, call the "
                "result's function directly."
            )
        return self._splits[origin_id]

    def _describe_untraced(self) -> dict[str, Any]:
        """Return the entry's fields for a result of unknown provenance, which is no evidence."""
        if self.corpus.synthetic:
            return {"counted": False, "synthetic": True, FOOTNOTE_KEY: SYNTHETIC_WARNING}
        return {"counted": False, FOOTNOTE_KEY: ""}

    def save(self, name: str, output: Any, caption: str = "") -> Figure | FormattedTable:
        """Write a result that is already computed. Its footnote names no corpus or split.

        Parameters
        ----------
        name : str
            The stem of its files.
        output : Figure, DataFrame or iterable of Claim
            The result.
        caption : str
            Its caption in the report.

        Returns
        -------
        Figure or Sheet
            The object to display.
        """
        entry = {"name": name, "caption": caption} | self._describe_untraced()
        return self._recorder.add_result(entry, lambda _: output)

    def published(self, *results: Result) -> None:
        """Display results of the published run, labelled as such. Nothing is computed.

        Parameters
        ----------
        *results : Result
            Results of a built-in paper.
        """
        show_published(result.name for result in results)

    def finish(self) -> None:
        """Delete the files that only an earlier run wrote, update any report, list the results."""
        names = self._recorder.finalize_record()
        path = self.output_directory
        if run.get_base_directory() in path.parents:
            path = path.relative_to(run.get_base_directory())
        print(f"In {path.as_posix()}: {', '.join(names)}")

    def __repr__(self) -> str:
        return repr(self.corpus)
