"""Atomic file output: a file is either fully replaced or left unchanged."""

import errno
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from treecli.errors import OptionError

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zip", ".zst")
# Suffixes from which other programs infer a file's format.
_FORMAT_SUFFIXES = frozenset(
    {
        *(".csv", ".tsv", ".json", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".ods"),
        *(".png", ".jpg", ".jpeg", ".svg", ".pdf", ".html", ".htm", ".sql", ".py", ".pmml"),
        *COMPRESSION_SUFFIXES,
    }
)
_DESCRIPTOR_PATTERN = re.compile(r"/dev/std(out|err)|(/dev|/proc/self)/fd/\d+")


def is_standard_output(path: Path | None) -> bool:
    return path is None or str(path) in ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


def check_suffix(path: Path | None, *allowed_suffixes: str) -> None:
    """Raise OptionError if `path` has a known format suffix that is not in `allowed_suffixes`."""
    if path and path.suffix.lower() in _FORMAT_SUFFIXES.difference(allowed_suffixes):
        raise OptionError(
            f"Cannot write {path}: this output is not {path.suffix}. Name a file that ends in "
            f"{' or '.join(allowed_suffixes[:2])}."
        )


def check_writable(path: Path | None) -> None:
    """Raise the OSError that writing `path` would raise, so that a command fails early."""
    if path is None or is_standard_output(path):
        return
    with _wrap_write_errors(path):
        if path.is_dir():
            raise OSError(errno.EISDIR, "It is a directory")
        if path.exists() and not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, "It is read-only")
        if not _is_stream(path):
            temporary_path = _make_temporary_path(Path(os.path.realpath(path)))
            temporary_path.touch(exist_ok=False)
            temporary_path.unlink()


@contextmanager
def open_atomic(path: Path | None) -> Iterator[BinaryIO]:
    """Yield a stream to a temporary file that replaces `path` on success.

    A `path` of None or "-" is standard output. Devices and pipes cannot be replaced, so they are
    written directly.
    """
    if path is None or is_standard_output(path):
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    check_writable(path)
    with _wrap_write_errors(path):
        if _is_stream(path):
            with path.open("ab") as stream:
                yield stream
            return
        real_path = Path(os.path.realpath(path))
        temporary_path = _make_temporary_path(real_path)
        try:
            with temporary_path.open("xb") as stream:
                if real_path.exists():
                    temporary_path.chmod(stat.S_IMODE(real_path.stat().st_mode))
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            temporary_path.replace(real_path)
        finally:
            temporary_path.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    return bool(_DESCRIPTOR_PATTERN.fullmatch(str(path))) or (path.exists() and not path.is_file())


def _make_temporary_path(real_path: Path) -> Path:
    return real_path.with_name(f".treecli-{os.urandom(6).hex()}.tmp")


@contextmanager
def _wrap_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an OSError with a message that names `path` instead of the temporary file."""
    try:
        yield
    except OSError as error:
        reason = "Its directory does not exist" if error.errno == errno.ENOENT else error.strerror
        raise OSError(error.errno, f"Cannot write {path}: {reason}") from None
