"""A plot's legend: the color ramp, and swatches for the colors of the class bars."""

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from treecli.output.plots.colors import Legend
from treecli.output.plots.fonts import LINE_COLOR, MUTED_TEXT_COLOR, TextBlock, TextMeasurer

_FONT_SIZE = 9.0
_SWATCH_SIZE = 9.0
_ROW_HEIGHT = 14.0
_SPACING = 14.0
_MIN_RAMP_WIDTH = 150.0
_MAX_LABEL_LENGTH = 40


class LegendLayout:
    """Layout with the ramp on the left and the swatches to its right, wrapped at `max_width`."""

    def __init__(self, legend: Legend, measurer: TextMeasurer, max_width: float) -> None:
        def make_text_block(text: str, max_length: int = 2 * _MAX_LABEL_LENGTH) -> TextBlock:
            truncated = text if len(text) <= max_length else f"{text[: max_length - 1]}…"
            return TextBlock(
                [measurer.measure_line(truncated, _FONT_SIZE, False, MUTED_TEXT_COLOR)]
            )

        self.legend, self.ticks = legend, [make_text_block(tick) for tick in legend.ticks]
        self.captions = make_text_block(legend.caption), make_text_block(legend.swatch_caption)
        max_tick_width = max((tick.width for tick in self.ticks), default=0)
        self.ramp_width = max(_MIN_RAMP_WIDTH, 3.6 * max_tick_width, self.captions[0].width)
        self.swatch_left = self.ramp_width + 2 * _SPACING if legend.ramp else 0.0
        self.swatches: list[tuple[float, float, TextBlock, str]] = []
        x, y = self.swatch_left, _ROW_HEIGHT
        self.width = self.swatch_left + self.captions[1].width
        for label, color in legend.swatches:
            text = make_text_block(label, _MAX_LABEL_LENGTH)
            entry_width = 1.5 * _SWATCH_SIZE + text.width
            if x > self.swatch_left and x + entry_width > max_width:
                x, y = self.swatch_left, y + _ROW_HEIGHT
            self.swatches.append((x, y, text, color))
            self.width = max(self.width, x + entry_width)
            x += entry_width + _SPACING
        self.height = max(y + _ROW_HEIGHT, 3 * _ROW_HEIGHT if legend.ramp else 0)

    def draw(self, axes: Axes, left: float, top: float) -> None:
        if self.legend.ramp:
            self._draw_ramp(axes, left, top)
        if self.swatches:
            self.captions[1].draw(axes, left + self.swatch_left, top, "left")
        for x, y, text, color in self.swatches:
            corner = left + x, top + y + 1
            axes.add_artist(
                Rectangle(corner, _SWATCH_SIZE, _SWATCH_SIZE, fc=color, ec=LINE_COLOR, lw=0.5)
            )
            text.draw(axes, left + x + 1.5 * _SWATCH_SIZE, top + y, "left")

    def _draw_ramp(self, axes: Axes, left: float, top: float) -> None:
        self.captions[0].draw(axes, left, top, "left")
        width, y = self.ramp_width, top + _ROW_HEIGHT + 1
        for step, color in enumerate(self.legend.ramp):
            # Each step extends to the right end, under the next, to avoid seams between them.
            x = width * step / len(self.legend.ramp)
            axes.add_artist(Rectangle((left + x, y), width - x, _SWATCH_SIZE, fc=color, lw=0))
        axes.add_artist(
            Rectangle((left, y), width, _SWATCH_SIZE, fill=False, ec=LINE_COLOR, lw=0.5)
        )
        for index, align in enumerate(("left", "center", "right")):
            self.ticks[index].draw(axes, left + width * index / 2, y + _SWATCH_SIZE + 2, align)
