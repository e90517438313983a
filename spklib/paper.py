"""The interface between a paper's module, its notebooks and the report."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from spklib.corpus import Corpus, Split
from spklib.plots.style import apply_style
from spklib.settings import Settings

__all__ = ["Paper", "Result"]


@dataclass(frozen=True)
class Result:
    """A function that computes a figure, a table or claims. Its docstring is the caption.

    Only the result of a single table can be redrawn by `spklib report`. Any other result needs
    its notebook.

    Attributes
    ----------
    name : str
        The stem of its output files, and its key in the run record.
    function : callable
        Returns a figure, a table or an iterable of claims.
    label : str
        Its number in the paper, such as "Fig. 5", or else a short title.
    about : Result, optional
        The figure or table that it accompanies, such as the one that its claims refer to.
    counted : bool
        For claims, whether they are included in the run's list of verdicts or of questions.
    table : str
        The name under which its input table is stored. If empty, see `table_name`.
    section : {"", "results", "explanation", "appendix"}
        Its section of the report. If empty, that follows from its notebook's group.
    shown_rows : dict
        Column values of the rows that it shows, if not all. Its footnote names only their splits.
    """

    name: str
    function: Callable[..., Any]
    label: str = ""
    about: Result | None = None
    counted: bool = False
    table: str = ""
    section: str = ""
    shown_rows: Mapping[str, object] = field(default_factory=dict, compare=False)

    @property
    def caption(self) -> str:
        """The function's docstring, as one line."""
        return " ".join((inspect.getdoc(self.function) or "").split())

    @property
    def table_name(self) -> str:
        """The stored name of its input table: `table`, or else the function's first parameter."""
        return self.table or next(iter(inspect.signature(self.function).parameters), "")

    def to_record(self) -> dict[str, Any]:
        """Return its entry in the run record.

        Returns
        -------
        dict
            With the keys `name`, `label`, `caption` and `counted`.
        """
        return {key: getattr(self, key) for key in ("name", "label", "caption", "counted")}

    def __call__(self, *arguments: Any) -> Any:
        """Call `function` with spklib's matplotlib style. No file is written.

        Parameters
        ----------
        *arguments
            Passed to `function`.

        Returns
        -------
        object
            The return value of `function`.
        """
        return apply_style(self.function)(*arguments)


@dataclass(frozen=True)
class Paper:
    """A paper: its experimental protocol, its parameters and its results.

    Attributes
    ----------
    name : str
        One word, such as "Mildner". In lower case, it is the default prefix of the result files.
    title : str
        The heading of its section of the report.
    protocol : callable
        ``protocol(corpus, parameters, seed)`` returns a list of `Split`.
    settings : type
        The subclass of `Settings` that defines the parameters of its notebooks.
    citation : str
        The bibliographic reference, for the report.
    introduction : str
        A summary of the method, for the report.
    departures : tuple of str
        The differences between this implementation and the paper, for the report.
    results : dict of str to Result
        The registered results by name. `result` adds to it.

    Examples
    --------
    >>> from spklib.corpus import ZHANG, draw_split
    >>> PAPER = Paper("Toy", "A toy paper", lambda corpus, _, seed: [draw_split(corpus, ZHANG)])
    >>> @PAPER.result("Fig. 1")
    ... def plot_rates(trials):
    ...     '''The rate of each system.'''
    >>> plot_rates.name, plot_rates.table_name, plot_rates.caption
    ('toy_plot_rates', 'trials', 'The rate of each system.')
    """

    name: str
    title: str
    protocol: Callable[[Corpus, Any, int], list[Split]]
    settings: type[Settings] = Settings
    citation: str = ""
    introduction: str = ""
    departures: tuple[str, ...] = ()
    results: dict[str, Result] = field(default_factory=dict, repr=False)

    def result(
        self,
        label: str = "",
        *,
        name: str = "",
        table: str = "",
        about: Result | None = None,
        counted: bool = True,
        section: str = "",
        shown_rows: Mapping[str, object] | None = None,
    ) -> Callable[[Callable[..., Any]], Result]:
        """Return a decorator that registers a function as one of this paper's results.

        Parameters
        ----------
        label : str
            The result's number in the paper, such as "Fig. 5", or else a short title.
        name : str
            The stem of its output files. The default is PAPER_FUNCTION: the paper's name in lower
            case, and the function's name.
        table : str
            The name under which its input table is stored. The default is the name of the
            function's first parameter.
        about : Result, optional
            The figure or table that it accompanies.
        counted : bool
            For claims, whether they are included in the run's list of verdicts or of questions.
        section : {"", "results", "explanation", "appendix"}
            Its section of the report, for a built-in paper.
        shown_rows : dict, optional
            Column values of the rows that it shows, if not all. Its footnote names only their
            splits.

        Returns
        -------
        callable
            A decorator that replaces the function with its `Result`.

        Examples
        --------
        >>> PAPER = Paper("Toy", "A toy paper", lambda corpus, parameters, seed: [])
        >>> @PAPER.result("Fig. 1", name="toy_fig1", table="clean")
        ... def plot_fig1(trials):
        ...     '''The rate of each system.'''
        >>> plot_fig1.name, plot_fig1.table_name
        ('toy_fig1', 'clean')
        """

        def register_result(function: Callable[..., Any]) -> Result:
            stem = name or f"{self.name.lower()}_{function.__name__}"
            self.results[stem] = Result(
                stem, function, label, about, counted, table, section, shown_rows or {}
            )
            return self.results[stem]

        return register_result

    def to_record(self) -> dict[str, Any]:
        """Return the paper's description, as the run record stores it for the report.

        Returns
        -------
        dict
            With the keys `name`, `title`, `citation`, `introduction` and `departures`.
        """
        keys = ("name", "title", "citation", "introduction", "departures")
        return {key: getattr(self, key) for key in keys}
