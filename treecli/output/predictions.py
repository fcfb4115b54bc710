"""Write predictions as CSV, Parquet or a workbook, a block of rows at a time."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treecli import files
from treecli.core.arrays import FloatArray, IntArray
from treecli.core.model.model import Model, convert_to_probabilities
from treecli.core.model.reasons import ReasonFinder
from treecli.data import paths, strings
from treecli.data.cells import Cells, convert_to_text
from treecli.data.compression import open_compressed
from treecli.data.encode import FeatureEncoder, UnseenValues
from treecli.data.labeled import read_exposures
from treecli.data.sources.table_source import FORMATS, UNSUPPORTED_FORMATS
from treecli.data.strings import Array
from treecli.data.table import Header, Table
from treecli.errors import OptionError
from treecli.messages import format_list
from treecli.output.column_names import choose_column_names, list_probability_names
from treecli.output.parquet_file import write_parquet
from treecli.output.text.reasons import build_reason_columns, list_reason_names
lazy from treecli.output.excel.predictions import list_number_patterns, write_predictions

_FORMULA_PATTERN = re.compile(r"[=@]|[-+].*[(|]", re.DOTALL)
# Maps feature values to the distinct explanations and each row's index into them.
ExplainFunction = Callable[[FloatArray], tuple[list[str], IntArray]]


@dataclass(frozen=True)
class ExtraColumns:
    """Options for the output columns other than the prediction."""

    keep: Sequence[str] = ()
    append: bool = False
    proba: bool = False
    leaf: bool = False
    explainer: ExplainFunction | None = None
    reason_finder: ReasonFinder | None = None
    # Whether labels that a spreadsheet would run as formulas are written unchanged.
    verbatim: bool = False


@dataclass
class PredictionWarnings:
    unseen: UnseenValues = field(default_factory=UnseenValues)
    # The predicted labels that were escaped with a leading apostrophe.
    escaped_labels: set[str] = field(default_factory=set)

    def update(self, other: PredictionWarnings) -> None:
        self.unseen.update(other.unseen)
        self.escaped_labels |= other.escaped_labels

    def format_notes(self) -> list[str]:
        notes = self.unseen.format_notes()
        if self.escaped_labels:
            notes.append(
                f"A spreadsheet would run {format_list(sorted(self.escaped_labels))} as a formula, "
                "so an apostrophe is written first. --verbatim writes labels unchanged."
            )
        return notes


def get_writer_class(path: Path | None) -> type[CsvWriter] | type[ParquetWriter]:
    suffix = paths.get_format_suffix(path) if path else ""
    if path and FORMATS.get(path.suffix.lower()) == "parquet":
        return ParquetWriter
    if path and path.suffix.lower() == ".xlsx":
        return ExcelWriter
    if suffix in FORMATS or suffix in UNSUPPORTED_FORMATS:
        raise OptionError(
            f"Cannot write {path}: predictions are not written as {suffix}, but as .parquet, "
            ".xlsx or CSV, which may end in .gz, .bz2, .xz, .zip or .zst."
        )
    files.check_suffix(path, ".csv", ".parquet", ".tsv", *files.COMPRESSION_SUFFIXES)
    return TsvWriter if suffix == ".tsv" else CsvWriter


class _Writer:
    """`predict_block` may run on any thread; `write_blocks` takes its results in input order."""

    def __init__(
        self, model: Model, encoder: FeatureEncoder, extras: ExtraColumns, header: Header
    ) -> None:
        self.model, self.encoder, self.extras, self.header = model, encoder, extras, header
        kept_names = list(
            dict.fromkeys(header.resolve_name(name, "--keep") for name in extras.keep)
        )
        self.kept_names = header.names if extras.append else kept_names
        probability_names = list_probability_names(model) if extras.proba else {}
        self.class_order = list(probability_names)
        added_names = ["prediction", *probability_names.values()]
        exposure = model.schema.exposure
        self.has_exposure = exposure is not None and header.find_index(exposure.name) is not None
        added_names += ["expected"] if self.has_exposure else []
        added_names += ["leaf"] if extras.leaf else []
        added_names += ["because"] if extras.explainer else []
        if extras.reason_finder:
            added_names += list_reason_names(extras.reason_finder.reason_count)
        self.added_names = choose_column_names(added_names, self.kept_names)

    def _predict_block(self, table: Table) -> tuple[FloatArray, list[Array], UnseenValues]:
        """Return the predictions, the extra columns that follow them, and the unseen values."""
        model, extras = self.model, self.extras
        values, unseen = self.encoder.encode_features(table)
        columns = []
        if extras.proba:
            outputs = model.predict_outputs(values)
            predictions = model.objective.decode_outputs(outputs)
            probabilities = convert_to_probabilities(outputs, model.class_weights)
            columns += [pa.array(probabilities[:, code]) for code in self.class_order]
        else:
            predictions = model.predict_encoded(values)
        if self.has_exposure:
            expected = predictions * read_exposures(model.schema, table, self.encoder.options)
            columns.append(pa.array(expected, mask=np.isnan(expected)))
        if extras.leaf:
            leaf_numbers = model.predict_leaf_numbers(values).astype(np.int64)
            columns.append(pa.array(leaf_numbers, mask=leaf_numbers == 0))
        if extras.explainer:
            explanations, explanation_indices = extras.explainer(values)
            codes = pa.array(explanation_indices)
            columns.append(pa.DictionaryArray.from_arrays(codes, strings.make_array(explanations)))
        if extras.reason_finder:
            columns += build_reason_columns(extras.reason_finder, table, values)
        return predictions, columns, unseen

    def _get_kept_cells(self, table: Table) -> list[Cells]:
        is_optional = self.header.is_unnamed
        names = [
            name if is_optional(name) else table.header.resolve_name(name, "the output")
            for name in self.kept_names
        ]
        return [table.get_cells(name, is_optional=True, is_passthrough=True) for name in names]


class CsvWriter(_Writer):
    separator = ","

    def __init__(
        self, model: Model, encoder: FeatureEncoder, extras: ExtraColumns, header: Header
    ) -> None:
        super().__init__(model, encoder, extras, header)
        names = [feature.name for feature in model.features if extras.reason_finder]
        self.has_formula_reasons = not extras.verbatim and any(name[:1] in "=+-@" for name in names)
        class_names = model.class_names
        self.formula_codes = {
            code
            for code, label in enumerate(class_names)
            if _FORMULA_PATTERN.match(label) and not extras.verbatim
        }
        labels = (
            "'" * (code in self.formula_codes) + label for code, label in enumerate(class_names)
        )
        self.labels = _quote_cells(strings.make_array(labels), self.separator)

    def predict_block(self, table: Table) -> tuple[bytes, PredictionWarnings]:
        predictions, extra_columns, unseen = self._predict_block(table)
        warnings = PredictionWarnings(unseen)
        if self.model.is_regression:
            prediction_column = _format_column(pa.array(predictions), self.separator)
        else:
            codes = predictions.astype(np.int32)
            prediction_column = self.labels.take(codes)
            warnings.escaped_labels = {
                self.model.class_names[code] for code in self.formula_codes if code in codes
            }
        kept_columns = [
            _quote_cells(_format_cells(cells), self.separator)
            for cells in self._get_kept_cells(table)
        ]
        if self.has_formula_reasons:
            extra_columns = list(map(_escape_formulas, extra_columns))
        added_columns = [_format_column(column, self.separator) for column in extra_columns]
        return _join_lines(
            [*kept_columns, prediction_column, *added_columns], self.separator
        ), warnings

    def write_blocks(self, blocks: Iterable[bytes], file: IO[bytes], path: Path | None) -> None:
        header = self.header
        names = [header.raw_names[header.indices[name]] for name in self.kept_names]
        names = [*(names if any(header.raw_names) else self.kept_names), *self.added_names]
        # The header is written with the first block, so nothing is printed if scoring fails.
        names = _quote_cells(strings.make_array(names), self.separator).to_pylist()
        header_line = (self.separator.join(names) + "\n").encode()
        with open_compressed(file, path) as stream:
            for lines in blocks:
                stream.write(header_line + lines)
                header_line = b""


class TsvWriter(CsvWriter):
    separator = "\t"


class ParquetWriter(_Writer):
    def predict_block(self, table: Table) -> tuple[pa.Table, PredictionWarnings]:
        predictions, extra_columns, unseen = self._predict_block(table)
        target, prediction_column = self.model.target, pa.array(predictions)
        if not self.model.is_regression:
            prediction_column = pa.array(target.labels).take(predictions.astype(np.int32))
        extra_columns = [
            column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
            for column in extra_columns
        ]
        kept_columns = list(map(_get_original_array, self._get_kept_cells(table)))
        return pa.table(
            [*kept_columns, prediction_column, *extra_columns],
            [*self.kept_names, *self.added_names],
        ), PredictionWarnings(unseen)

    def write_blocks(self, blocks: Iterable[pa.Table], file: IO[bytes], path: Path | None) -> None:
        write_parquet(
            blocks, file, types_may_vary=bool(self.kept_names) and self.header.file_count > 1
        )


class ExcelWriter(ParquetWriter):
    def write_blocks(self, blocks: Iterable[pa.Table], file: IO[bytes], path: Path | None) -> None:
        options = self.encoder.options
        has_decimal_comma = options.decimal == "," or options.thousands == "."
        has_decimal_comma |= self.header.separator == ";"
        patterns = list_number_patterns(self.kept_names, self.model.schema, has_decimal_comma)
        write_predictions(blocks, file, patterns)


def _escape_formulas(column: Array) -> Array:
    is_text = pa.types.is_string(column.type)
    return pc.replace_substring_regex(column, "^[-=+@]", r"'\0") if is_text else column


def _get_original_array(cells: Cells) -> Array:
    """Return the cells with the data type that they have in the input file."""
    if isinstance(cells.original.dtype, pd.CategoricalDtype):
        return pa.array(cells.original).dictionary_decode()
    if not isinstance(cells.original.dtype, pd.ArrowDtype):
        return cells.strip_percent_format().array
    return pa.chunked_array(pa.array(cells.original.array)).combine_chunks()


def _format_cells(cells: Cells) -> Array:
    if isinstance(cells.series.dtype, pd.PeriodDtype):
        return convert_to_text(_get_original_array(cells)).fill_null("")
    if pa.types.is_time(cells.array.type):
        return pc.replace_substring_regex(cells.text, r"\.0+$", "")
    return cells.text


def _quote_cells(texts: Array, separator: str) -> Array:
    content, special_characters = strings.get_bytes(texts).tobytes(), f'"{separator}\r\n'
    if not any(byte in content for byte in special_characters.encode()):
        return texts
    escaped = pc.replace_substring(texts, '"', '""')
    quoted = pc.binary_join_element_wise('"', escaped, '"', "")
    return pc.if_else(pc.match_substring_regex(texts, f"[{special_characters}]"), quoted, texts)


def _format_column(column: Array, separator: str) -> Array:
    """Format a column as CSV cells, using the shortest text that round-trips for numbers.

    Each distinct value is formatted only once, since a tree has few distinct outputs.
    """
    if pa.types.is_string(column.type):
        return _quote_cells(column, separator)
    encoded = column.dictionary_encode()
    return _quote_cells(encoded.dictionary.cast(pa.string()), separator).take(encoded.indices)


def _join_lines(columns: list[Array], separator: str) -> bytes:
    if not len(columns[0]):
        return b""
    large_columns = [column.cast(pa.large_string()) for column in columns]
    delimiter, newline = strings.make_array([separator, "\n"]).cast(pa.large_string())
    rows = pc.binary_join_element_wise(*large_columns, delimiter, null_handling="replace")
    row_list = pa.LargeListArray.from_arrays(pa.array(np.array([0, len(rows)])), rows)
    return bytes(pc.binary_join(row_list, newline)[0].as_buffer()) + b"\n"
