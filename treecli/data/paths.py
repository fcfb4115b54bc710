"""Expand paths, directories and glob patterns into files. The path "-" is standard input."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
lazy from urllib.parse import unquote

from treecli.errors import DataError
from treecli.files import COMPRESSION_SUFFIXES

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".parquet", ".pq", ".xlsx", ".xlsm")


class TableFile(NamedTuple):
    path: Path
    # Hive partition values from directory names such as year=2024, by column name.
    partition: dict[str, str]


def is_path(data: Any) -> bool:
    """Return whether `data` is a path or a non-empty sequence of paths, not a data frame."""
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(item, str | os.PathLike) for item in data)
    return isinstance(data, str | os.PathLike)


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix, ignoring a compression suffix: .csv for a.csv.gz."""
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in COMPRESSION_SUFFIXES else suffix


def list_files(data: Any) -> list[Path]:
    return [file.path for file in expand_paths(data)[0]]


def expand_paths(data: Any) -> tuple[list[TableFile], list[str]]:
    """Return the files in order, and the names of the directory entries that were skipped."""
    files: list[TableFile] = []
    skipped: list[str] = []
    for path in map(Path, data if isinstance(data, list | tuple) else [data]):
        root = path
        if str(path) != "-" and path.is_dir():
            entries = list(_list_entries(path))
            file_paths = [entry for entry in entries if not entry.is_dir()]
            file_paths = [
                entry for entry in file_paths if get_format_suffix(entry) in _TABLE_SUFFIXES
            ] or file_paths
            if not file_paths:
                raise DataError(f"The directory {path} holds no file.")
            skipped += [entry.name for entry in sorted(set(entries) - set(file_paths))]
        elif not path.exists() and glob.has_magic(str(path)):
            root = next(parent for parent in path.parents if not glob.has_magic(str(parent)))
            matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
            file_paths = sorted(
                match for match in matches if not (match.is_dir() or _is_metadata_file(match, root))
            )
            if not file_paths:
                raise DataError(f"No file matches {path}.")
        else:
            file_paths = [path]
        files += [TableFile(file, _parse_partition(file.relative_to(root))) for file in file_paths]
    return files, skipped


def _list_entries(directory: Path) -> Iterator[Path]:
    """Yield sorted entries, recursing into Hive partitions and directories with no sibling file."""
    entries = sorted(
        entry for entry in directory.iterdir() if not _is_metadata_file(entry, directory)
    )
    has_files = not all(entry.is_dir() for entry in entries)
    for entry in entries:
        should_recurse = entry.is_dir() and ("=" in entry.name or not has_files)
        yield from _list_entries(entry) if should_recurse else [entry]


def _parse_partition(relative_path: Path) -> dict[str, str]:
    pairs = (name.split("=", 1) for name in relative_path.parts[:-1] if "=" in name)
    return {
        unquote(key): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
        for key, value in pairs
    }


def _is_metadata_file(path: Path, root: Path) -> bool:
    """Return whether `path` is hidden, an Excel lock, or Spark or Dask metadata like _SUCCESS."""
    return any(
        name.startswith((".", "~$")) or (name.startswith("_") and not {".", "="} & set(name))
        for name in path.relative_to(root).parts
    )
