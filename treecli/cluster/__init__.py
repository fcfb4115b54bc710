"""Distributed execution on Dask, which no other package imports. See docs/cluster.md."""

from importlib.util import find_spec

from treecli.errors import TreecliError


class ClusterError(TreecliError):
    """A cluster cannot be started, reached or used."""


def require_dask(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise ClusterError(
            "--cluster needs the extra treecli[dask]. To install it, run this in a clone of "
            'treecli: pip install ".[dask]"'
        )
