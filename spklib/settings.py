"""The parameters that every experiment has, and parsing any parameter from a string."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args, get_origin

import yaml
from pydantic import AfterValidator, BaseModel, Field, ValidationError, create_model

from spklib._util import SpklibError
from spklib.noise.mixing import SNR_RANGE_DB

__all__ = ["Settings"]

Item = TypeVar("Item")

UniqueList = Annotated[
    list[Item], Field(min_length=1), AfterValidator(lambda items: [*dict.fromkeys(items)])
]
PositiveCount = Annotated[int, Field(ge=1, le=100_000)]
SpeakerCount = Annotated[int, Field(ge=2, le=100_000)]
DurationSeconds = Annotated[float, Field(ge=0.5, le=100_000)]
SnrDb = Annotated[float, Field(ge=SNR_RANGE_DB[0], le=SNR_RANGE_DB[1])]

# Tags on a parameter's type.
METHOD_TAG = "changes a method, so any other value than the default is printed on each result"
PATH_TAG = "names files: it always stays a string, and is recorded without its directory"
NOISE_TAG = "names noises, which are read before anything runs"
OptionalPath = Annotated[str | None, PATH_TAG]
PathList = Annotated[list[str], PATH_TAG]
OptionalNoiseSource = Annotated[str | None, PATH_TAG, NOISE_TAG]
NoiseSourceList = Annotated[list[str], PATH_TAG, NOISE_TAG]

_NONE_STRINGS = ("", "~", "null", "None")
_BOOLEAN_STRINGS = {"true": True, "True": True, "false": False, "False": False}


class Settings(BaseModel):
    """The types and defaults of parameters. A paper's module adds its own in a subclass.

    Attributes
    ----------
    corpus : str
        Anything that `open_corpus` takes.
    out : str, optional
        The output directory.
    seeds : list of int
        Each seed draws splits, noise and initial values.
    speakers, trials : int, optional
        The numbers of speakers, and of trials of all speakers, in place of the protocol's.
    train_seconds, test_seconds : float, optional
        The training duration per speaker and the trial duration, in place of the protocol's.
    split_by : {"same-session", "cross-session"}, optional
        The kind of split, in place of the protocol's.

    Examples
    --------
    >>> Settings.parse_values({"seeds": "0, 1", "speakers": "010"}).model_dump(exclude_unset=True)
    {'seeds': [0, 1], 'speakers': 10}
    """

    SIZES: ClassVar = ("speakers", "train_seconds", "test_seconds", "trials")

    corpus: Annotated[str, PATH_TAG] = "demo"
    out: OptionalPath = None
    seeds: UniqueList[Annotated[int, Field(ge=0)]] = [0]
    speakers: SpeakerCount | None = None
    train_seconds: DurationSeconds | None = None
    test_seconds: DurationSeconds | None = None
    trials: PositiveCount | None = None
    split_by: Literal["same-session", "cross-session"] | None = None

    @classmethod
    def with_user_parameters(cls, defaults: Mapping[str, Any]) -> type[Self]:
        """Add user-defined parameters, each with the type of its default.

        Parameters
        ----------
        defaults : dict
            Default values by name. Names that are already fields are ignored.

        Returns
        -------
        type
            A subclass with the further fields.
        """
        user_fields: dict[str, Any] = {
            name: (_infer_type(default), default)
            for name, default in defaults.items()
            if name not in cls.model_fields
        }
        if reserved_names := [name for name in user_fields if hasattr(cls, name)]:
            raise SpklibError(f"A parameter cannot be named {reserved_names[0]}. Rename it.")
        return create_model(cls.__name__, __base__=cls, **user_fields)

    @classmethod
    def parse_values(cls, raw_values: Mapping[str, Any]) -> Self:
        """Validate and convert parameter values.

        Parameters
        ----------
        raw_values : dict
            Values by name, as objects or as command-line strings. None selects the default.

        Returns
        -------
        Settings
        """
        values = {}
        for name, value in raw_values.items():
            field = cls.model_fields[name]
            is_list = any(
                get_origin(member_type) is list
                for member_type in _list_member_types(field.annotation)
            )
            is_string = PATH_TAG in field.metadata or field.annotation is str
            value = _parse_value(name, value, is_list=is_list, is_string=is_string)
            values[name] = field.default if value is None else value
        try:
            return cls(**values)
        except ValidationError as error:
            first_error = error.errors()[0]
            name = str(first_error["loc"][0])
            default = cls.model_fields[name].default
            hint = f" Its default is {default!r}." if default else ""
            cause = first_error["msg"].lower()
            raise SpklibError(f"{name} cannot be {raw_values[name]!r}: {cause}.{hint}") from None

    def with_overrides(self, **overrides: Any) -> Self:
        """Copy these settings with some values changed.

        Parameters
        ----------
        **overrides
            New values by name. They are not validated.

        Returns
        -------
        Settings
        """
        return self.model_copy(update=overrides)

    def sizes(self) -> dict[str, Any]:
        """Get the requested sizes and kind of split.

        Returns
        -------
        dict
            Keyword arguments for `draw_split`.
        """
        return self.model_dump(include=set(self.SIZES)) | {"split": self.split_by}

    def get_tagged_values(self, tag: str) -> dict[str, Any]:
        """Get the parameters whose types have a tag.

        Parameters
        ----------
        tag : str
            `METHOD_TAG`, `PATH_TAG` or `NOISE_TAG`.

        Returns
        -------
        dict
            Values by name.
        """
        fields = type(self).model_fields
        return {name: getattr(self, name) for name in fields if tag in fields[name].metadata}

    def to_record(self) -> dict[str, Any]:
        """Serialize the parameters that were set, for a run's record.

        Returns
        -------
        dict
            JSON-serializable values by name, without `out`. Paths are reduced to file names.
        """
        values = self.model_dump(mode="json", exclude_unset=True, exclude={"out"}, fallback=repr)
        for name, value in self.get_tagged_values(PATH_TAG).items():
            if values.get(name) and isinstance(value, list):
                values[name] = [Path(path).absolute().name for path in value]
            elif values.get(name):
                values[name] = Path(value).absolute().name
        return values


def _infer_type(default: Any) -> Any:
    is_encoded = isinstance(default, str) and re.fullmatch(r"true|false|\[.*\]", default)
    if isinstance(default, bool | str) and not is_encoded:  # papermill passes these as strings
        return type(default)
    if isinstance(default, int | float):
        return Annotated[int | float, Field(union_mode="left_to_right")]
    if isinstance(default, list):
        item_types = {_infer_type(item) for item in default}
        return list[item_types.pop() if len(item_types) == 1 else _infer_type(None)]  # type: ignore[misc]
    return Annotated[Any, AfterValidator(_convert_untyped)]


def _convert_untyped(value: Any) -> Any:
    """Convert a string of no declared type to a bool or a number, if it is one."""
    if isinstance(value, list):
        return [_convert_untyped(item) for item in value]
    if not isinstance(value, str):
        return value
    for convert in (_BOOLEAN_STRINGS.__getitem__, int, float):
        try:
            return convert(value)
        except KeyError, ValueError:
            continue
    return value


def _list_member_types(annotation: Any) -> list[Any]:
    """Return a type, and the types inside it if it is optional or annotated."""
    return [
        annotation,
        *(
            member_type
            for argument in get_args(annotation)
            for member_type in _list_member_types(argument)
        ),
    ]


def parse_list(text: str) -> Any:
    """Parse a string as nested lists of strings. The outer brackets may be left out.

    >>> parse_list("[4, 8], 010, a b.wav")
    [['4', '8'], '010', 'a b.wav']
    """
    try:  # this loader leaves every value a string; others would read 010 as the octal for 8
        return yaml.load(f"[{text}]", yaml.BaseLoader)
    except yaml.YAMLError:
        raise SpklibError(f"{text!r} cannot be parsed as a list. Write it as [12, 20].") from None


def _parse_value(name: str, value: Any, *, is_list: bool, is_string: bool) -> Any:
    """Parse a string into None, lists and strings, which the parameter's type then converts."""
    if isinstance(value, str) and value.strip() in _NONE_STRINGS:
        return None
    if isinstance(value, str) and is_list and is_string:
        value = [path.strip(" '\"") for path in value.strip("[]").split(",") if path.strip()]
    elif isinstance(value, str) and not is_string and (is_list or value.lstrip().startswith("[")):
        value = value.strip().replace("(", "[").replace(")", "]")
        try:
            items = parse_list(value)
        except SpklibError as error:
            raise SpklibError(f"{name}: {error}") from None
        value = items[0] if len(items) == 1 and isinstance(items[0], list) else items
    if isinstance(value, list) or (is_list and isinstance(value, tuple | range)):
        return [_parse_value(name, item, is_list=False, is_string=is_string) for item in value]
    if value is not None and is_string:
        value = str(value)
    return [value] if is_list and value is not None else value
