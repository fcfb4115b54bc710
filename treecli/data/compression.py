"""Read and write compressed files. The file suffix selects the codec."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
lazy import bz2
lazy import gzip
lazy import lzma
lazy import zipfile
lazy from compression import zstd

from treecli.errors import DataError
from treecli.messages import format_list


@contextmanager
def open_decompressed(file: IO[bytes], path: Path) -> Iterator[Any]:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with (
            zipfile.ZipFile(file) as archive,
            archive.open(_find_single_member(archive, path)) as stream,
        ):
            yield stream
    elif module := _get_codec(suffix):
        with module.open(file) as stream:
            yield stream
    else:
        yield file


def _get_codec(suffix: str) -> Any:
    # Python can be built without zstd, so it is imported only for a .zst file.
    return zstd if suffix == ".zst" else {".gz": gzip, ".bz2": bz2, ".xz": lzma}.get(suffix)


def _find_single_member(archive: zipfile.ZipFile, path: Path) -> str:
    names = [
        name
        for name in archive.namelist()
        if not (name.endswith(("/", ".DS_Store")) or name.startswith("__MACOSX/"))
    ]
    if len(names) != 1:
        listing = format_list(names, 3) or "no file"
        raise DataError(
            f"{path} contains {listing}, not one table. Extract it and pass the directory."
        )
    return names[0]


@contextmanager
def open_compressed(file: IO[bytes], path: Path | None) -> Iterator[Any]:
    """Yield a stream that writes to `file`, compressed according to the suffix of `path`.

    `file` may be a temporary file, so the name recorded in the archive comes from `path`.
    """
    suffix = path.suffix.lower() if path else ""
    if path and suffix == ".zip":
        with (
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(path.stem, "w", force_zip64=True) as member,
        ):
            yield member
    elif path and suffix == ".gz":
        with gzip.GzipFile(path.stem, "wb", 6, file) as gzip_stream:
            yield gzip_stream
    elif module := _get_codec(suffix):
        with module.open(file, "wb") as stream:
            yield stream
    else:
        yield file
