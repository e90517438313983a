"""The model file: a NumPy archive of arrays with a JSON header, and no pickle."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from spklib._util import SpklibError, compute_array_digest, compute_digest
from spklib._util.files import atomic_write
from spklib.systems.back_end import ModelParameters
from spklib.systems.components import get_component_settings, is_serializable
from spklib.systems.migration import migrate_model
from spklib.systems.registry import COMPONENT_TYPES
from spklib.systems.system import Model, System

FORMAT_VERSION = 2
MAX_MODEL_BYTES = 2 << 30  # uncompressed; a larger file is rejected before it is read into memory
_HEADER_FILE_NAME = "spklib.json"
_MAX_HEADER_BYTES = 16 << 20
_COMPONENT_FIELDS = ("front_end", "back_end")
# The header names the classes of its two components. Only these may be instantiated.
_COMPONENT_TYPES_BY_NAME: dict[str, type] = {cls.__name__: cls for cls in COMPONENT_TYPES}


def save_model(model: Model, path: str | Path) -> None:
    """Write a model to one file, atomically.

    An existing file is replaced only if it is a model, and a model of real speakers is never
    replaced by one of the demo's synthetic speakers.

    Parameters
    ----------
    model : Model
        A model whose front end and back end are built in.
    path : str or Path
        The destination file. No suffix is added.

    Raises
    ------
    SpklibError
        If `load_model` could not restore `model`, or if `path` must not be replaced.

    Examples
    --------
    >>> import tempfile
    >>> from spklib.corpus.synthetic import SyntheticUtterance
    >>> from spklib.systems import SYSTEMS
    >>> signals = {name: SyntheticUtterance(name, 1, 0).synthesize_signal() for name in "ab"}
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save_model(SYSTEMS["mfcc24"].enroll(signals), f"{directory}/model.npz")
    ...     load_model(f"{directory}/model.npz")
    mfcc24 model of 2 speakers at 16000 Hz
    """
    path = Path(path).expanduser()
    validate_destination(path)
    try:
        parameters = _validate_parameters(model.parameters)
        header = _make_header(model)
    except SpklibError as error:
        raise SpklibError(f"A model of {model.system.name} cannot be saved: {error}") from None
    replaces_model = path.exists() and path.stat().st_size > 0
    if replaces_model and _is_synthetic(model) and not _is_synthetic(load_model(path)):
        raise SpklibError(
            f"{path} is a model of real speakers, and cannot be replaced by a model of synthetic "
            "speakers. Choose another path."
        )
    header["checksum"] = _compute_checksum(header, parameters)
    with atomic_write(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER_FILE_NAME), json.dumps(header, indent=1))
        for name, array in parameters.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _is_synthetic(model: Model) -> bool:
    """Return whether every speaker has the name prefix of the demo corpus."""
    return all(str(name).startswith("synthetic-") for name in model.speakers)


def validate_destination(path: Path) -> None:
    """Raise `SpklibError` if `path` is a directory, or a non-empty file that is not a model."""
    if path.is_dir():
        raise SpklibError(f"{path} is a directory. Give the model a file name, such as model.npz.")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            prefix = file.read(64)  # the header is the archive's first member
        if _HEADER_FILE_NAME.encode() not in prefix:
            raise SpklibError(f"{path} exists and is not a model. Choose another path.")


def _validate_parameters(parameters: ModelParameters) -> ModelParameters:
    """Return `parameters` as arrays that need no pickle, or raise `SpklibError`."""
    arrays = {}
    for name, value in parameters.items():
        if not isinstance(name, str):
            raise SpklibError(f"Parameter names must be str; got {name!r}.")
        try:
            arrays[name] = np.asarray(value)
        except ValueError:
            raise SpklibError(f"The elements of parameter {name!r} differ in shape.") from None
        if arrays[name].dtype.hasobject:
            raise SpklibError(f"Parameter {name!r} must hold numbers or strings; got dtype=object.")
    byte_count = sum(array.nbytes for array in arrays.values())
    if byte_count > MAX_MODEL_BYTES - _MAX_HEADER_BYTES:
        raise SpklibError(
            f"The parameters have {byte_count} bytes, which with the header exceeds the limit of "
            f"{MAX_MODEL_BYTES >> 30} GB. Enroll less speech."
        )
    return arrays


def _make_header(model: Model) -> dict[str, Any]:
    """Return the header after a JSON round trip, having checked that it restores the system."""
    system = serialize_system(model.system)
    if not is_serializable(tuple(model.speakers)):
        raise SpklibError(f"Speaker names must be str; got speakers={model.speakers!r:.80}.")
    header = {"version": FORMAT_VERSION, "speakers": model.speakers, "system": system}
    header = json.loads(json.dumps(header, default=np.generic.item))
    if build_system(header["system"]) != model.system:
        raise SpklibError(f"The system {model.system.name!r} cannot be rebuilt from its settings.")
    return header


def serialize_system(system: System) -> dict[str, Any]:
    """Return the settings for `build_system`, or raise SpklibError for user-defined code."""
    components = {name: _serialize_component(getattr(system, name)) for name in _COMPONENT_FIELDS}
    return vars(system) | components


def _serialize_component(component: object) -> dict[str, Any]:
    type_name = type(component).__name__
    if _COMPONENT_TYPES_BY_NAME.get(type_name) is not type(component):
        raise SpklibError(
            f"{getattr(component, '__name__', type_name)} is user-defined code, and a model file "
            "holds only data. Only the components in spklib/systems/registry.py can be rebuilt."
        )
    settings = get_component_settings(component)
    for name, value in settings.items():
        if not is_serializable(value):
            raise SpklibError(
                f"{type_name}.{name} must be a number, a str or a tuple of those; "
                f"got {type(value).__name__}."
            )
    return {"type": type_name, "settings": settings}


def _compute_checksum(header: dict[str, Any], parameters: ModelParameters) -> str:
    array_digests = [
        (name, array.dtype.str, array.shape, compute_array_digest(array))
        for name, array in parameters.items()
    ]
    return compute_digest(json.dumps(header, sort_keys=True), sorted(array_digests))


def load_model(path: str | Path) -> Model:
    """Read a model that `save_model` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or Path
        The model file.

    Returns
    -------
    Model

    Raises
    ------
    SpklibError
        If the file is missing, corrupt, too large, not a model, or in a newer format.
    """
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            return _read_model(archive)
    except SpklibError as error:
        cause = str(error)
    except OSError as error:
        cause = f"{error.strerror or 'The file is corrupt'}."
    except zipfile.BadZipFile:
        cause = "The file is corrupt, or is not a spklib model."
    except ValueError, LookupError, TypeError, EOFError, MemoryError, RuntimeError, zlib.error:
        cause = "The file is corrupt. Enroll again."
    raise SpklibError(f"The model {path} cannot be used: {cause}")


def _read_model(archive: zipfile.ZipFile) -> Model:
    if _HEADER_FILE_NAME not in archive.namelist():
        raise SpklibError(f"The file is not a spklib model: it has no {_HEADER_FILE_NAME}.")
    byte_count = sum(member.file_size for member in archive.infolist())
    if (
        byte_count > MAX_MODEL_BYTES
        or archive.getinfo(_HEADER_FILE_NAME).file_size > _MAX_HEADER_BYTES
    ):
        raise SpklibError(
            f"The file has {byte_count} bytes uncompressed, which is more than the limit of "
            f"{MAX_MODEL_BYTES >> 30} GB, or of {_MAX_HEADER_BYTES >> 20} MB for its header."
        )
    if corrupt_member := archive.testzip():  # otherwise a member is parsed before its CRC is read
        raise ValueError(f"{corrupt_member} has the wrong CRC.")
    header = json.loads(archive.read(_HEADER_FILE_NAME))
    if header["version"] > FORMAT_VERSION:
        raise SpklibError(
            f"The file has the newer format version {header['version']}, and this spklib reads "
            f"versions up to {FORMAT_VERSION}. Upgrade spklib."
        )
    parameters = {
        name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
        for name in archive.namelist()
        if name != _HEADER_FILE_NAME
    }
    if header.pop("checksum") != _compute_checksum(header, parameters):
        raise ValueError("The checksum in the header does not match the contents.")
    migrate_model(header, parameters)
    speakers = _convert_lists_to_tuples(header["speakers"])
    return Model(build_system(header["system"]), speakers, parameters)


def build_system(record: dict[str, Any]) -> System:
    """Build a system from a result of `serialize_system`, after a JSON round trip."""
    return System(**record | {name: _build_component(record[name]) for name in _COMPONENT_FIELDS})


def _build_component(record: dict[str, Any]) -> Any:
    type_name = record["type"]
    if type_name not in _COMPONENT_TYPES_BY_NAME:
        raise SpklibError(f"The component {type_name} is not in this version of spklib.")
    settings = {name: _convert_lists_to_tuples(value) for name, value in record["settings"].items()}
    try:
        return _COMPONENT_TYPES_BY_NAME[type_name](**settings)
    except TypeError as error:
        raise SpklibError(f"{type_name} does not accept the stored settings ({error}).") from None


def _convert_lists_to_tuples(value: Any) -> Any:
    """Convert the lists of a decoded JSON value to tuples, recursively."""
    return tuple(map(_convert_lists_to_tuples, value)) if isinstance(value, list) else value
