"""Text measurement, wrapping and drawing. Lengths are in points."""

import re
from dataclasses import dataclass
from functools import cache

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties

TEXT_COLOR, MUTED_TEXT_COLOR, LINE_COLOR = "#1c2128", "#424a53", "#8c959f"
_LINE_SPACING = 1.35
# An SVG's viewer may use a slightly wider font.
_WIDTH_SAFETY_FACTOR = 1.04
# A unit of wrapping. An operator stays with its value. CJK text has no spaces, so it may break
# after every four characters.
_WORD_PATTERN = re.compile(r"or missing|(?:[≤>=≠] )?(?:[!-\u2e7f]{1,30}|\S{1,4}) *| +")


@dataclass(frozen=True)
class TextLine:
    text: str
    font_size: float
    is_bold: bool
    color: str
    width: float


@dataclass(frozen=True)
class TextBlock:
    """Vertically stacked lines of text."""

    lines: list[TextLine]
    padding: float = 0
    # Extra space below the text.
    bottom_margin: float = 0

    @property
    def width(self) -> float:
        return max((line.width for line in self.lines), default=0) + 2 * self.padding

    @property
    def height(self) -> float:
        return (
            sum(line.font_size for line in self.lines) * _LINE_SPACING
            + self.padding
            + self.bottom_margin
        )

    def draw(self, axes: Axes, x: float, top: float, align: str = "center") -> None:
        y = top + self.padding / 2
        for line in self.lines:
            weight = "bold" if line.is_bold else "normal"
            axes.text(
                x,
                y + line.font_size,
                line.text,
                size=line.font_size,
                weight=weight,
                ha=align,
                color=line.color,
            )
            y += line.font_size * _LINE_SPACING


class TextMeasurer:
    def __init__(self) -> None:
        self._renderer = RendererAgg(1, 1, 72)
        self.measure_line = cache(self._measure_line)

    def _measure_line(
        self, text: str, font_size: float, is_bold: bool = False, color: str = TEXT_COLOR
    ) -> TextLine:
        font = FontProperties(size=font_size, weight="bold" if is_bold else "normal")
        width = self._renderer.get_text_width_height_descent(text, font, False)[0]
        return TextLine(text, font_size, is_bold, color, width * _WIDTH_SAFETY_FACTOR)

    def wrap_text(
        self,
        text: str,
        font_size: float,
        max_width: float,
        is_bold: bool = False,
        color: str = TEXT_COLOR,
        separates_sets: bool = True,
    ) -> list[TextLine]:
        def fits_on_line(candidate: str) -> bool:
            return self.measure_line(candidate.rstrip(), font_size, is_bold).width <= max_width

        lines: list[str] = []
        # Do not break inside a set's member if it fits on one line.
        members = re.split("(?<=, )|(?={)", text) if separates_sets and "{" in text else []
        words = [
            word
            for member in members
            for word in ([member] if fits_on_line(member) else _WORD_PATTERN.findall(member))
        ]
        for word in words or _WORD_PATTERN.findall(text):
            # A long set starts on a line of its own.
            starts_long_set = separates_sets and word.startswith("{") and not fits_on_line(text)
            if lines and not starts_long_set and fits_on_line(lines[-1] + word):
                lines[-1] += word
            else:
                lines.append(word)
        return [self.measure_line(line.rstrip(), font_size, is_bold, color) for line in lines]
