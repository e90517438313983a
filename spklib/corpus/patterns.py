"""Path patterns that locate the labels in a path, such as `calls/{speaker}/{session}/*`."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from spklib._util import SpklibError
from spklib.audio.discovery import classify_files
from spklib.corpus.directory_names import has_plausible_speaker_name
from spklib.corpus.listing import (
    ROLE_ALIASES,
    Entry,
    Listing,
    escape_invalid_bytes,
    format_truncated_list,
    normalize_unicode,
)

_TOKEN_REGEX = re.compile(r"(\{\w+\}|\*\*/|\*+)")
_SEPARATORS = ("_", "-", " ")
_LABEL_FIELDS = ("speaker", "session", "role")


@dataclass(frozen=True)
class DirectoryTree:
    """The audio files below `root`, keyed by relative path, and other files' extension counts."""

    root: Path
    files: dict[str, Path]
    ignored_file_counts: Counter[str]


def read_directory_tree(root: Path) -> DirectoryTree:
    """Return the files below `root`, which must contain at least one audio file."""
    directory = root.resolve()
    paths, ignored_file_counts = classify_files(directory)
    if not paths:
        formatted_counts = [
            f"{count} {suffix or 'with no extension'}"
            for suffix, count in ignored_file_counts.most_common()
        ]
        details = f", only {format_truncated_list(formatted_counts, 5)}" if formatted_counts else ""
        raise SpklibError(f"No audio files were found in {directory}{details}.")
    depth = len(directory.parts)
    files = {escape_invalid_bytes("/".join(path.parts[depth:])): path for path in paths}
    return DirectoryTree(root, files, ignored_file_counts)


def is_pattern(path: Path) -> bool:
    """Return whether `path` contains a `{field}` or a `*`, and is not an existing path."""
    return bool(_TOKEN_REGEX.search(path.as_posix())) and not path.exists()


