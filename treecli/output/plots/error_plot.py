"""Plot of error against leaf count, for each subtree on the pruning path."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from treecli.core.prune.subtrees import PruningResult
from treecli.messages import escape_control_characters, pluralize
from treecli.output.plots import canvas
from treecli.output.text.formatting import get_loss_noun


def render_error_plot(subtrees: PruningResult[Any], file_format: str) -> bytes:
    path, model = subtrees.path, subtrees.pruned
    title = f"Pruning the tree for {escape_control_characters(model.target.name)}"
    with canvas.configure_matplotlib(title, file_format):
        figure = Figure((7, 4.2), layout="constrained")
        axes = figure.add_subplot(title=title, xlabel="Leaves")
        line_style = "o-" if len(path.leaves) < 60 else "-"
        axes.plot(
            path.leaves, path.train_error, line_style, color="#8c959f", ms=4, label="Training"
        )
        max_leaf_count = path.leaves[0]
        if (curve := model.report.error_curve) and len(curve.leaves):
            error = curve.error
            standard_error = curve.standard_error
            max_leaf_count = curve.leaves[0]
            axes.plot(
                curve.leaves,
                error,
                line_style,
                color="#0072b2",
                ms=4,
                label="Cross-validated, ± 1 SE",
            )
            axes.fill_between(
                curve.leaves,
                error - standard_error,
                error + standard_error,
                color="#0072b2",
                alpha=0.15,
                lw=0,
            )
        if subtrees.validation_error is not None:
            axes.plot(
                path.leaves,
                subtrees.validation_error,
                line_style,
                color="#d55e00",
                ms=4,
                label="Validation",
            )
        chosen_label = f"Chosen: {pluralize(model.leaves, 'leaf', 'leaves')}"
        axes.axvline(model.leaves, color="#1c2128", linestyle=":", label=chosen_label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if max_leaf_count > 60:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
        error_rate_label = (
            "Error rate" if model.class_weights is None else "Error rate, with class weights"
        )
        loss_label = f"Mean {get_loss_noun(model.schema)}"
        axes.set_ylabel(loss_label if model.is_regression else error_rate_label)
        if not model.tree.is_regression:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_ylim(bottom=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
        return canvas.render_figure(figure, file_format)
