"""Export a tree as a workbook: its segments, its text, and a sheet whose formulas score rows."""

import io
from typing import Any

import numpy as np
from xlsxwriter.utility import xl_col_to_name

from treecli.core.constants import STOP
from treecli.core.model.model import Model
from treecli.core.schema import CLOCK_UNIT, MILLISECONDS_PER_DAY, Column
from treecli.errors import ModelError
from treecli.output.code.program import check_single_paths
from treecli.output.column_names import choose_column_names, list_probability_names
from treecli.output.excel.formulas import ROW_MARKER, RowFormulas, format_reference
from treecli.output.excel.segment_sheets import add_about_sheet, add_segment_sheet
from treecli.output.excel.sheets import WorkbookWriter, open_workbook
from treecli.output.export_options import ExportOptions
from treecli.output.terminal.tree_text import to_text
from treecli.output.text.segments import compute_segments

MAX_LEAVES = 5_000
# Formulas are filled down for this many rows, or for fewer to stay near the total length.
_MAX_FORMULA_ROWS, _MAX_TOTAL_LENGTH = 1_000, 10_000_000
_UNREADABLE_TEXT = "cannot read a cell"
# A blank row is scored, as missing values, if data follows within this many rows.
_LOOKAHEAD_ROWS, _LOOKAHEAD_MARKER = 100, "\1"


def to_excel(model: Model, options: ExportOptions) -> bytes:
    check_single_paths(model, "a workbook")
    if model.leaves > MAX_LEAVES:
        raise ModelError(
            f"A workbook's formulas take at most {MAX_LEAVES:,} leaves, and this tree has "
            f"{model.leaves:,}. Prune it, or use --segments for the segments alone."
        )
    report, buffer = compute_segments(model, sort="rate"), io.BytesIO()
    with open_workbook(buffer) as writer:
        add_segment_sheet(writer, report)
        tree_sheet = writer.add_sheet("Tree", ["tree"], [140], [{"font_name": "Consolas"}])
        for row_index, line in enumerate(to_text(model, options), 1):
            writer.write_row(tree_sheet, row_index, [line])
        row_count = _add_scoring_sheets(writer, model)
        usage = (
            "Paste rows into the sheet Score, under its headings and in their order. "
            f"Formulas are ready for {row_count:,} rows; for more, copy the last whole row down. "
            "They use the sheets Leaves and Lists, and hidden columns on the right."
        )
        add_about_sheet(writer, report, usage)
    return buffer.getvalue()


def _list_results(model: Model) -> tuple[list[int], dict[str, list[Any]]]:
    """Return the nodes at which a row can stop, and the value of each output for them."""
    tree = model.tree
    nodes = [*tree.leaf_nodes.tolist(), *np.flatnonzero(tree.unseen_to == STOP).tolist()]
    predictions = tree.prediction[nodes].tolist()
    results: dict[str, list[Any]] = {"prediction": predictions}
    if not model.is_regression:
        results["prediction"] = [model.class_names[int(code)] for code in predictions]
        for code, name in list_probability_names(model).items():
            results[name] = model.node_probabilities[nodes, code].tolist()
    results["leaf"] = [number or "-" for number in tree.leaf_number[nodes].tolist()]
    return nodes, results


def _add_scoring_sheets(writer: WorkbookWriter, model: Model) -> int:
    """Add the sheets Score, Leaves and Lists. Return the number of rows that have formulas."""
    columns, (nodes, results) = model.schema.input_columns, _list_results(model)
    input_names, visible_count = [column.name for column in columns], len(columns) + len(results)
    row = RowFormulas(model, visible_count)
    position = row.format_tree({node: index for index, node in enumerate(nodes, 1)})
    if columns:
        # A cell that cannot be read invalidates the row, even if its path does not test that cell.
        cells = f"{format_reference(visible_count)}:{row.cell_references[-1]}"
        inputs = f"{format_reference(0)}:{xl_col_to_name(len(columns) - 1)}{_LOOKAHEAD_MARKER}"
        position = f"IF(COUNTA({inputs})=0,0,IF(SUMPRODUCT(--ISERROR({cells}))>0,-1,{position}))"
    position = row.add_helper("row in Leaves", position)
    formulas = []
    for index in range(len(results)):
        letter, fallback = (
            xl_col_to_name(index),
            '""' if index else f'IF({position}<0,"{_UNREADABLE_TEXT}","")',
        )
        values = f"Leaves!${letter}$2:${letter}${len(nodes) + 1}"
        formulas.append(f"IF({position}>0,INDEX({values},{position}),{fallback})")
    formulas += [formula for _, formula in row.helpers]
    headers = [*input_names, *choose_column_names(list(results), input_names)]
    formats = [{"num_format": _get_number_format(column)} for column in columns]
    formats += [
        {"bg_color": "#eaf2fd", "num_format": "0.0%" if name.startswith("p_") else "General"}
        for name in results
    ]
    sheet = writer.add_sheet(
        "Score",
        [*headers, *(header for header, _ in row.helpers)],
        (),
        [*formats, *[{}] * len(row.helpers)],
    )
    sheet.set_column(
        visible_count, visible_count + len(row.helpers) - 1, 12, None, {"hidden": True}
    )
    row_count = min(_MAX_FORMULA_ROWS, _MAX_TOTAL_LENGTH // sum(map(len, formulas)) + 1)
    for row_index in range(1, row_count + 1):
        for index, formula in enumerate(formulas, len(columns)):
            # An empty cached value makes every spreadsheet program compute the formula on opening.
            text = formula.replace(ROW_MARKER, str(row_index + 1))
            text = text.replace(_LOOKAHEAD_MARKER, str(row_index + 1 + _LOOKAHEAD_ROWS))
            sheet.write_formula(row_index, index, f"={text}", None, "")
    for name, table in (("Leaves", results), ("Lists", {"text": row.listed_texts})):
        sheet = writer.add_sheet(name, list(table))
        for row_index, values_row in enumerate(zip(*table.values(), strict=True), 1):
            writer.write_row(sheet, row_index, values_row)
    return row_count


def _get_number_format(column: Column) -> str:
    if column.kind == "date":
        return "yyyy-mm-dd" if column.date_step == MILLISECONDS_PER_DAY else "yyyy-mm-dd hh:mm:ss"
    # The text format keeps a pasted code such as 007 or 1-2 from becoming a number or a date.
    return (
        "@"
        if column.categories
        else {"%": "0.0#%", CLOCK_UNIT: "[h]:mm:ss"}.get(column.unit, "General")
    )
