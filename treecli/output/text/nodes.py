"""Format node predictions and statistics. Counts are of training rows, without class weights."""

from functools import cached_property

from treecli.core.arrays import FloatArray
from treecli.core.model.model import Model
from treecli.messages import escape_control_characters, format_count, format_weight, pluralize
from treecli.output.text import formatting

# Rates get one decimal place if the positive class's overall rate is below this.
_RARE_CLASS_RATE = 0.05


def has_smoothed_outputs(model: Model) -> bool:
    """Return whether outputs are smoothed estimates for new rows, not raw training statistics."""
    return model.report.algo == "refined"


class NodeFormatter:
    def __init__(self, model: Model) -> None:
        self.model, self.is_regression = model, model.is_regression
        self.positive, self.is_smoothed = model.schema.positive, has_smoothed_outputs(model)
        self.row_counts: list[float] = model.node_row_counts.tolist()
        self.predictions: list[float] = model.tree.prediction.tolist()
        self.leaf_number: list[int] = model.tree.leaf_number.tolist()
        self.labels = [escape_control_characters(label) for label in model.class_names]
        self.is_poisson, self.has_exposure = model.schema.is_poisson, bool(model.schema.exposure)
        self._codes = model.target.sorted_codes
        # With two classes, a node's text starts with the positive rate instead of the prediction.
        self.is_binary = len(self.labels) == 2 and self.positive is not None

    @cached_property
    def standard_deviations(self) -> list[float]:
        """The standard deviation of the targets at each node of a regression tree."""
        assert self.model.tree.variance is not None
        return list((self.model.tree.variance**0.5).tolist())

    @cached_property
    def leaf_counts(self) -> list[float]:
        """The number of leaves in each node's subtree."""
        return list(self.model.tree.subtree_leaf_counts.tolist())

    @cached_property
    def rate_ranges(self) -> tuple[FloatArray, FloatArray]:
        """The minimum and maximum positive rate among the leaves of each node's subtree."""
        assert self.positive is not None
        return self.model.tree.compute_leaf_ranges(self.model.node_probabilities[:, self.positive])

    @cached_property
    def rate_decimals(self) -> int:
        if self.positive is None:
            return 0
        return int(
            self.model.node_class_counts.item(0, self.positive)
            < _RARE_CLASS_RATE * self.row_counts[0]
        )

    def get_predicted_class(self, node: int) -> int:
        return int(self.predictions[node])

    def format_value(self, value: float) -> str:
        """Format a value in the target's units, with a precision set by the target's variation."""
        if self.is_poisson:
            return formatting.format_quantity(value, 3)
        return formatting.format_rounded(value, self.standard_deviations[0])

    def format_prediction(self, node: int) -> str:
        if self.is_regression:
            return self.format_value(self.predictions[node])
        return self.labels[self.get_predicted_class(node)]

    def format_standard_deviation(self, node: int) -> str:
        return f"sd {formatting.format_quantity(self.standard_deviations[node], 3)}"

    def _append_standard_deviation(self, text: str, node: int) -> str:
        """Append the standard deviation, except for one row, where "sd 0" implies certainty."""
        if self.is_poisson or (self.row_counts[node] <= 1 and not self.standard_deviations[node]):
            return text
        return f"{text}, {self.format_standard_deviation(node)}"

    def format_confidence(self, node: int) -> str:
        """Format the probability of the node's predicted class."""
        probability = self.model.node_probabilities.item(node, self.get_predicted_class(node))
        return self._mark_if_estimated(f"confidence {formatting.format_percent(probability)}")

    def format_statistic(self, node: int) -> str:
        """Format the positive class's rate, else the confidence, or the standard deviation."""
        if self.is_poisson:
            noun = formatting.get_mean_noun(self.model.schema)
            return self._mark_if_estimated(noun)
        if self.is_regression:
            return (
                self._append_standard_deviation("est. value", node)
                if self.is_smoothed
                else self.format_standard_deviation(node)
            )
        if self.positive is None:
            return self.format_confidence(node)
        probability = self.model.node_probabilities.item(node, self.positive)
        rate_text = formatting.format_percent(probability, self.rate_decimals)
        return self._mark_if_estimated(self._append_positive_label(rate_text))

    def _append_positive_label(self, rate_text: str) -> str:
        assert self.positive is not None
        label = self.labels[self.positive]
        # A label that starts with a digit or a sign would be read as part of the rate.
        return f"{rate_text} {'are ' if label[:1] in '0123456789<>+-' else ''}{label}"

    def format_headline(self, node: int) -> str:
        """Format the positive rate if there are two classes, and otherwise the prediction."""
        if self.has_exposure:
            return f"{self.format_statistic(node)} {self.format_prediction(node)}"
        return self.format_statistic(node) if self.is_binary else self.format_prediction(node)

    def format_subheading(self, node: int) -> str:
        """Format what `format_headline` omits. With two classes, it is "" at an internal node."""
        if self.has_exposure:
            return pluralize(self._count_events(node), "event")
        if not self.is_binary:
            return self.format_statistic(node)
        return f"predicts {self.format_prediction(node)}" if self.leaf_number[node] else ""

    def _mark_if_estimated(self, text: str) -> str:
        return f"est. {text}" if self.is_smoothed else text

    def _count_events(self, node: int) -> float:
        return float(self.model.tree.value.item(node, 0) * self.row_counts[node])

    def format_row_count(self, node: int) -> str:
        if self.has_exposure:
            return f"exposure {formatting.format_quantity(self.row_counts[node], 4)}"
        return format_count(self.row_counts[node], self.model.schema.is_weighted)

    def format_support(self, node: int) -> str:
        """Format the node's row count with its prediction, error count or standard deviation."""
        if self.has_exposure:
            return formatting.format_events(self._count_events(node), self.row_counts[node])
        rows_text = self.format_row_count(node)
        if self.is_binary:
            if not self.leaf_number[node]:
                return rows_text
            counts_text = self._format_positive_count(node) if self.is_smoothed else rows_text
            return f"{counts_text}; {self.format_subheading(node)}"
        if self.is_regression:
            return self._append_standard_deviation(
                f"est.; {rows_text}" if self.is_smoothed else rows_text, node
            )
        correct_count = self.model.node_class_counts.item(node, self.get_predicted_class(node))
        error_count = max(self.row_counts[node] - correct_count, 0)
        counts_text = (
            f"{rows_text}, {format_count(error_count, self.model.schema.is_weighted, 'error')}"
        )
        return f"{counts_text}; {self.format_statistic(node)}" if self.is_smoothed else counts_text

    def _format_positive_count(self, node: int) -> str:
        """Format the positive class's count, such as "149 of 505 rows" or "weight 1.5 of 12"."""
        assert self.positive is not None
        count = format_weight(self.model.node_class_counts.item(node, self.positive))
        if self.model.schema.is_weighted:
            return f"weight {count} of {format_weight(self.row_counts[node])}"
        return f"{count} of {self.format_row_count(node)}"

    def format_distribution(self, node: int, max_classes: int = 4) -> str:
        """Format the class counts, or the mean, of the training rows that reach `node`."""
        rows_text = self.format_row_count(node)
        if self.is_regression:
            mean = self.format_value(self.model.tree.value.item(node, 0))
            if self.has_exposure:
                return f"{self.format_support(node)}, rate {mean}"
            return self._append_standard_deviation(f"{rows_text}, mean {mean}", node)
        counts = self.model.node_class_counts[node].tolist()
        return (
            f"{rows_text}: "
            f"{formatting.format_ordered_counts(self.labels, counts, self._codes, max_classes)}"
        )

    def format_folded_node(self, node: int) -> str:
        """Format the leaf count of a folded subtree, and the range of its positive rates."""
        text = f"{self.leaf_counts[node]:,.0f} leaves"
        if self.positive is None:
            return text
        range_text = " to ".join(
            dict.fromkeys(
                formatting.format_percent(rates.item(node), self.rate_decimals)
                for rates in self.rate_ranges
            )
        )
        # With two classes, the headline already names the positive class.
        return (
            f"{text}, {range_text if self.is_binary else self._append_positive_label(range_text)}"
        )
