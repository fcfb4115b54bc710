"""The public `Model` class, and `load`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

lazy import pandas as pd

from treecli import files
from treecli.core.dataset import Dataset
from treecli.core.evaluate import metrics
from treecli.core.model import file as model_file
from treecli.core.model import model as core
from treecli.core.model.positive import set_positive_class
from treecli.data.options import ReadOptions
from treecli.errors import ModelError, OptionError
from treecli.observer import Observer, issue_warning
from treecli.output.text import segments as segment_text
lazy from treecli.api import predicting
lazy from treecli.api.drift import measure_drift
lazy from treecli.cluster import commands
lazy from treecli.core.evaluate.drift import DriftReport
lazy from treecli.core.evaluate.node_sums import NodeSums
lazy from treecli.core.prune.subtrees import (
    PruningResult,
    check_request,
    choose_subtree,
    merge_leaves,
)
lazy from treecli.data.loading import read_labeled_data
lazy from treecli.output import formats
lazy from treecli.output.export_options import ExportOptions
lazy from treecli.output.segment_files import save_segments
lazy from treecli.output.text.captions import format_title
lazy from treecli.output.text.segment_columns import list_segment_values

# A data frame, or one or more paths; "-" is standard input.
type DataSource = pd.DataFrame | str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class SegmentReport(segment_text.SegmentReport):
    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(list_segment_values(self))

    def save(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write CSV, a workbook or a chart, as the suffix says. `title` is a chart's heading."""
        save_segments(self, Path(path), ExportOptions(title=title, note=issue_warning))


@dataclass(frozen=True)
class Evaluation(metrics.Evaluation):
    # None unless `segments=True`.
    segment_report: SegmentReport | None = None

    @property
    def segments(self) -> list[segment_text.Segment] | None:
        return self.segment_report.segments if self.segment_report else None

    @property
    def iv(self) -> float | None:
        return self.segment_report.iv if self.segment_report else None


