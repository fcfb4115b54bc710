"""Selection of the positive class, for which rate, AUC and lift are reported."""

from dataclasses import replace

from treecli.core.arrays import FloatArray
from treecli.core.model.model import Model
from treecli.core.schema import Column
from treecli.errors import OptionError
from treecli.messages import format_list, quote_text


def find_minority_class(target: Column, class_counts: FloatArray) -> int | None:
    """Return the default positive class code, or None unless `target` has two classes.

    On a tie, the label that sorts last is chosen.
    """
    if len(target.categories) != 2:
        return None
    return min(reversed(target.sorted_codes), key=lambda code: class_counts[code])


def set_positive_class[ModelT: Model](model: ModelT, label: object) -> ModelT:
    code = find_class_code(model.target, label, "--positive")
    return replace(model, schema=replace(model.schema, positive=code))


def find_class_code(target: Column, label: object, option: str) -> int:
    """Return the class code of `label`, given as text or in the labels' original type.

    `option` is the option name for error messages.
    """
    if not target.categories:
        raise OptionError(
            f"{option} is for classification, and {quote_text(target.name)} is a number."
        )
    for labels in (target.categories, target.labels):
        if label in labels:
            return labels.index(label)
    if str(label) in target.categories:
        return target.categories.index(str(label))
    raise OptionError(
        f"{option}: {quote_text(target.name)} has no class {quote_text(str(label))}. "
        f"Its classes are {format_list(target.categories)}."
    )
