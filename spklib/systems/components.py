"""Introspection of a system's components: its front end and its back end."""

from collections.abc import Hashable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np


def get_component_settings(component: object) -> dict[str, Any]:
    """Return the fields of a dataclass by name, or an empty dict for any other component."""
    if not is_dataclass(component):
        return {}
    return {field.name: getattr(component, field.name) for field in fields(component)}


def is_serializable(value: object) -> bool:
    """Return whether `value` is a number, a str, a bool, None, or a tuple of those.

    >>> is_serializable(((1, 2.5), "a")), is_serializable(np.log)
    (True, False)
    """
    if isinstance(value, tuple):
        return all(map(is_serializable, value))
    return value is None or isinstance(value, str | int | float | np.number | np.bool_)


def has_only_builtin_components(*components: object) -> bool:
    """Return whether each component is determined by its repr and spklib's source hash."""
    return all(
        type(component).__module__.startswith("spklib.systems.")
        and isinstance(component, Hashable)  # a frozen dataclass
        and is_dataclass(component)
        and all(field.repr for field in fields(component))
        and is_serializable(tuple(get_component_settings(component).values()))
        for component in components
    )
