"""Plot a tree with matplotlib. Lengths are in points, measured from the top left."""

from functools import partial
from itertools import accumulate

from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from treecli.core.model.model import Model
from treecli.errors import ModelError
from treecli.messages import escape_control_characters
from treecli.output.export_options import ExportOptions
from treecli.output.plots import canvas
from treecli.output.plots.boxes import NodeBox, NodeBoxes
from treecli.output.plots.colors import Legend
from treecli.output.plots.fonts import LINE_COLOR, MUTED_TEXT_COLOR, TextBlock, TextMeasurer
from treecli.output.plots.layout import compute_node_centers
from treecli.output.plots.legend import LegendLayout
from treecli.output.text import captions
from treecli.output.text.folding import find_nodes_to_fold

MAX_DRAWN_LEAVES, MAX_DRAWN_DEPTH = 400, 40
_MAX_SLIDE_LEAVES, _MAX_CATEGORIES = 40, 12
# A tree with few displayed leaves is drawn top to bottom. One with many is drawn left to right,
# where a leaf needs less space. Between these limits, the orientation that best fits a slide wins.
_ALWAYS_VERTICAL_MAX_LEAVES, _VERTICAL_MAX_LEAVES, _SLIDE_ASPECT_RATIO = 8, 40, 16 / 9
_MARGIN = 18.0
_SPACING = 10.0
_PADDING = 6.0
_BAR_HEIGHT = 5.0
_WRAP_WIDTH = 145.0
_MIN_CAPTION_WIDTH = 480.0


def render_tree_plot(
    file_format: str, model: Model, options: ExportOptions, max_leaves: int = MAX_DRAWN_LEAVES
) -> bytes:
    tree, depth = model.tree, options.depth
    if tree.child_count[0] > MAX_DRAWN_LEAVES and depth != 0:
        raise ModelError(
            f"The root has {tree.child_count[0]:,} branches, too many to draw. Use HTML."
        )
    if depth is None and (model.leaves > max_leaves or model.depth > MAX_DRAWN_DEPTH):
        options.note(
            "The tree is too large to draw whole, so some boxes stand for subtrees. "
            "-o tree.html has it all."
        )
    elif depth is None and model.leaves > _MAX_SLIDE_LEAVES:
        options.note(f"All {model.leaves} leaves are drawn. For a slide, try --depth 3.")
    depth = MAX_DRAWN_DEPTH if depth is None else min(depth, MAX_DRAWN_DEPTH)
    node_boxes = NodeBoxes(model, find_nodes_to_fold(model, depth, max_leaves), _MAX_CATEGORIES)
    boxes, legend = list(node_boxes), node_boxes.legend
    headings = [
        escape_control_characters(options.title or "") or captions.format_default_heading(model),
        captions.format_title(model),
        captions.describe_class_weights(model),
        captions.format_brief_score(model),
    ]
    headings.append(captions.describe_member_counts(model))
    heading, *details = filter(None, headings)
    texts = [*headings, legend.caption, *(label for label, _ in legend.swatches)]
    texts += [box.edge_label + "".join(box.lines) for box in boxes]
    with canvas.configure_matplotlib("".join(texts), file_format):
        return canvas.render_figure(TreePlot(boxes, legend, heading, details).figure, file_format)


to_svg, to_png, to_pdf = (partial(render_tree_plot, name) for name in ("svg", "png", "pdf"))