@dataclass(frozen=True, repr=False, eq=False)
class Model(core.Model):
    @staticmethod
    def from_core_model(model: core.Model) -> Model:
        return Model(model.schema, model.trees, model.class_weights, model.report)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The sorted class labels, in their original type. Empty for regression."""
        if self.is_regression:
            return ()
        return tuple(predicting.make_label_array(self.target)[self.target.sorted_codes].tolist())

    def predict(
        self, data: DataSource, *, strict: bool = False, reasons: int | None = None, **options: Any
    ) -> pd.Series | pd.DataFrame:
        """Return a series or, with `reasons`, a frame that also has that many for each row."""
        if reasons is not None:
            return predicting.predict_reasons(
                self, data, strict, _parse_read_options(options), reasons
            )
        return predicting.predict(self, data, strict, _parse_read_options(options))

    def predict_proba(
        self, data: DataSource, *, strict: bool = False, **options: Any
    ) -> pd.DataFrame:
        return predicting.predict_proba(self, data, strict, _parse_read_options(options))

    def predict_expected(
        self, data: DataSource, *, strict: bool = False, **options: Any
    ) -> pd.Series:
        """Return each row's predicted rate times its exposure."""
        return predicting.predict_expected(self, data, strict, _parse_read_options(options))

    def leaf(self, data: DataSource, *, strict: bool = False, **options: Any) -> pd.Series:
        return predicting.predict_leaf(self, data, strict, _parse_read_options(options))

    def evaluate(
        self,
        data: DataSource,
        *,
        positive: object = None,
        segments: bool = False,
        sort: str | None = None,
        top: int | None = None,
        cluster: str | None = None,
        observer: Observer | None = None,
        **options: Any,
    ) -> Evaluation:
        """Score the model on labeled rows. `positive` is the class for AUC and lift."""
        model = self if positive is None else set_positive_class(self, positive)
        if segments and self.is_ensemble:
            raise ModelError(
                "Only a single tree has segments. Leave out --segments, or fit with --algo refined."
            )
        if segments:
            segment_text.check_segment_options(self, sort, top)
        elif sort is not None or top is not None:
            raise OptionError("--sort and --top are for --segments.")
        read_options = _parse_read_options(options)
        if cluster is not None:
            evaluation, sums = commands.evaluate_on_cluster(
                cluster, data, read_options, model, segments, observer or Observer()
            )
        else:
            dataset = self._read_labeled_dataset(data, read_options, observer)
            evaluation = metrics.evaluate_model(model, dataset)
            sums = NodeSums.from_dataset(model, dataset) if segments else None
        if sums is None:
            return Evaluation(**vars(evaluation))
        report = segment_text.compute_segments(model, sums, sort, top)
        return Evaluation(**vars(evaluation), segment_report=SegmentReport(**vars(report)))

    def segments(
        self, *, sort: str | None = None, top: int | None = None, positive: object = None
    ) -> SegmentReport:
        """Return the leaves as segments of the training rows."""
        model = self if positive is None else set_positive_class(self, positive)
        return SegmentReport(**vars(segment_text.compute_segments(model, None, sort, top)))

    def drift(
        self, data: DataSource, *, observer: Observer | None = None, **options: Any
    ) -> DriftReport:
        """Compare the rows of `data`, which need no target, with the training rows."""
        return measure_drift(self, data, _parse_read_options(options), observer or Observer())

    def subtrees(
        self,
        *,
        alpha: float | None = None,
        leaves: int | None = None,
        validation: DataSource | None = None,
        method: str = "cost-complexity",
        merge: Sequence[int] | Sequence[Sequence[int]] = (),
        observer: Observer | None = None,
        **options: Any,
    ) -> PruningResult[Model]:
        """Return the cost-complexity pruning path and the subtree that the options select.

        `merge` is a list of leaf numbers to make one leaf of, or several such lists.
        """
        if self.is_ensemble:
            raise ModelError(
                "Only a single tree can be pruned. For a smaller ensemble, fit again with fewer "
                "--trees, a lower --max-depth or a larger --min-leaf."
            )
        check_request(method, alpha, leaves, validation is not None)
        read_options = _parse_read_options(options)
        if len(merge):
            if alpha is not None or leaves is not None or validation is not None:
                raise OptionError("--merge does not go with --alpha, --leaves or --validation.")
            groups: Any = merge if hasattr(merge[0], "__len__") else [merge]
            result = choose_subtree(self, method, None, None, None)
            return replace(result, chosen_step=None, pruned=merge_leaves(self, groups))
        validation_dataset = (
            None
            if validation is None
            else self._read_labeled_dataset(validation, read_options, observer)
        )
        return choose_subtree(self, method, alpha, leaves, validation_dataset)

    def prune(self, **options: Any) -> Model:
        """Return a pruned model. The options are those of `subtrees`."""
        return self.subtrees(**options).pruned

    def _read_labeled_dataset(
        self, data: DataSource, read_options: ReadOptions, observer: Observer | None
    ) -> Dataset:
        group_name = self.report.group_name
        return read_labeled_data(
            self.schema, data, read_options, observer or Observer(), group_name
        )

    def export(self, format: str = "tree", **options: Any) -> str | bytes:
        """Return bytes for a picture or workbook, and else text. Options are those of `show`."""
        return formats.export_model(self, format, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        with files.open_atomic(Path(path)) as stream:
            stream.write(model_file.serialize_model(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the model file, which is validated on load and is stable across releases."""
        return _from_bytes, (model_file.serialize_model(self), "The pickle")

    def __str__(self) -> str:
        return str(self.export()).rstrip("\n")

    def __repr__(self) -> str:
        return f"<{format_title(self)}>"

    def _repr_svg_(self) -> str | None:
        """Return SVG for a notebook, or None to fall back to text if it cannot be drawn."""
        return None if self.is_ensemble else formats.render_notebook_svg(self)


def load(path: str | os.PathLike[str]) -> Model:
    """Read and fully validate a saved model."""
    try:
        with Path(path).open("rb") as stream:
            # Read the rest only if it starts like JSON, in case `path` is a large data file.
            content = stream.read(100)
            content += stream.read() if content.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in b"{" else b""
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    return _from_bytes(content, str(path))


# Pickles refer to this function by name.
def _from_bytes(content: bytes, name: str) -> Model:
    return Model.from_core_model(model_file.deserialize_model(content, name))


def _parse_read_options(options: dict[str, Any]) -> ReadOptions:
    """Return `options` as ReadOptions. Raise TypeError for any other option."""
    read_options = ReadOptions.pop_from(options)
    if options:
        raise TypeError(f"There is no reading option {next(iter(options))!r}")
    return read_options
