"""A bar chart of the segments, labelled with their rules, for a slide."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from treecli.messages import escape_control_characters
from treecli.output.export_options import ExportOptions
from treecli.output.plots import canvas
from treecli.output.plots.fonts import (
    LINE_COLOR,
    MUTED_TEXT_COLOR,
    TEXT_COLOR,
    TextBlock,
    TextMeasurer,
)
from treecli.output.text.formatting import format_percent
from treecli.output.text.segment_columns import (
    describe_rate,
    format_segment_columns,
    get_rate_header,
    make_rate_formatter,
)
from treecli.output.text.segments import SegmentReport

_MAX_SEGMENTS, _MAX_RULE_LINES = 30, 5
_HIGH_COLOR, _LOW_COLOR = "#f07f2e", "#a9c7e3"
# Lengths are in points. The width is that of a 16:9 slide.
_WIDTH, _MARGIN, _RULE_WIDTH, _VALUE_COLUMN_WIDTH = 960, 24, 450, 62
_FONT_SIZE, _LINE_HEIGHT, _ROW_PADDING, _FOOTER_HEIGHT = 10.5, 13, 12, 34


def render_segment_chart(report: SegmentReport, file_format: str, options: ExportOptions) -> bytes:
    if len(report.segments) > _MAX_SEGMENTS:
        options.note(
            f"The chart shows the first {_MAX_SEGMENTS} segments. For a slide, try --top 10."
        )
    segments, columns = report.segments[:_MAX_SEGMENTS], format_segment_columns(report)
    rules = [segment.rule for segment in segments]
    if "Class" in columns:
        rules = [f"{rule} → {label}" for rule, label in zip(rules, columns["Class"], strict=False)]
    rate_text = describe_rate(report)
    title = escape_control_characters(options.title or "") or f"The {rate_text}, by segment"
    subtitle = _describe_chart(report, len(segments), rate_text)
    headers = [get_rate_header(report), "Share", *["Captured"] * ("Captured" in columns)]
    with canvas.configure_matplotlib("".join([title, subtitle, *rules]), file_format):
        measurer, text_width = TextMeasurer(), _WIDTH - 2 * _MARGIN
        heading = measurer.wrap_text(title, 18, text_width, True)
        heading += measurer.wrap_text(subtitle, _FONT_SIZE, text_width, color=MUTED_TEXT_COLOR)
        labels = [_wrap_rule(rule, measurer) for rule in rules]
        heights = [len(lines) * _LINE_HEIGHT + _ROW_PADDING for lines in labels]
        centers = [sum(heights[:index]) + height / 2 for index, height in enumerate(heights)]
        heading_block = TextBlock(heading)
        top = _MARGIN + heading_block.height + 2 * _LINE_HEIGHT
        height = top + sum(heights) + _FOOTER_HEIGHT
        figure = Figure((_WIDTH / 72, height / 72))
        page = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(height, 0), frameon=False)
        page.set_axis_off()
        heading_block.draw(page, _MARGIN, _MARGIN, "left")
        style: dict[str, Any] = {"size": _FONT_SIZE, "va": "center", "color": TEXT_COLOR}
        value_columns = [(_MARGIN + 24, "Leaf")]
        value_columns += [
            (_WIDTH - _MARGIN - _VALUE_COLUMN_WIDTH * offset, header)
            for offset, header in enumerate(reversed(headers))
        ]
        for x, header in value_columns:
            page.text(x, top - _LINE_HEIGHT / 2, header, ha="right", weight="bold", **style)
            for center, cell in zip(centers, columns[header], strict=False):
                page.text(x, top + center, cell, ha="right", **style)
        for lines, center, row_height in zip(labels, centers, heights, strict=True):
            page.text(_MARGIN + 36, top + center, "\n".join(lines), **style)
            y = top + center - row_height / 2
            page.plot([_MARGIN, _WIDTH - _MARGIN], [y, y], color=LINE_COLOR, lw=0.3)
        left = _MARGIN + 48 + _RULE_WIDTH
        bar_width = _WIDTH - _MARGIN - _VALUE_COLUMN_WIDTH * len(headers) - left
        box = left / _WIDTH, _FOOTER_HEIGHT / height, bar_width / _WIDTH, sum(heights) / height
        _draw_bars(figure.add_axes(box, ylim=(sum(heights), 0), yticks=[]), report, centers)
        return canvas.render_figure(figure, file_format)


def _describe_chart(report: SegmentReport, shown_count: int, rate_text: str) -> str:
    source = "training rows" if report.is_training else "evaluated rows"
    text = f"Bars are the {rate_text}, in the {source}, with 95% intervals."
    if report.overall_rate is not None:
        text += (
            f" The dashed line is the overall {make_rate_formatter(report)(report.overall_rate)},"
            " and orange bars exceed it."
        )
    if report.segments[0].captured is not None:
        text += " Captured is the share of all events so far."
    if shown_count < report.segment_count:
        share = sum(segment.share for segment in report.segments[:shown_count])
        text += f" These are {shown_count} of {report.segment_count:,} segments"
        text += f", with a share of {format_percent(share)}."
    return text


def _wrap_rule(rule: str, measurer: TextMeasurer) -> list[str]:
    lines = [
        line.text
        for line in measurer.wrap_text(rule, _FONT_SIZE, _RULE_WIDTH, separates_sets=False)
    ]
    return lines if len(lines) <= _MAX_RULE_LINES else [*lines[: _MAX_RULE_LINES - 1], "…"]


def _draw_bars(axes: Axes, report: SegmentReport, centers: list[float]) -> None:
    overall_rate = report.overall_rate
    for segment, center in zip(report.segments, centers, strict=False):
        if segment.rate is not None:
            is_high = overall_rate is None or segment.rate > overall_rate
            axes.barh(center, segment.rate, 15, color=_HIGH_COLOR if is_high else _LOW_COLOR)
        if segment.low is not None and segment.high is not None:
            axes.plot([segment.low, segment.high], [center] * 2, "|-", color=TEXT_COLOR, lw=1, ms=5)
    if overall_rate is not None:
        axes.axvline(overall_rate, color=MUTED_TEXT_COLOR, lw=1, ls="--")
    axes.set_facecolor("none")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(labelsize=9, colors=MUTED_TEXT_COLOR)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    format_rate = make_rate_formatter(report)
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda rate, _: format_rate(rate))
        if report.model.is_regression
        else PercentFormatter(1)
    )
