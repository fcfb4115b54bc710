"""The model file: one strict, versioned JSON object. See docs/model-format.md."""

from typing import Any

import msgspec
import numpy as np

from treecli.core.model import format_1
from treecli.core.model.model import Model
from treecli.core.model.stored_ensemble import StoredEnsemble
from treecli.core.model.stored_report import StoredReport
from treecli.core.model.stored_schema import StoredSchema
from treecli.core.model.stored_tree import StoredTree
from treecli.core.model.validation import InvalidModelError, require
from treecli.core.tree.ensemble import Ensemble
from treecli.errors import ModelError

FORMAT = "treecli-model"
VERSION = 3


class _Header(msgspec.Struct):
    format: Any = None
    version: Any = None


class _StoredModel(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    report: StoredReport
    schema: StoredSchema
    class_weights: list[float] | None
    # Exactly one of `tree` and `ensemble` is null.
    tree: StoredTree | None
    ensemble: StoredEnsemble | None = None


def serialize_model(model: Model) -> bytes:
    stored = _StoredModel(
        report=StoredReport.from_report(model.report),
        schema=StoredSchema.from_schema(model.schema),
        class_weights=None if model.class_weights is None else model.class_weights.tolist(),
        tree=None if model.is_ensemble else StoredTree.from_tree(model.tree),
        ensemble=StoredEnsemble.from_ensemble(model.trees)
        if isinstance(model.trees, Ensemble)
        else None,
    )
    return msgspec.json.encode(stored) + b"\n"


def deserialize_model(content: bytes, name: str) -> Model:
    """Parse and fully validate a model file, because the kernels do no bounds checking.

    `name` identifies the file in error messages.
    """
    content = content.removeprefix(b"\xef\xbb\xbf")
    version = _read_version(content, name)
    try:
        if version == 1:
            return format_1.complete_migration(
                _restore_model(msgspec.convert(format_1.migrate_document(content), _StoredModel))
            )
        # Format 3 only adds optional keys to format 2.
        require(version in (2, VERSION), f"version must be from 1 to {VERSION}")
        return _restore_model(msgspec.json.decode(content, type=_StoredModel))
    except (InvalidModelError, msgspec.ValidationError) as error:
        reason = str(error)[:200]
        raise ModelError(f"{name} is damaged: {reason}. Fit the model again.") from None
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        raise _make_invalid_json_error(name) from None


def _make_invalid_json_error(name: str) -> ModelError:
    return ModelError(f"{name} is truncated or damaged: it is not valid JSON.")


def _read_version(content: bytes, name: str) -> object:
    # Files written by treecli start with this prefix, so large ones need not be parsed twice.
    if content.startswith(f'{{"format":"{FORMAT}","version":{VERSION},'.encode()):
        return VERSION
    try:
        header = msgspec.json.decode(content, type=_Header)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        if FORMAT.encode() in content[:100]:
            raise _make_invalid_json_error(name) from None
        header = _Header()
    if header.format != FORMAT:
        raise ModelError(f"{name} is not a treecli model. Make one with: treecli fit DATA -o MODEL")
    if type(header.version) is int and header.version > VERSION:
        raise ModelError(
            f"{name} has model format {header.version}, newer than {VERSION}. Upgrade treecli."
        )
    return header.version


def _restore_model(stored: _StoredModel) -> Model:
    schema, class_weights = stored.schema.to_schema(), None
    if stored.class_weights is not None:
        class_weights = np.array(stored.class_weights)
        has_valid_length = len(class_weights) == len(schema.target.categories) > 0
        is_in_range = ((class_weights >= 1e-100) & (class_weights <= 1e100)).all()
        require(
            has_valid_length and is_in_range,
            "class_weights must have one value from 1e-100 to 1e100 per class",
        )
    report = stored.report.to_report()
    require(
        {each.name for each in report.distributions}
        <= {each.name for each in schema.input_columns},
        "report.distributions names a column that is not in schema.features",
    )
    if stored.tree and not stored.ensemble:
        return Model(schema, (stored.tree.to_tree(schema),), class_weights, report)
    if stored.ensemble and not stored.tree:
        return Model(schema, stored.ensemble.to_ensemble(schema), class_weights, report)
    raise InvalidModelError("exactly one of the keys tree and ensemble must be non-null")