def split_pattern(path: Path) -> tuple[Path, str]:
    """Split a pattern into its base directory and the pattern relative to that directory.

    >>> root, pattern = split_pattern(Path("an4/*/{speaker}/*.sph"))
    >>> root.name, pattern
    ('an4', '*/{speaker}/*.sph')
    """
    root = next(directory for directory in path.parents if not is_pattern(directory))
    return root, escape_invalid_bytes(path.relative_to(root).as_posix())


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` to a regular expression in which fields exclude adjacent separators."""
    parts = _TOKEN_REGEX.split(normalize_unicode(pattern))  # literals alternate with tokens
    expression = re.escape(parts[0])
    for prefix, token, suffix in zip(parts[:-1:2], parts[1::2], parts[2::2], strict=True):
        group_name = f"field_{token[1:-1]}"
        if token.startswith("*"):
            expression += "(?:[^/]+/)*?" if token == "**/" else "[^/]*?"
        elif f"<{group_name}>" in expression:
            expression += f"(?P={group_name})"
        else:
            separators = "".join(char for char in (prefix[-1:], suffix[:1]) if char in _SEPARATORS)
            expression += f"(?P<{group_name}>[^/{re.escape(separators)}]+?)"
        expression += re.escape(suffix)
    return re.compile(expression, re.IGNORECASE)


def _find_unused_fields(pattern: str) -> list[str]:
    """Validate the fields of `pattern`, and return the names of those that supply no label."""
    fields = re.findall(r"\{(\w+)\}", pattern)
    if "speaker" not in fields:
        raise SpklibError(f"The pattern {pattern} has no {{speaker}} field.")
    if "}{" in pattern:
        raise SpklibError(f"The pattern {pattern} has two fields with no separator between them.")
    if "split" in fields:
        raise SpklibError(f"The pattern {pattern} has the field {{split}}. Rename it to {{role}}.")
    return [field for field in dict.fromkeys(fields) if field not in _LABEL_FIELDS]


def _match_files(tree: DirectoryTree, pattern: str) -> Listing:
    regex = _compile_pattern(pattern)
    entries = []
    skipped_files = {}
    for name, path in tree.files.items():
        if not (match := regex.fullmatch(normalize_unicode(name))):
            skipped_files[name] = "The path does not match the pattern."
            continue
        groups = match.groupdict()
        speaker, session, role = (groups.get(f"field_{field}", "") for field in _LABEL_FIELDS)
        if role and role.lower() not in ROLE_ALIASES:
            skipped_files[name] = f"role must be train, test or dev; got role={role!r}."
        else:
            entries.append(Entry(name, path, speaker, session, ROLE_ALIASES.get(role.lower(), "")))
    return Listing(pattern, entries, skipped_files, tree.ignored_file_counts)


def _generate_candidate_patterns(tree: DirectoryTree) -> Iterator[str]:
    """Yield patterns with `{speaker}` at each directory level and each file name component."""
    paths = [name.split("/") for name in tree.files]
    depth = Counter(map(len, paths)).most_common(1)[0][0]
    *levels, file_names = zip(*(parts for parts in paths if len(parts) == depth), strict=True)
    directory_tokens = ["{role}" if _is_role_level(set(names)) else "*" for names in levels]
    for level in range(len(levels)):
        child_tokens = directory_tokens[level + 1 :]
        if child_tokens[:1] == ["*"] and len(set(levels[level + 1])) > 1:
            child_tokens[0] = "{session}"
        yield "/".join([*directory_tokens[:level], "{speaker}", *child_tokens, "*"])
    separator_counts = Counter(tuple(re.findall("[-_]", name)) for name in file_names)
    separators = separator_counts.most_common(1)[0][0]
    for index in range(len(separators) + 1) if separators else ():
        prefix = "".join(f"*{separator}" for separator in separators[:index])
        suffix = f"{separators[index]}*" if index < len(separators) else ".*"
        yield "/".join([*directory_tokens, f"{prefix}{{speaker}}{suffix}"])


def _is_role_level(names: set[str]) -> bool:
    return {ROLE_ALIASES.get(name.lower()) for name in names} - {"dev"} == {"train", "test"}


def suggest_patterns(tree: DirectoryTree) -> str:
    """Return a message on how to specify the layout of `tree`, with the patterns that match it."""
    suggestions: dict[tuple[str, ...], str] = {}
    for pattern in _generate_candidate_patterns(tree):
        entries = _match_files(tree, pattern).entries
        speakers = tuple(sorted({entry.speaker for entry in entries}))
        if (
            len(speakers) > 1
            and 2 * len(entries) > len(tree.files)
            and has_plausible_speaker_name(speakers)
        ):
            full_pattern = (tree.root / pattern).as_posix()
            formatted_speakers = format_truncated_list(speakers, 4)
            line = f'\n  "{full_pattern}" matches {len(speakers)} speakers: {formatted_speakers}'
            suggestions.setdefault(speakers, line)
    alternatives = "a CSV manifest with the columns path and speaker, or a path pattern"
    if suggestions:
        return f"Specify {alternatives}:" + "".join(suggestions.values())
    return (
        f"Specify a directory with one subdirectory per speaker, {alternatives} such as "
        '"calls/{speaker}/{session}/*".'
    )


def list_pattern(path: Path) -> Listing:
    """List the audio files that match the pattern `path`, with the labels from its fields."""
    root, pattern = split_pattern(path)
    unused_fields = _find_unused_fields(pattern)
    if not root.is_dir():
        raise SpklibError(f"The base directory '{root}' of the pattern {pattern} does not exist.")
    tree = read_directory_tree(root)
    listing = _match_files(tree, pattern)
    if not listing.entries:
        file_name, reason = next(iter(listing.skipped_files.items()))
        raise SpklibError(
            f"No file matches {path}. For example, {file_name} is skipped: {reason} "
            f"{suggest_patterns(tree)}"
        )
    return replace(listing, unused_columns=unused_fields)
