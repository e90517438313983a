"""Inference of speaker and session labels from the directory layout of a corpus."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from spklib._util import SpklibError
from spklib.corpus.directory_names import (
    has_plausible_speaker_name,
    is_non_speaker_name,
    is_numbered_speaker_list,
)
from spklib.corpus.listing import (
    Entry,
    Listing,
    escape_invalid_bytes,
    format_truncated_list,
    normalize_unicode,
)
from spklib.corpus.patterns import DirectoryTree, read_directory_tree, suggest_patterns

# Each pattern matches the end of a path, so the corpus root may be any ancestor directory.
_LAYOUT_PATTERNS = {
    "LibriSpeech": r"/(?P<speaker>\d+)/(?P<session>\d+)/(?P=speaker)[-_](?P=session)[-_][^/]+",
    "TIMIT": r"/(?P<speaker>(dr\d-)?[fm][a-z]{3}\d)/s[aix]\d+\.[^/]+",
    "VCTK": r"/(?P<speaker>[ps]\d+)/(?P=speaker)_\d+(_mic\d)?\.[^/]+",
    "VoxCeleb": r"/(?P<speaker>id\d{5})/(?P<session>[^/]+)/\d+\.[^/]+",
    "CMU ARCTIC": r"/cmu_[a-z]+_(?P<speaker>[a-z]+)_arctic/(wav|orig)/[^/]+",
    "AN4": r"/(?P<speaker>[fm][a-z]{3}\d?)/(an|cen)\d+-(?P=speaker)-b\.[^/]+",
    "Speech Commands": r"/(?P<speaker>[0-9a-f]{8})_nohash_\d+\.[^/]+",
}
_COMMON_VOICE_CLIP_REGEX = re.compile(r"common_voice_[\w-]+_\d+\.\w+$")
_MAX_NUMBERED_SESSIONS = 10  # the number of sessions per speaker in KING
_MAX_CHANNEL_DIRECTORIES = 3  # more top-level directories than this are assumed to be speakers
_MIN_GRID_DENSITY = 0.75  # the fraction of (speaker, session) combinations that have a file
_KING_STEM_REGEX = re.compile(r"[a-z]\d\d_\d\d_\d", re.IGNORECASE)  # session, speaker, index
_SESSION_INDEX_REGEX = re.compile(r"\D*0*(\d|10)")
_DATE_REGEX = re.compile(r"(19|20)\d\d([-_.]?\d\d){2}")

FileLabels = dict[str, tuple[str, str]]  # file name -> (speaker, session)
FileDirectories = dict[str, list[str]]  # file name -> directory names, from the speaker level down


def _match_standard_layout(tree: DirectoryTree) -> tuple[str, FileLabels]:
    """Return the layout in `_LAYOUT_PATTERNS` that most files match, and their labels, if any."""
    paths = {name: path.as_posix() for name, path in tree.files.items()}
    for layout, pattern in _LAYOUT_PATTERNS.items():
        regex = re.compile(pattern + "$", re.IGNORECASE)
        labels = {
            name: (match["speaker"], match.groupdict().get("session", ""))
            for name, path in paths.items()
            if (match := regex.search(path))
        }
        if 2 * len(labels) > len(paths):
            return layout, labels | _label_unmatched_files(tree, labels)
    return "", {}


def _label_unmatched_files(tree: DirectoryTree, labels: FileLabels) -> FileLabels:
    """Label the files not in `labels` by directory, if it is at the level of labeled speakers."""
    unmatched_names = [name for name in tree.files if name not in labels]
    if not unmatched_names:
        return {}
    speaker_parents = {
        directory.parent
        for name, (speaker, _) in labels.items()
        for directory in tree.files[name].parents
        if directory.name == speaker
    }
    inferred_labels = {}
    for name in unmatched_names:
        for parent_directory in speaker_parents.intersection(tree.files[name].parents[1:3]):
            speaker, *session_parts, _ = tree.files[name].relative_to(parent_directory).parts
            inferred_labels[name] = (speaker, "".join(session_parts))
    return inferred_labels


def _strip_common_directories(tree: DirectoryTree) -> FileDirectories:
    """Return each file's directory names, without the leading ones that all files share."""
    directories = {name: name.split("/")[:-1] for name in tree.files if "/" in name}
    while len({parts[0] for parts in directories.values()}) == 1:
        subdirectories = {name: parts[1:] for name, parts in directories.items() if parts[1:]}
        if not subdirectories:
            break
        directories = subdirectories
    return directories


