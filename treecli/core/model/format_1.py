"""Migration from model format 1, written by treecli 0.1."""

from dataclasses import replace
from typing import Any

import msgspec

from treecli.core.model.model import Model
from treecli.core.model.positive import find_minority_class


class _Format1Document(msgspec.Struct):
    """Top-level keys only. Their contents are validated after migration to format 2."""

    features: list[dict[str, Any]]
    target: dict[str, Any]
    weight_column: dict[str, Any] | None
    nodes: dict[str, Any]
    tests: dict[str, Any]
    settings: dict[str, Any]
    rows: int
    grown_leaves: int
    too_small_to_prune: bool
    class_weights: list[float] | None
    held_out: dict[str, Any] | None
    cross_validation: dict[str, Any] | None


def migrate_document(content: bytes) -> dict[str, Any]:
    """Convert the JSON of a format 1 model to a format 2 document."""
    document = msgspec.json.decode(content, type=_Format1Document)
    options = document.settings
    options["c45_rules"] = options.pop("cautious", False)
    return {
        "schema": {
            "features": document.features,
            "target": document.target,
            "weight": document.weight_column,
            "positive": None,
        },
        "class_weights": document.class_weights,
        "report": {
            **{name: options.pop(name, None) for name in ("algo", "folds", "seed")},
            "prune": options.get("prune"),
            "options": options,
            "rows": document.rows,
            "features": [feature.get("name") for feature in document.features],
            "held_out": document.held_out,
            "grown_leaves": document.grown_leaves,
            "too_small_to_prune": document.too_small_to_prune,
            "error_curve": document.cross_validation,
        },
        "tree": {"nodes": document.nodes, "tests": document.tests},
    }


def complete_migration(model: Model) -> Model:
    """Set the positive class, which format 1 did not store, and drop unused features."""
    schema = replace(
        model.schema, positive=find_minority_class(model.target, model.node_class_counts[0])
    )
    return replace(model, schema=schema).drop_unused_features()
