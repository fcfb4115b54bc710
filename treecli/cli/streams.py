"""Handle standard streams that are closed, are broken pipes or are not UTF-8."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO


def configure_streams() -> None:
    """Open any closed standard stream on the null device, and use UTF-8 for redirected output."""
    # In this order, each stream reuses its closed file descriptor. Writing to a closed stdout must
    # still fail, so its descriptor is opened read-only.
    for name, flags, mode in (
        ("stdin", os.O_RDONLY, "r"),
        ("stdout", os.O_RDONLY, "w"),
        ("stderr", os.O_WRONLY, "w"),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, flags), mode))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def is_closed_pipe(error: OSError) -> bool:
    """Return whether `error` is a broken pipe, which Windows reports as EINVAL with no filename."""
    if sys.platform == "win32" and error.errno == errno.EINVAL:
        return error.filename is None and error.strerror == os.strerror(errno.EINVAL)
    return isinstance(error, BrokenPipeError)


def describe_os_error(error: OSError) -> str:
    if error.errno == errno.EBADF and error.strerror == os.strerror(errno.EBADF):
        return "Standard output is closed, so the result cannot be printed."
    return f"{error.strerror or error}."


def redirect_to_null(stream: TextIO) -> None:
    """Redirect a failed `stream` to the null device, so that later flushes do not raise."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def suppress_write_errors(stream: TextIO) -> Iterator[None]:
    """Suppress any OSError from writing a nonessential message, and silence `stream` after one."""
    try:
        yield
    except OSError:
        redirect_to_null(stream)
