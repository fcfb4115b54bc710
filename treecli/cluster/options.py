"""Validate options and input paths for --cluster, before a cluster is started."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from treecli.core.learn.option_specs import OPTION_SPECS, format_flag
from treecli.core.learn.options import FitRequest
from treecli.data import paths
from treecli.errors import OptionError

ALGORITHMS = ("cart", "forest")
_SUPPORTED_OPTIONS = {
    "algo",
    *(name for name, spec in OPTION_SPECS.items() if spec.supports_cluster),
}
# Options that are supported only with the value that disables them.
_REQUIRED_VALUES = {"prune": "none", "folds": 0}


def make_request(options: Mapping[str, Any]) -> FitRequest:
    """Build a `FitRequest`, raising `OptionError` for an option that --cluster does not support.

    `options` holds all fit options except read and column options. None means not provided.
    """
    provided = {name: value for name, value in options.items() if value is not None}
    for name, value in provided.items():
        if name in _REQUIRED_VALUES and value != _REQUIRED_VALUES[name]:
            raise OptionError(
                f"{format_flag(name)} {value} does not go with --cluster, which chooses the "
                f"held-out rows itself. Leave it out, or use "
                f"{format_flag(name)} {_REQUIRED_VALUES[name]}."
            )
        if name not in _SUPPORTED_OPTIONS and name not in _REQUIRED_VALUES:
            raise OptionError(
                f"{format_flag(name)} does not go with --cluster. Leave one of them out."
            )
    request = FitRequest.from_options({"algo": "cart"} | provided)
    if request.algo not in ALGORITHMS:
        raise OptionError(
            f"--algo {request.algo} does not go with --cluster, which grows cart or forest."
        )

    return request


def resolve_paths(data_source: Any) -> list[Path]:
    """Return absolute paths, because a worker's working directory may differ from the client's."""
    input_paths = data_source if isinstance(data_source, list | tuple) else [data_source]
    if not paths.is_path(data_source) or any(_is_stream(Path(path)) for path in input_paths):
        raise OptionError(
            "With --cluster the workers read the table themselves, so name its files. Standard "
            "input, pipes and data frames are not supported."
        )
    return [Path(path).absolute() for path in input_paths]


def _is_stream(path: Path) -> bool:
    is_process_local = str(path) == "-" or str(path).startswith(
        ("/dev/std", "/dev/fd/", "/proc/self/")
    )
    return is_process_local or path.is_fifo() or path.is_char_device()
