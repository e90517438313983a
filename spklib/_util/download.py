"""Resumable downloads, checksum verification and archive extraction."""

import os
import tarfile
from http import HTTPStatus
from pathlib import Path

import platformdirs

from spklib._util import SpklibError, files
from spklib._util.progress import make_progress_bar

TIMEOUT_SECONDS = 30
MAX_RETRIES = 4
BACKOFF_SECONDS = 0.5  # doubled for each retry
MAX_RETRY_AFTER_SECONDS = 60
CHUNK_BYTES = 1 << 16


def get_data_directory() -> Path:
    """Return the download directory: `SPKLIB_DATA`, or else the user's data directory."""
    return Path(os.environ.get("SPKLIB_DATA") or platformdirs.user_data_dir("spklib")).expanduser()


def verify_checksum(path: Path, checksum: str, *, discard: bool = False) -> None:
    """Raise `SpklibError` unless a file has the expected checksum.

    Parameters
    ----------
    path : Path
        The file to verify.
    checksum : str
        A hashlib algorithm and the expected hash, as in `sha256:39fd...`.
    discard : bool
        Whether to delete a file that does not match. Never set it for a user's file.
    """
    algorithm, expected = checksum.split(":")
    if files.compute_checksum(path, algorithm) == expected:
        return
    if discard:
        path.unlink()
        raise SpklibError(f"The download {path.name} had the wrong checksum and was discarded.")
    raise SpklibError(
        f"{path} has the wrong checksum. Delete or move it away to download it again."
    )


def _request_remaining_bytes(url: str, path: Path, offset: int) -> None:
    """Append the bytes of `url` from `offset` on, or rewrite `path` if the server ignores Range."""
    import requests  # unlike plain urllib3, it honours the proxy and CA bundle variables
    from urllib3 import Retry

    retry = Retry(
        total=MAX_RETRIES,
        status_forcelist=[HTTPStatus.TOO_MANY_REQUESTS, *range(500, 600)],
        backoff_factor=BACKOFF_SECONDS,
        retry_after_max=MAX_RETRY_AFTER_SECONDS,
        raise_on_status=False,
    )
    headers = {"Accept-Encoding": "identity", "Range": f"bytes={offset}-"}
    with requests.Session() as session:
        session.mount("http://", adapter := requests.adapters.HTTPAdapter(max_retries=retry))
        session.mount("https://", adapter)
        response = session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS)
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and offset:
            return  # the file is complete
        response.raise_for_status()
        is_resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
        with path.open("ab" if is_resumed else "wb") as file:
            length = response.headers.get("Content-Length", "")
            total = file.tell() + int(length) if length.isdecimal() else None
            with make_progress_bar(
                total=total, initial=file.tell(), unit="B", unit_scale=True
            ) as progress:
                for chunk in response.iter_content(CHUNK_BYTES):
                    progress.update(file.write(chunk))


def _get_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def resume_download(url: str, path: Path) -> None:
    """Download the bytes of `url` that `path` lacks. The caller must hold a lock on `path`.

    Connection errors and the statuses 429 and 5xx are retried `MAX_RETRIES` times. An interrupted
    transfer is resumed for as long as each attempt makes the file longer.

    Raises
    ------
    OSError
        If the download fails. The message includes any HTTP status.
    """
    while True:
        offset = _get_size(path)
        try:
            return _request_remaining_bytes(url, path, offset)
        except OSError:  # the base class of the errors of requests
            if _get_size(path) <= offset:
                raise


def extract_archive(archive: Path, directory: Path) -> None:
    """Extract a tar archive. No member is written, or may link, outside `directory`."""
    try:
        with tarfile.open(archive) as tar:
            tar.extractall(directory, filter="data")
    except (tarfile.TarError, OSError) as error:
        raise SpklibError(f"{archive} cannot be unpacked: {error}.") from error
