"""Grow one readable decision tree from a table: `fit`, `load` and `Model.predict`."""

from treecli.errors import DataError, ModelError, OptionError, TreecliError

# Lazy, so that `treecli --help` does not import numpy and scikit-learn stays optional.
lazy from treecli.api import Model, compare, fit, load
lazy from treecli.estimators import TreeClassifier as TreeClassifier
lazy from treecli.estimators import TreeRegressor as TreeRegressor

__version__ = "0.3.0"
# Omits the estimators, so that `import *` does not require scikit-learn.
__all__ = [
    "DataError",
    "Model",
    "ModelError",
    "OptionError",
    "TreecliError",
    "compare",
    "fit",
    "load",
]
