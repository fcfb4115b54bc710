"""Exceptions for invalid user input. Any other exception indicates a bug."""


class TreecliError(ValueError):
    """Base class of user errors. The message states the cause and the remedy."""


class DataError(TreecliError):
    """A table cannot be read, or cannot be used with the given options."""


class ModelError(TreecliError):
    """A model file is invalid, or the model does not support the requested operation."""


class OptionError(TreecliError):
    """An option value or a combination of options is invalid."""
