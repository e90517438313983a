"""The exceptions for invalid input."""

from collections.abc import Collection


class SpklibError(ValueError):
    """Invalid input. The message names the cause, and any remedy."""

    def _render_traceback_(self) -> list[str]:
        """Return what IPython shows in place of a traceback. `%debug` still has the frames."""
        return [f"SpklibError: {self}"]


class SplitError(SpklibError):
    """A corpus has too few speakers or sessions, or too little speech, for a requested split."""


def validate_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Raise SpklibError unless the parameter `name` has one of the choices as its value."""
    if value not in choices:
        raise SpklibError(f"{name} must be one of {', '.join(choices)}; got {name}={value!r}.")
