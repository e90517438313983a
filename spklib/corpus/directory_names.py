"""Heuristics for whether a directory name is a speaker label. Most names are inconclusive."""

import re
from collections.abc import Collection

from spklib.corpus.listing import ROLE_ALIASES

# "dev" and "val" are excluded, because Dev and Val are also personal names.
_PARTITION_PATTERN = "|".join(name for name in ROLE_ALIASES if name not in ("dev", "val"))
# Names that are never speaker labels, regardless of the sibling directories.
_NON_SPEAKER_REGEX = re.compile(
    rf"_.*_|({_PARTITION_PATTERN})([-_ ].+)?|(.+[-_ ])?noises?|noisy|clean"
    r"|dev[-_](clean|other|set|data|test|wav|aac|\d+)([-_ ].+)?"
    r"|(fe)?males?|(wo)?men|audio|wavs?|clips|speech|data|recordings|speakers|corpus",
    re.IGNORECASE,
)
# Session and subset names. One may be a speaker label, but not if all its siblings match too.
_SESSION_OR_SUBSET_REGEX = re.compile(
    r"((mon|tues|wednes|thurs|fri|satur|sun)day|morning|afternoon|evening"
    r"|(session|day|week|take|part|set|fold)[-_ ]?\d+|\d{4}-\d\d-\d\d)([-_ ].+)?|dev|val",
    re.IGNORECASE,
)
# `dev_patel` is a personal name, unless all other siblings are names such as `train_patel`.
_DEVELOPMENT_PREFIX_REGEX = re.compile(r"(dev|val)[-_ ].+", re.IGNORECASE)
_NUMBERED_SPEAKER_REGEX = re.compile(
    r"(speaker|spkr?|subject|participant|actor)[-_ ]?\d+", re.IGNORECASE
)


def is_non_speaker_name(name: str) -> bool:
    """Return whether `name` is never a speaker label, such as `train` or `_background_noise_`."""
    return bool(_NON_SPEAKER_REGEX.fullmatch(name))


def has_plausible_speaker_name(names: Collection[str]) -> bool:
    """Return whether any of the sibling directory `names` could be a speaker label.

    >>> has_plausible_speaker_name(["monday", "friday"])
    False
    >>> has_plausible_speaker_name(["Robinson", "Friday"])
    True
    """
    candidates = [name for name in names if not is_non_speaker_name(name)]
    if len(candidates) < len(names):
        candidates = [name for name in candidates if not _DEVELOPMENT_PREFIX_REGEX.fullmatch(name)]
    return not all(map(_SESSION_OR_SUBSET_REGEX.fullmatch, candidates))


def is_numbered_speaker_list(names: Collection[str]) -> bool:
    """Return whether all `names` are numbered speaker labels, such as `speaker01`."""
    return all(map(_NUMBERED_SPEAKER_REGEX.fullmatch, names))