def _is_level_in_file_names(directories: FileDirectories, level: int) -> bool:
    """Return whether most file names repeat their directory at `level`, as in `anna/anna_1.wav`."""

    def split_words(name: str) -> set[str]:
        return set(re.split(r"[\W_]+", name.lower()))

    match_count = sum(
        split_words(parts[level]) <= split_words(Path(name).stem)
        for name, parts in directories.items()
    )
    return 2 * match_count > len(directories)


def _group_stems_by_top_level(directories: FileDirectories) -> list[set[str]]:
    stems = defaultdict(set)
    for name, parts in directories.items():
        stems[parts[0]].add(Path(name).stem)
    return list(stems.values())


def _are_disjoint(groups: list[set[str]]) -> bool:
    return sum(map(len, groups)) == len(set().union(*groups))


def _find_grid_values(stems: set[str], index: int) -> set[str]:
    """Return the values of field `index` of `stems`, if it varies independently of the others."""
    rows = [fields for stem in stems if len(fields := re.split("[-_]", stem)) > index]
    values = {fields[index] for fields in rows}
    remainders = {(*fields[:index], *fields[index + 1 :]) for fields in rows}
    is_dense = len(rows) >= _MIN_GRID_DENSITY * len(values) * len(remainders)
    return values if is_dense and len(remainders) > 1 and 2 * len(rows) > len(stems) else set()


def _has_speaker_field_in_file_names(directories: FileDirectories) -> bool:
    """Return whether a few top-level directories appear to be channels of the same speakers.

    In `wb/w01_07_1.wav` and `nb/n01_07_1.wav`, one field takes the same values in each directory,
    once per session. File names that are equal across directories, such as `yes_1.wav`, indicate
    speakers who read the same prompts, unless they have the format of KING.
    """
    groups = _group_stems_by_top_level(directories)
    if (
        not 1 < len(groups) <= _MAX_CHANNEL_DIRECTORIES
        or is_numbered_speaker_list({parts[0] for parts in directories.values()})
        or _is_level_in_file_names(directories, 0)
    ):
        return False
    king_speakers = [
        {stem.split("_")[1] for stem in stems if _KING_STEM_REGEX.fullmatch(stem)}
        for stems in groups
    ]
    if len(set.intersection(*king_speakers)) > 1:
        return True
    field_count = max(len(re.split("[-_]", stem)) for stem in groups[0])
    return _are_disjoint(groups) and any(
        len(set.intersection(*(_find_grid_values(stems, index) for stems in groups))) > len(groups)
        for index in range(field_count)
    )


def _has_numbered_speaker_subdirectories(directories: FileDirectories) -> bool:
    """Return whether numbered subdirectories, which the file names repeat, appear to be speakers.

    In `near/1001/1001-0.wav` and `far/1001/1001-1.wav`, a label occurs under several parents.
    Dates are sessions, and so are indices up to 10 if file names are equal across the parents.
    """
    name_pairs = {(parent, child) for parent, child in directories.values()}
    child_names = {child for _, child in name_pairs}
    if len(child_names) == len(name_pairs) or all(map(_DATE_REGEX.match, child_names)):
        return False
    has_session_indices = all(map(_SESSION_INDEX_REGEX.fullmatch, child_names))
    return not has_session_indices or _are_disjoint(_group_stems_by_top_level(directories))


