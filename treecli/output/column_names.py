"""Names for the columns that a prediction adds to a table."""

from collections.abc import Sequence

from treecli.core.model.model import Model


def list_training_names(model: Model) -> list[str]:
    """Return the names of all the training table's columns."""
    roles = filter(None, (model.target, model.schema.weight, model.schema.exposure))
    return [*model.report.features, *model.report.left_out, *(column.name for column in roles)]


def choose_column_names(requested: Sequence[str], existing: Sequence[str]) -> list[str]:
    """Return the `requested` names, made unique among themselves and the `existing` names.

    A name in use gets the first unused suffix: `prediction_2`, `prediction_3` and so on. The
    comparison is case-insensitive, as it is in databases.
    """
    used_names, names = {name.casefold() for name in existing}, []
    for name in requested:
        candidate, suffix = name, 1
        while candidate.casefold() in used_names:
            suffix += 1
            candidate = f"{name}_{suffix}"
        used_names.add(candidate.casefold())
        names.append(candidate)
    return names


def list_probability_names(model: Model) -> dict[int, str]:
    """Return the name of each class's probability column, by code, in the order of the labels."""
    return {code: f"p_{model.class_names[code]}" for code in model.target.sorted_codes}
