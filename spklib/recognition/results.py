"""The results of `identify`, and their formatting as text, JSON and HTML."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from html import escape
from itertools import takewhile
from pathlib import Path
from typing import Any

from spklib._util import disable_mathjax
from spklib.recognition.diarization import Turn

# Keyed by `IdentificationResult.known`.
_DECISION_TEMPLATES = {True: "{}", False: "unknown (closest: {})", None: "{} (closed set)"}


def _format_speaker(speaker: str | None) -> str:
    return "unknown" if speaker is None else speaker


def _format_time(seconds: float) -> str:
    minutes, deciseconds = divmod(round(10 * seconds), 600)
    return f"{minutes}:{deciseconds / 10:04.1f}"


@dataclass(frozen=True)
class IdentificationResult:
    """The speaker ranking and the decision for one file or channel, or an error message.

    Attributes
    ----------
    file : str
        Path of the audio file.
    ranking : tuple of (str, float)
        (speaker, score) for every enrolled speaker, by decreasing score. Empty if `error` is set.
    known : bool or None
        Whether the top speaker is accepted: the score reaches the threshold, and `several` is
        empty. None for closed-set identification, which has no threshold, and if `error` is set.
    error : str or None
        Why the file or channel could not be scored.
    channel : int or None
        The 1-based channel, if the channels contain different speakers. Otherwise None.
    several : tuple of (str or None)
        The speakers by decreasing duration, if there is more than one. Otherwise empty. The
        element None represents all speakers who are not enrolled.
    turns : tuple of Turn
        The speaker turns, if `identify` was called with `timeline=True`. Otherwise empty.

    Examples
    --------
    >>> ranking = (("anna", 0.6), ("ben", 0.1))
    >>> print(IdentificationResult("call.wav", ranking, known=True, channel=2))
    call.wav, channel 2: anna  [anna 0.60, ben 0.10]
    """

    file: str
    ranking: tuple[tuple[str, float], ...] = ()
    known: bool | None = None
    error: str | None = None
    channel: int | None = None
    several: tuple[str | None, ...] = ()
    turns: tuple[Turn, ...] = ()

    @property
    def speaker(self) -> str | None:
        """The top-scoring enrolled speaker, even if rejected. None if `error` is set."""
        return self.ranking[0][0] if self.ranking else None

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to the object that `spklib identify --json` prints.

        Returns
        -------
        dict
            The key `file`, with either `error` or `speaker`, `known` and `ranking`. The keys
            `channel`, `several` and `turns` are present only if those attributes are set.
        """
        record: dict[str, Any] = {"file": self.file}
        if self.channel:
            record["channel"] = self.channel
        if self.error:
            return record | {"error": self.error}
        ranking = [{"speaker": speaker, "score": score} for speaker, score in self.ranking]
        record |= {"speaker": self.speaker, "known": self.known, "ranking": ranking}
        if self.several:
            record["several"] = list(self.several)
        if self.turns:
            record["turns"] = [turn._asdict() for turn in self.turns]
        return record

    def _format_cells(self) -> tuple[str, str, str]:
        """Return the file and channel, the decision, and the top three speakers with scores."""
        source = f"{self.file}, channel {self.channel}" if self.channel else self.file
        if self.error:
            return source, f"no answer: {self.error}", ""
        top_scores = ", ".join(f"{speaker} {score:.2f}" for speaker, score in self.ranking[:3])
        if self.several:
            speakers = ", ".join(map(_format_speaker, self.several))
            return source, f"several speakers ({speakers})", top_scores
        return source, _DECISION_TEMPLATES[self.known].format(self.speaker), top_scores

    def _format_turns(self) -> list[str]:
        """Return one line per turn.

        >>> IdentificationResult("meeting.wav", turns=(Turn(58.0, 64.5, None),))._format_turns()
        ['  0:58.0 to 1:04.5  unknown']
        """
        return [
            f"  {_format_time(start)} to {_format_time(end)}  {_format_speaker(speaker)}"
            for start, end, speaker in self.turns
        ]

    def __str__(self) -> str:
        source, decision, top_scores = self._format_cells()
        summary = f"{source}: {decision}" + (f"  [{top_scores}]" if top_scores else "")
        return "\n".join([summary, *self._format_turns()])


class IdentificationResults(list[IdentificationResult]):
    """A list of identification results, which a notebook displays as a table.

    Parameters
    ----------
    results : iterable of IdentificationResult
        The elements of the list.
    threshold : float or None
        The decision threshold that was applied, or None for closed-set identification. It is
        stored as the attribute `threshold`.
    """

    def __init__(self, results: Iterable[IdentificationResult], threshold: float | None) -> None:
        super().__init__(results)
        self.threshold = threshold

    def _format_rows(self) -> Iterator[tuple[str, str, str]]:
        """Yield a row per result and per turn, with paths relative to their common directory."""
        paths = [Path(result.file).absolute() for result in self]
        parts_by_depth = zip(*(path.parent.parts for path in paths), strict=False)
        common_depth = len(list(takewhile(lambda parts: len(set(parts)) == 1, parts_by_depth)))
        for path, result in zip(paths, self, strict=True):
            yield replace(result, file="/".join(path.parts[common_depth:]))._format_cells()
            yield from (("", line, "") for line in result._format_turns())

    def __repr__(self) -> str:
        return "\n".join(
            f"{source}: {decision}" if source else decision
            for source, decision, _ in self._format_rows()
        )

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<td>{escape(cell)}</td>" for cell in cells) for cells in self._format_rows()
        )
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        header = "<tr><th>file</th><th>answer</th><th>best scores</th></tr>"
        return disable_mathjax(f"<table>{header}{body}</table>")
