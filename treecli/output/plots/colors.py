"""Color schemes for node boxes, and their legends."""

from math import ceil
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import BoolArray
from treecli.messages import escape_control_characters
from treecli.output.text import formatting
from treecli.output.text.nodes import NodeFormatter

# The Okabe-Ito colorblind-safe palette, followed by additional colors.
_HUES = (
    *(0xE69F00, 0x56B4E9, 0x20B58A, 0xCC79A7, 0xF0E442, 0xE8743B, 0x8C8CE6, 0xA6C94A),
    *(0xB08968, 0x4FD1D9, 0xF28B9B, 0xA0A0A0),
)
_RATE_HUE, _VALUE_HUE = 0xF07F2E, 0x4A9FE0
_SELECTED_CLASS_COLOR, _OTHER_CLASSES_COLOR = "#7c2d12", "#ffffff"
_RAMP_STEPS = 25
# Range of a hue's opacity over white. The upper bound keeps dark text readable.
_MIN_OPACITY, _MAX_OPACITY = 0.04, 0.85


class Legend(NamedTuple):
    # The ramp's caption, its colors, and tick labels to space evenly along it.
    caption: str
    ramp: list[str]
    ticks: list[str]
    # The swatches' caption, and a (label, color) pair for each.
    swatch_caption: str
    swatches: list[tuple[str, str]]


def _make_tint(hue: int, intensity: float) -> str:
    """Return the RGB value `hue` blended with white, as "#rrggbb". `intensity` is from 0 to 1."""
    opacity = _MIN_OPACITY + (_MAX_OPACITY - _MIN_OPACITY) * intensity
    return "#" + bytes(round(255 - (255 - channel) * opacity) for channel in hue.to_bytes(3)).hex()


def _make_ramp(hue: int) -> list[str]:
    return [_make_tint(hue, step / (_RAMP_STEPS - 1)) for step in range(_RAMP_STEPS)]


class ValueColors:
    """Regression colors, scaled by rank among the leaves so that outliers do not dominate."""

    def __init__(self, formatter: NodeFormatter, is_displayed_leaf: BoolArray) -> None:
        predictions = formatter.model.tree.prediction
        values = np.unique(predictions[is_displayed_leaf])
        ranks = np.linspace(0, 1, len(values))
        self._intensities = np.interp(predictions, values, ranks)
        ticks = [
            formatter.format_value(value)
            for value in np.interp([0, 0.5, 1], ranks, values).tolist()
        ]
        prefix = "Estimated" if formatter.is_smoothed else "Mean"
        caption = f"{prefix} {escape_control_characters(formatter.model.target.name)}"
        if exposure := formatter.model.schema.exposure:
            caption += f" / {escape_control_characters(exposure.name)}"
        self.legend = Legend(caption, _make_ramp(_VALUE_HUE), ticks, "", [])

    def get_fill_color(self, node: int) -> str:
        return _make_tint(_VALUE_HUE, self._intensities.item(node))

    def get_class_bar(self, node: int) -> list[tuple[float, str]]:
        return []


class RateColors:
    """One color scale for the positive class's rate, from 0 to the highest visible rate."""

    def __init__(self, formatter: NodeFormatter, is_visible: BoolArray, positive: int) -> None:
        self._formatter, self._positive = formatter, positive
        self._rates = formatter.model.node_probabilities[:, positive]
        max_rate = self._rates[is_visible].max()
        step = 0.1 if max_rate > 0.1 else 0.02
        self._scale_max = min(max(ceil(max_rate / step), 1) * step, 1)
        label = formatter.labels[positive]
        target = escape_control_characters(formatter.model.target.name)
        other_label = formatter.labels[1 - positive] if len(formatter.labels) == 2 else "others"
        self.legend = Legend(
            f"{'Estimated rate' if formatter.is_smoothed else 'Rate'} of {target} = {label}",
            _make_ramp(_RATE_HUE),
            [formatting.format_percent(self._scale_max * fraction) for fraction in (0, 0.5, 1)],
            _describe_bar(formatter),
            [(label, _SELECTED_CLASS_COLOR), (other_label, _OTHER_CLASSES_COLOR)],
        )

    def get_fill_color(self, node: int) -> str:
        return _make_tint(_RATE_HUE, min(self._rates.item(node) / self._scale_max, 1))

    def get_class_bar(self, node: int) -> list[tuple[float, str]]:
        return _make_one_vs_rest_bar(self._formatter, node, self._positive)


def _describe_bar(formatter: NodeFormatter) -> str:
    return "Bar: training weight" if formatter.model.schema.is_weighted else "Bar: training rows"


class ClassColors:
    """The hue encodes the predicted class, and the intensity encodes its probability."""

    def __init__(self, formatter: NodeFormatter) -> None:
        self._formatter, class_order = formatter, formatter.model.target.sorted_codes
        self._hues = {code: _HUES[index % len(_HUES)] for index, code in enumerate(class_order)}
        self._has_distinct_hues = len(class_order) <= len(_HUES)
        if self._has_distinct_hues:
            swatches = [(formatter.labels[code], f"#{hue:06x}") for code, hue in self._hues.items()]
        else:
            swatches = [
                ("the box's class", _SELECTED_CLASS_COLOR),
                ("others", _OTHER_CLASSES_COLOR),
            ]
        self.legend = Legend(
            "", [], [], f"Darker boxes are surer. {_describe_bar(formatter)}", swatches
        )

    def get_fill_color(self, node: int) -> str:
        code, chance_level = self._formatter.get_predicted_class(node), 1 / max(len(self._hues), 2)
        confidence = self._formatter.model.node_probabilities.item(node, code)
        # Lighter than the class bar, for contrast.
        return _make_tint(
            self._hues[code], 0.6 * max(confidence - chance_level, 0) / (1 - chance_level)
        )

    def get_class_bar(self, node: int) -> list[tuple[float, str]]:
        if not self._has_distinct_hues:
            return _make_one_vs_rest_bar(
                self._formatter, node, self._formatter.get_predicted_class(node)
            )
        proportions = (
            self._formatter.model.node_class_counts[node] / (self._formatter.row_counts[node] or 1)
        ).tolist()
        return [
            (proportions[code], f"#{hue:06x}")
            for code, hue in self._hues.items()
            if proportions[code]
        ]


def _make_one_vs_rest_bar(
    formatter: NodeFormatter, node: int, code: int
) -> list[tuple[float, str]]:
    proportion = formatter.model.node_class_counts.item(node, code) / (
        formatter.row_counts[node] or 1
    )
    return [
        segment
        for segment in ((proportion, _SELECTED_CLASS_COLOR), (1 - proportion, _OTHER_CLASSES_COLOR))
        if segment[0] > 0
    ]


def choose_colors(
    formatter: NodeFormatter, is_visible: BoolArray, is_displayed_leaf: BoolArray
) -> ValueColors | RateColors | ClassColors:
    """Return the model's color scheme.

    Both masks are per node. `is_displayed_leaf` marks the visible leaves and folded nodes.
    """
    if formatter.is_regression:
        return ValueColors(formatter, is_displayed_leaf)
    if formatter.positive is None:
        return ClassColors(formatter)
    return RateColors(formatter, is_visible, formatter.positive)