class TreePlot:
    """A tree's figure. Each node is drawn as its edge label, its box and its tag, in that order.

    "Length" is a size along the depth axis, and "breadth" is a size perpendicular to it. The
    per-node lists are indexed by position in `boxes`.
    """

    def __init__(
        self, boxes: list[NodeBox], legend: Legend, heading: str, details: list[str]
    ) -> None:
        self.boxes, self.measurer = boxes, TextMeasurer()
        self.edge_labels = [
            TextBlock(self.measurer.wrap_text(box.edge_label, 10, _WRAP_WIDTH), 2) for box in boxes
        ]
        self.bodies = [self._make_body(box) for box in boxes]
        self.tags = [self._make_tag(box) for box in boxes]
        index_by_node = {box.node: index for index, box in enumerate(boxes)}
        self.parents = [index_by_node[box.parent] for box in boxes]
        leaf_count = sum(not box.is_expanded for box in boxes)
        is_horizontal = leaf_count > _VERTICAL_MAX_LEAVES
        if _ALWAYS_VERTICAL_MAX_LEAVES < leaf_count <= _VERTICAL_MAX_LEAVES:
            is_horizontal = self._compute_slide_width(True) < self._compute_slide_width(False)
        width, height = self._compute_layout(is_horizontal)
        max_text_width = max(width, _MIN_CAPTION_WIDTH)
        lines = self.measurer.wrap_text(heading, 15, max_text_width, True)
        for detail in details:
            lines += self.measurer.wrap_text(detail, 9.5, max_text_width, False, MUTED_TEXT_COLOR)
        caption = TextBlock(lines)
        legend_layout = LegendLayout(legend, self.measurer, max_text_width)
        page_width = max(width, caption.width, legend_layout.width) + 2 * _MARGIN
        page_height = caption.height + height + legend_layout.height + 4 * _MARGIN
        self.origin = (page_width - width) / 2, caption.height + 2 * _MARGIN
        self.figure = Figure((page_width / 72, page_height / 72))
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, page_width), ylim=(page_height, 0))
        self.axes.set_axis_off()
        caption.draw(self.axes, _MARGIN, _MARGIN, "left")
        self._draw_nodes()
        legend_layout.draw(self.axes, _MARGIN, page_height - _MARGIN - legend_layout.height)

    def _compute_slide_width(self, is_horizontal: bool) -> float:
        """Return the width of the smallest 16:9 slide that contains the tree."""
        width, height = self._compute_layout(is_horizontal)
        return max(width, height * _SLIDE_ASPECT_RATIO)

    def _compute_layout(self, is_horizontal: bool) -> tuple[float, float]:
        """Set the orientation and node positions, and return the tree's width and height."""
        self.is_horizontal = is_horizontal
        breadths = [
            max(map(self._get_breadth, blocks))
            for blocks in zip(self.edge_labels, self.bodies, self.tags, strict=True)
        ]
        self.centers = compute_node_centers(
            self.parents, breadths, _SPACING / 2 if self.is_horizontal else _SPACING
        )
        # Each level has three bands on the depth axis: edge bends, edge labels and boxes.
        depths = range(max(box.depth for box in self.boxes) + 1)
        bands = [[1.8 * _SPACING if depth else 0.0, 0.0, 0.0] for depth in depths]
        for box, edge_label, body, tag in zip(
            self.boxes, self.edge_labels, self.bodies, self.tags, strict=True
        ):
            band = bands[box.depth]
            if box.node:
                band[1] = max(band[1], self._get_length(edge_label) + _SPACING / 2)
            band[2] = max(band[2], self._get_length(body) + self._get_length(tag))
        self.band_offsets = list(
            accumulate((length for band in bands for length in band), initial=0.0)
        )
        extents = zip(self.centers, breadths, strict=True)
        total_breadth = max(center + node_breadth / 2 for center, node_breadth in extents)
        return (
            (self.band_offsets[-1], total_breadth)
            if self.is_horizontal
            else (total_breadth, self.band_offsets[-1])
        )

    def _get_length(self, block: TextBlock) -> float:
        return block.width if self.is_horizontal else block.height

    def _get_breadth(self, block: TextBlock) -> float:
        return block.height if self.is_horizontal else block.width

    def _to_page_point(self, depth_offset: float, breadth_offset: float) -> tuple[float, float]:
        x, y = (
            (depth_offset, breadth_offset) if self.is_horizontal else (breadth_offset, depth_offset)
        )
        return x + self.origin[0], y + self.origin[1]

    def _make_body(self, box: NodeBox) -> TextBlock:
        label, wrap_text = box.label, self.measurer.wrap_text
        lines = wrap_text(label.headline, 11.5, _WRAP_WIDTH, True) + wrap_text(
            label.subheading, 9.5, _WRAP_WIDTH
        )
        lines.append(self.measurer.measure_line(label.size_text, 8.5))
        return TextBlock(lines, _PADDING, _BAR_HEIGHT + _PADDING / 2 if label.class_bar else 0)

    def _make_tag(self, box: NodeBox) -> TextBlock:
        if not box.tag:
            return TextBlock([])
        # A folded node's rate range has its own line, so that the tag is about as wide as the box.
        lines = [
            line
            for text in box.tag.split(", ", 1)
            for line in self.measurer.wrap_text(text, 8.5, _WRAP_WIDTH, True, MUTED_TEXT_COLOR)
        ]
        return TextBlock(lines, 3)

    def _draw_nodes(self) -> None:
        polylines, bar_polygons, bar_colors = [], [], []
        for index, box in enumerate(self.boxes):
            body = self.bodies[index]
            box_start = self.band_offsets[3 * box.depth + 2]
            x, y = self._to_page_point(box_start + self._get_length(body) / 2, self.centers[index])
            left, top = x - body.width / 2, y - body.height / 2
            self._draw_frame(box, body, left, top)
            body.draw(self.axes, x, top)
            tag = self.tags[index]
            x, y = self._to_page_point(
                box_start + self._get_length(body) + self._get_length(tag) / 2, self.centers[index]
            )
            tag.draw(self.axes, x, y - tag.height / 2)
            start, bar_bottom = left + _PADDING, top + body.height - _PADDING + 1
            for proportion, color in box.label.class_bar:
                end = start + proportion * (body.width - 2 * _PADDING)
                bar_top = bar_bottom - _BAR_HEIGHT
                bar_polygons.append(
                    [(start, bar_top), (end, bar_top), (end, bar_bottom), (start, bar_bottom)]
                )
                bar_colors.append(color)
                start = end
            if index:
                polylines += self._draw_branch(index, box)
        self.axes.add_collection(
            LineCollection(polylines, colors=LINE_COLOR, linewidths=1), autolim=False
        )
        bar_collection = PolyCollection(
            bar_polygons, fc=bar_colors, ec=MUTED_TEXT_COLOR, linewidths=0.4, zorder=2
        )
        self.axes.add_collection(bar_collection, autolim=False)

    def _draw_frame(self, box: NodeBox, body: TextBlock, left: float, top: float) -> None:
        self.axes.add_artist(
            FancyBboxPatch(
                (left, top),
                body.width,
                body.height,
                "round,pad=0,rounding_size=5",
                facecolor=box.label.color,
                edgecolor=LINE_COLOR if box.is_expanded else MUTED_TEXT_COLOR,
                linewidth=0.6 if box.is_expanded else 1.2,
                linestyle="--" if box.is_folded else "-",
            )
        )

    def _draw_branch(self, index: int, box: NodeBox) -> list[list[tuple[float, float]]]:
        """Draw the edge label of `box`, and return the polylines before and after the label."""
        edge_label = self.edge_labels[index]
        parent = self.parents[index]
        center = self.centers[index]
        bend_offset = self.band_offsets[3 * box.depth] + _SPACING
        box_start = self.band_offsets[3 * box.depth + 2]
        parent_end = self.band_offsets[3 * box.depth - 1] + self._get_length(self.bodies[parent])
        label_end = box_start - _SPACING / 2
        label_start = label_end - self._get_length(edge_label)
        x, y = self._to_page_point((label_start + label_end) / 2, center)
        edge_label.draw(self.axes, x, y - edge_label.height / 2)
        parent_center = self.centers[parent]
        elbow = (
            (parent_end, parent_center),
            (bend_offset, parent_center),
            (bend_offset, center),
            (label_start, center),
        )
        stub = (label_end, center), (box_start, center)
        return [[self._to_page_point(*point) for point in polyline] for polyline in (elbow, stub)]