def _is_speaker_session_layout(directories: FileDirectories) -> bool:
    """Return whether two directory levels are speaker/session rather than group/speaker."""
    name_pairs = {(parent, child) for parent, child in directories.values()}
    parent_names = {parent for parent, _ in name_pairs}
    child_names = {child for _, child in name_pairs}
    if is_numbered_speaker_list(parent_names) or not has_plausible_speaker_name(child_names):
        return True
    if is_numbered_speaker_list(child_names):
        return False
    has_numbered_children = all(re.search(r"\d", name) for name in child_names)
    repeats_parent, repeats_child = (
        _is_level_in_file_names(directories, level) for level in (0, 1)
    )
    if repeats_parent != repeats_child and (repeats_parent or not has_numbered_children):
        return repeats_parent
    if repeats_child and not repeats_parent and _has_numbered_speaker_subdirectories(directories):
        return False
    # A corpus typically has few groups of many speakers, or many speakers with few sessions each.
    children_per_parent = len(name_pairs) / len(parent_names)
    max_sessions = _MAX_NUMBERED_SESSIONS if has_numbered_children else 1
    return children_per_parent < len(parent_names) or children_per_parent <= max_sessions


def _describe_ambiguity(directories: FileDirectories) -> str:
    """Return a sentence on why the top-level directories may not be speakers, or "" if they are."""
    top_level_names = sorted({parts[0] for parts in directories.values()})
    formatted_names = format_truncated_list(top_level_names, 5)
    speaker_count = sum(not is_non_speaker_name(name) for name in top_level_names)
    if not has_plausible_speaker_name(top_level_names) or (
        len(top_level_names) > 1 and speaker_count < 2
    ):
        return f"The directory names {formatted_names} are not plausible speaker labels."
    candidates = {
        name: parts for name, parts in directories.items() if not is_non_speaker_name(parts[0])
    }
    deepest_file = max(candidates, key=lambda name: len(candidates[name]))
    two_level_files = {name: parts for name, parts in candidates.items() if len(parts) == 2}
    if len(candidates[deepest_file]) > 2 or (
        2 * len(two_level_files) > len(candidates)
        and not _is_speaker_session_layout(two_level_files)
    ):
        return (
            f"In paths such as {deepest_file}, the directory names {formatted_names} may not be "
            "speaker labels."
        )
    if _has_speaker_field_in_file_names(candidates):
        return (
            f"File names such as {deepest_file} have a field with the same values in each of the "
            f"directories {formatted_names}, so that field may be the speaker label."
        )
    return ""


def _infer_generic_layout(tree: DirectoryTree) -> tuple[str, FileLabels]:
    """Return the layout `speaker/*` or `speaker/session/*`, and the labels of the files."""
    if all(map(_COMMON_VOICE_CLIP_REGEX.search, tree.files)):
        raise SpklibError(
            f"{tree.root} contains Common Voice clips, whose directories are not speaker labels. "
            "Specify one language's validated.tsv, which is in the parent directory of clips/."
        )
    directories = _strip_common_directories(tree)
    if not directories:
        raise SpklibError(
            f"The audio files in {tree.root} are not in subdirectories, so their speakers cannot "
            f"be inferred. {suggest_patterns(tree)}"
        )
    if ambiguity := _describe_ambiguity(directories):
        raise SpklibError(
            f"The layout of {tree.root} is ambiguous. {ambiguity} {suggest_patterns(tree)}"
        )
    labels = {name: (parts[0], "".join(parts[1:])) for name, parts in directories.items()}
    has_sessions = any(
        session for speaker, session in labels.values() if not is_non_speaker_name(speaker)
    )
    return "speaker/session/*" if has_sessions else "speaker/*", labels


def list_directory(root: Path) -> Listing:
    """List the audio files below `root` with their labels. An ambiguous layout is an error."""
    tree = read_directory_tree(root)
    layout, labels = _match_standard_layout(tree)
    if not labels:
        layout, labels = _infer_generic_layout(tree)
    file_counts = Counter(speaker for speaker, _ in labels.values())
    canonical_names = {name.lower(): name for name, _ in reversed(file_counts.most_common())}
    entries = []
    skipped_files = {}
    for name, path in tree.files.items():
        speaker, session = labels.get(name, ("", ""))
        if not speaker or is_non_speaker_name(speaker):
            skipped_files[name] = f"The file is not in a speaker directory of the layout {layout}."
            continue
        if layout == "TIMIT":  # copies of TIMIT often contain both TRAIN/ and train/
            speaker = canonical_names[speaker.lower()]
        speaker = normalize_unicode(escape_invalid_bytes(speaker))
        entries.append(Entry(name, path, speaker, escape_invalid_bytes(session)))
    return Listing(layout, entries, skipped_files, tree.ignored_file_counts)
