"""Registry of export formats. To add one, write a writer function and list it in FORMATS.

A writer takes a Model and ExportOptions, and returns lines of text or the bytes of a file. Its
module is imported on first use, to keep the startup of `show` fast.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from treecli.errors import OptionError
from treecli.messages import pluralize, quote_text
from treecli.output.export_options import ExportOptions
lazy from treecli.core.model.model import Model
lazy from treecli.core.model.positive import set_positive_class
lazy from treecli.output.plots.tree_plot import render_tree_plot
lazy from treecli.output.terminal.console import to_ascii


@dataclass(frozen=True)
class Format:
    # The writer's dotted path, relative to this package: "module.function".
    writer: str
    suffixes: tuple[str, ...]
    # The names of the options that the format accepts.
    options: tuple[str, ...]
    # If False, an ensemble can be exported only one tree at a time.
    supports_ensembles: bool = False


_MAX_NOTEBOOK_LEAVES = 40
_TEXT_OPTIONS = ("depth", "ascii", "positive")
_PLOT_OPTIONS = ("depth", "title", "positive")
_SQL_OPTIONS = ("table", "dialect", "plain", "column", "lowercase", "proba", "leaf")
FORMATS = {
    "tree": Format(
        "terminal.tree_text.to_text", ("", ".txt", ".tree"), _TEXT_OPTIONS, supports_ensembles=True
    ),
    "rules": Format("text.rules.to_rules", (".rules",), _TEXT_OPTIONS),
    "sql": Format("code.sql.to_sql", (".sql",), _SQL_OPTIONS, supports_ensembles=True),
    "python": Format("code.python.to_python", (".py", ".python"), (), supports_ensembles=True),
    "excel": Format("excel.model_workbook.to_excel", (".xlsx",), ("positive",)),
    "pmml": Format("code.pmml.to_pmml", (".pmml",), (), supports_ensembles=True),
    "dot": Format("plots.graphs.to_dot", (".dot", ".gv"), (*_PLOT_OPTIONS, "ascii")),
    "mermaid": Format("plots.graphs.to_mermaid", (".mmd", ".mermaid"), _TEXT_OPTIONS),
    "html": Format("page.html.to_html", (".html", ".htm"), _PLOT_OPTIONS),
    "svg": Format("plots.tree_plot.to_svg", (".svg",), _PLOT_OPTIONS),
    "png": Format("plots.tree_plot.to_png", (".png",), _PLOT_OPTIONS),
    "pdf": Format("plots.tree_plot.to_pdf", (".pdf",), _PLOT_OPTIONS),
}


def find_format(suffix: str) -> str | None:
    return next((name for name, spec in FORMATS.items() if suffix.lower() in spec.suffixes), None)


def export_model(model: Model, format_name: str, **options: Any) -> str | bytes:
    """Return the export as bytes for a plot format, and otherwise as one string."""
    content = render_model(model, format_name, **options)
    return content if isinstance(content, bytes) else "\n".join(content) + "\n"


def render_model(model: Model, format_name: str, **options: Any) -> Iterable[str] | bytes:
    """Like `export_model`, but return text as lines. Options that are None are ignored."""
    provided = validate_options(format_name, options)
    model = select_model_view(model, provided)
    if not FORMATS[format_name].supports_ensembles:
        _require_single_tree(model, f"--format {format_name}")
    module_name, _, function_name = FORMATS[format_name].writer.rpartition(".")
    writer = getattr(import_module(f"{__package__}.{module_name}"), function_name)
    content: Iterable[str] | bytes = writer(model, ExportOptions(**provided))
    if provided.get("ascii") and not isinstance(content, bytes):
        return map(to_ascii, content)
    return content


def validate_options(format_name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that are set, raising an error if the format does not accept one."""
    if format_name not in FORMATS:
        raise OptionError(
            f"There is no format {quote_text(format_name)}. Use one of {', '.join(FORMATS)}."
        )
    provided = {
        option: value
        for option, value in options.items()
        # False means an unset flag, except for `positive`, where it is a class label.
        if value is not None and (value is not False or option == "positive")
    }
    for option in provided:
        if option in (*FORMATS[format_name].options, "tree", "note"):
            continue
        supporting_formats = [other for other, spec in FORMATS.items() if option in spec.options]
        if not supporting_formats:
            raise TypeError(f"There is no export option {option!r}")
        if option == "depth":
            raise OptionError(
                f"--depth would change what the {format_name} export predicts. Use prune."
            )
        raise OptionError(f"--{option} applies only to --format {', '.join(supporting_formats)}.")
    return provided


def select_model_view(model: Model, options: dict[str, Any]) -> Model:
    """Apply the options `tree` and `positive` to `model`, and remove them from `options`."""
    if "tree" in options:
        model = _extract_tree(model, options.pop("tree"))
    if "depth" in options:
        _require_single_tree(model, "--depth")
    if "positive" in options:
        model = set_positive_class(model, options.pop("positive"))
    return model


def _extract_tree(model: Model, tree_number: int) -> Model:
    """Return a single-tree model for `tree_number`, which counts from 1."""
    if tree_number not in range(1, len(model.trees) + 1):
        tree_count_text = pluralize(len(model.trees), "tree")
        raise OptionError(
            f"There is no --tree {tree_number}. The model has {tree_count_text}, counted from 1."
        )
    if not model.is_ensemble:
        return model
    member = model.get_member(tree_number - 1).drop_unused_features()
    # A boosted tree's outputs are one-hot votes, which would be displayed as 100% confidence.
    tree = replace(member.tree, output=member.objective.compute_outputs(member.tree.value))
    return replace(member, trees=(tree,))


def _require_single_tree(model: Model, option: str) -> None:
    if model.is_ensemble:
        raise OptionError(
            f"{option} is for one tree, and this model is an ensemble. Add --tree N, from 1 to "
            f"{len(model.trees):,}. The formats sql, python and pmml take the whole of it."
        )


def render_notebook_svg(model: Model) -> str | None:
    """Return an SVG sized for a notebook, or None for an ensemble or too wide a root."""
    if model.is_ensemble or model.tree.child_count[0] > _MAX_NOTEBOOK_LEAVES:
        return None
    svg = render_tree_plot("svg", model, ExportOptions(), _MAX_NOTEBOOK_LEAVES).decode()
    return svg[svg.index("<svg") :]
