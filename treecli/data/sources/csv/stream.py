"""Read a file or a pipe as UTF-8 bytes, whatever its compression and encoding."""

import codecs
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from treecli.data.compression import open_decompressed
from treecli.data.table import translate_errors
from treecli.errors import DataError
from treecli.files import COMPRESSION_SUFFIXES

_STDIN_NAME = "standard input"


class InputStream:
    """A decompressed and transcoded input. Picklable if it is a file on disk."""

    def __init__(self, path: Path, encoding: str | None, is_single_pass: bool) -> None:
        self.path, self.encoding = path, encoding
        self.name = _STDIN_NAME if str(path) == "-" else str(path)
        # A pipe is read directly for a single pass, and is otherwise copied to a temporary file.
        self._pipe: IO[bytes] | None = None
        self._spooled_copy: IO[bytes] | None = None
        self._head = b""
        with self.translate_errors():
            if self.name == _STDIN_NAME or not path.is_file():
                stack = ExitStack()
                weakref.finalize(self, stack.close)
                file = (
                    sys.stdin.buffer
                    if self.name == _STDIN_NAME
                    else stack.enter_context(path.open("rb"))
                )
                if is_single_pass:
                    self._pipe = stack.enter_context(_open_decoded(file, path, encoding))
                else:
                    self._spooled_copy = stack.enter_context(tempfile.SpooledTemporaryFile(1 << 24))  # noqa: SIM115
                    shutil.copyfileobj(file, self._spooled_copy, 1 << 20)

    @property
    def can_seek(self) -> bool:
        return not (self._pipe or self.encoding or self.path.suffix.lower() in COMPRESSION_SUFFIXES)

    def read_head(self, size: int) -> bytes:
        """Return at least the first `size` bytes, or all of them if the input is shorter."""
        if not self._pipe:
            head, _ = next(self.read_chunks(size, 0, None))
            return head
        with self.translate_errors():
            self._head += self._pipe.read(max(size - len(self._head), 0))
        return self._head

    def read_chunks(self, size: int, start: int, stop: int | None) -> Iterator[tuple[bytes, float]]:
        """Yield chunks, each with the fraction read so far: 1 for the last chunk, 0 if unknown.

        `stop` must be None unless `can_seek` is true.
        """
        with self.translate_errors(), ExitStack() as stack:
            if self._pipe:
                chunk = self._head[start:]
                while next_chunk := self._pipe.read(size):
                    yield chunk, 0
                    chunk = next_chunk
                yield chunk, 1
                return
            file = self._spooled_copy or stack.enter_context(self.path.open("rb"))
            stop, seek_offset = stop or file.seek(0, os.SEEK_END), start if self.can_seek else 0
            file.seek(seek_offset)
            stream = stack.enter_context(_open_decoded(file, self.path, self.encoding))
            skip_count = start - seek_offset
            while True:
                chunk = stream.read(min(size, stop - file.tell()) if self.can_seek else size)
                if len(chunk) < size or (self.can_seek and file.tell() == stop):
                    yield chunk[skip_count:], 1
                    return
                yield (
                    chunk[skip_count:],
                    min((file.tell() - seek_offset) / (stop - seek_offset), 0.999),
                )
                skip_count = max(skip_count - len(chunk), 0)

    def make_encoding_error(self) -> DataError:
        advice = "Name its encoding with --encoding, such as cp1252, gbk, big5 or utf-16."
        if self.name == _STDIN_NAME:
            advice += " If it is compressed, give its file name, or decompress it first."
        return DataError(f"{self.name} is not {self.encoding or 'UTF-8'} text. {advice}")

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        with translate_errors(self.name):
            try:
                yield
            except UnicodeError:
                raise self.make_encoding_error() from None


@contextmanager
def _open_decoded(file: IO[bytes], path: Path, encoding: str | None) -> Iterator[Any]:
    with open_decompressed(file, path) as stream:
        yield codecs.EncodedFile(stream, "utf-8", encoding) if encoding else stream
