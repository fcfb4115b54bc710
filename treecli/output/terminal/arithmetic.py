"""Print the calculations of `gini` and `gain` step by step, with each formula and its values."""

from treecli.core.workers import WorkerPool
from treecli.messages import format_weight
from treecli.output.terminal.console import Terminal
from treecli.output.terminal.feature_table import (
    CRITERION_NAMES,
    format_cut,
    format_impurity,
    format_mean,
    format_split,
)
from treecli.output.text import formatting
from treecli.steps.ranking import FeatureRanking, FeatureScore
from treecli.steps.split_details import SplitDetails, build_split_details

_MAX_LISTED_VALUES = 30
_MAX_CLASS_COLUMNS = 8


class ArithmeticPrinter:
    def __init__(self, terminal: Terminal, ranking: FeatureRanking) -> None:
        self.terminal, self.ranking, self.calculator = terminal, ranking, ranking.calculator
        self.dataset = ranking.calculator.dataset
        self.criterion_name = CRITERION_NAMES[ranking.calculator.objective.name]
        self.is_entropy = ranking.calculator.objective.name == "entropy"

    def print_steps(self) -> None:
        self.terminal.print_text(
            self.format_impurity_formula(
                "all rows", self.ranking.statistics.tolist(), self.ranking.impurity
            )
        )
        if exposure := self.dataset.schema.exposure:
            self.terminal.print_text(f"y is a row's events, and t is its {exposure.name}.", "dim")
        scores = sorted(self.ranking.scores, key=lambda score: score.feature)
        with WorkerPool() as workers:
            all_details = workers.map(
                lambda score: score.split and build_split_details(self.ranking, score), scores
            )
        for score, details in zip(scores, all_details, strict=True):
            self.terminal.print_text()
            self.terminal.print_text(self.dataset.features[score.feature].name, "bold underline")
            if not details:
                self.terminal.print_text(
                    "It has at most one value here, so it cannot split the rows.", indent=2
                )
                continue
            if not self.dataset.features[score.feature].is_nominal:
                self.print_candidates(score, details)
                self.terminal.print_text()
            self.print_groups(score, details)
            self.print_gain(score, details)
            if self.dataset.features[score.feature].is_nominal and len(details.groups) > 2:
                self.terminal.print_text()
                self.print_candidates(score, details)

    def format_value(self, value: float) -> str:
        return format_impurity(value, self.calculator.objective.name)

    def format_trimmed_value(self, value: float) -> str:
        """Format an impurity `value` without trailing zeros."""
        text = self.format_value(value)
        return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text

    def format_impurity_formula(self, label: str, statistics: list[float], impurity: float) -> str:
        if self.dataset.is_regression:
            mean = format_mean(statistics, self.dataset.schema)
            weight_text = _format_count(statistics[0])
            total, term = self.format_trimmed_value(impurity * statistics[0]), f"(y − {mean})²"
            if self.dataset.schema.is_poisson:
                expected = f"{mean}t" if self.dataset.schema.exposure else mean
                term = f"2(y × ln(y / {expected}) − y + {expected})"
            expression = f"sum of {term} / {weight_text} = {total} / {weight_text}"
        else:
            fractions = [
                f"{_format_count(count)}/{_format_count(sum(statistics))}"
                for count in statistics
                if count
            ]
            terms = [
                f"{fraction} × log₂({fraction})" if self.is_entropy else f"({fraction})²"
                for fraction in fractions
            ]
            expression = ("−" if self.is_entropy else "1 − ") + _join_terms(terms, " − ")
        return (
            f"{self.criterion_name}({label}) = {expression} = {self.format_trimmed_value(impurity)}"
        )

    def print_groups(self, score: FeatureScore, details: SplitDetails) -> None:
        column, classes = self.dataset.features[score.feature], self.dataset.target.categories
        group_statistics = details.group_statistics[:_MAX_LISTED_VALUES]
        if column.is_nominal:
            visible_groups = details.groups[:_MAX_LISTED_VALUES]
            labels = [
                column.categories[group.category_bits.bit_length() - 1] for group in visible_groups
            ]
        else:
            cut_text = format_cut(column, details.groups[0].high)
            labels = [f"{column.name} {operator} {cut_text}" for operator in "≤>"]
        impurities = self.calculator.objective.compute_impurity(group_statistics).tolist()
        weights = self.calculator.objective.get_weight(group_statistics).tolist()
        schema = self.dataset.schema
        mean_header = formatting.get_mean_noun(schema).capitalize()
        has_class_columns = 0 < len(classes) <= _MAX_CLASS_COLUMNS
        headers = list(classes) if has_class_columns else ["Classes" if classes else mean_header]
        rows = []
        for label, statistics, weight, impurity in zip(
            labels, group_statistics.tolist(), weights, impurities, strict=True
        ):
            if has_class_columns:
                cells = list(map(format_weight, statistics))
            else:
                cells = [
                    formatting.format_class_counts(classes, statistics)
                    if classes
                    else format_mean(statistics, schema)
                ]
            rows.append([label, *cells, format_weight(weight), self.format_value(impurity)])
        size_header = formatting.get_size_header(schema)
        self.terminal.print_table(
            ["Value", *headers, size_header, self.criterion_name], rows, indent=2
        )
        if len(details.groups) > _MAX_LISTED_VALUES:
            self.terminal.print_text(
                f"… and {len(details.groups) - _MAX_LISTED_VALUES:,} more values.", "dim", 2
            )
        for label, statistics, impurity in zip(
            labels, group_statistics.tolist(), impurities, strict=True
        ):
            self.terminal.print_text(
                self.format_impurity_formula(label, statistics, impurity), indent=2
            )

    def print_gain(self, score: FeatureScore, details: SplitDetails) -> None:
        weights = self.calculator.objective.get_weight(details.group_statistics).tolist()
        non_missing_weight = sum(weights)
        total_weight = float(self.calculator.objective.get_weight(self.ranking.statistics))
        pairs = zip(
            weights,
            self.calculator.objective.compute_impurity(details.group_statistics).tolist(),
            strict=True,
        )
        terms = [
            f"{_format_count(weight)}/{_format_count(non_missing_weight)} × "
            f"{self.format_trimmed_value(impurity)}"
            for weight, impurity in pairs
        ]
        lines = [f"Weighted = {_join_terms(terms, ' + ')} = {self.format_value(score.impurity)}"]
        gain_expression = (
            f"{self.format_trimmed_value(score.non_missing_impurity)} − "
            f"{self.format_trimmed_value(score.impurity)}"
        )
        if score.non_missing_fraction < 1:
            fraction = f"{_format_count(non_missing_weight)}/{_format_count(total_weight)}"
            lines += [
                f"Known share = {fraction}",
                self.format_impurity_formula(
                    "known rows", details.total_statistics.tolist(), score.non_missing_impurity
                ),
            ]
            gain_expression = f"{fraction} × ({gain_expression})"
            weights.append(total_weight - non_missing_weight)
        lines.append(f"Gain = {gain_expression} = {self.format_value(score.gain)}")
        if self.is_entropy:
            fractions = [
                f"{_format_count(weight)}/{_format_count(total_weight)}" for weight in weights
            ]
            terms = [f"{fraction} × log₂({fraction})" for fraction in fractions]
            missing_note = (
                " (the last part is the missing rows)" if score.non_missing_fraction < 1 else ""
            )
            lines += [
                f"Split info = −{_join_terms(terms, ' − ')} = "
                f"{self.format_value(score.split_info)}{missing_note}",
                f"Gain ratio = {self.format_trimmed_value(score.gain)} / "
                f"{self.format_trimmed_value(score.split_info)} = "
                f"{self.format_value(score.gain_ratio)}",
            ]
        for line in lines:
            self.terminal.print_text(line, indent=2)

    def print_candidates(self, score: FeatureScore, details: SplitDetails) -> None:
        column = self.dataset.features[score.feature]
        cut_noun = "cut" if column.ordered else "midpoint"
        heading = "Binary split" if column.is_nominal else cut_noun.capitalize()
        if not details.candidate_count:
            self.terminal.print_text(
                "Single values against the rest, and the best subset:", "dim", 2
            )
        elif details.candidate_count > len(details.candidates):
            self.terminal.print_text(
                f"The best {len(details.candidates)} of {details.candidate_count:,} {cut_noun}s:",
                "dim",
                2,
            )
        rows = [
            [
                format_split(column, conditions, 6) or "",
                self.format_value(impurity),
                self.format_value(
                    max(score.non_missing_impurity - impurity, 0) * score.non_missing_fraction
                ),
            ]
            for conditions, impurity in details.candidates
        ]
        best_index = next(
            (
                index
                for index, (conditions, _) in enumerate(details.candidates)
                if conditions == score.split
            ),
            None,
        )
        self.terminal.print_table(
            [
                heading,
                f"Weighted {
                    self.criterion_name
                    if self.criterion_name == 'Gini'
                    else self.criterion_name.lower()
                }",
                "Gain",
            ],
            rows,
            (0,),
            best_index,
            "best",
            indent=2,
        )
        tie_count = sum(
            self.ranking.is_tied(impurity, score.split_impurity)
            for _, impurity in details.candidates
        )
        if tie_count > 1:
            tie_break_rule = "first one found" if column.is_nominal else f"lowest {cut_noun}"
            self.terminal.print_text(
                f"Tie: {tie_count} splits score the same. The {tie_break_rule} wins.", indent=2
            )


def _format_count(weight: float) -> str:
    return f"{weight:.4g}" if weight < 1 else f"{weight:.4f}".rstrip("0").rstrip(".")


def _join_terms(terms: list[str], separator: str) -> str:
    return separator.join(
        terms if len(terms) <= _MAX_LISTED_VALUES else [*terms[:_MAX_LISTED_VALUES], "…"]
    )
