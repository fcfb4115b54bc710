"""The Python API, which the commands also use. See docs/python.md.

pandas is imported only when a table is read, so loading and showing a model start quickly.
"""

from treecli.api.fitting import compare, fit
from treecli.api.model import Model, load
from treecli.api.ranking import rank_features

__all__ = ["Model", "compare", "fit", "load", "rank_features"]
