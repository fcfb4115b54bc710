"""The options and resources that a learner receives with its dataset."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from treecli.core.dataset import Dataset
from treecli.core.learn.option_specs import CONSTRAINT_NAMES, OPTION_SPECS
from treecli.core.learn.options import FitRequest
from treecli.core.model.report import Report
from treecli.core.workers import WorkerPool


def get_option_names(options_type: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(options_type))


@dataclass(frozen=True)
class FitJob:
    algo: str
    # The learner-specific options that the user provided, without defaults.
    options: Mapping[str, Any]
    workers: WorkerPool
    fold_count: int
    seed: int
    # The validation set that selects the tree size.
    validation: Dataset | None = None
    steps: bool = False
    # False when only predictions are needed, as inside a fold.
    needs_report: bool = True
    # True when only the held-out score is read, so that a learner may skip everything else.
    is_score_only: bool = False

    @staticmethod
    def from_request(
        request: FitRequest, dataset: Dataset, workers: WorkerPool, **job_fields: Any
    ) -> FitJob:
        algo = request.choose_algorithm(dataset.row_count, dataset.output_size)
        fold_count = request.requested_fold_count
        fold_count = OPTION_SPECS["folds"].get_default(algo) if fold_count is None else fold_count
        options = request.resolve_fractional_limits(float(dataset.weights.sum())).options
        return FitJob(algo, options, workers, fold_count, request.seed, **job_fields)

    @property
    def needs_score(self) -> bool:
        """Whether the model's report needs a held-out score."""
        return self.needs_report and self.fold_count > 0

    @property
    def tuning_fold_count(self) -> int:
        """The fold count for selecting the tree size. `--folds 0` skips only the score."""
        return self.fold_count or int(OPTION_SPECS["folds"].get_default(self.algo))

    def get_options[Options](self, options_type: type[Options], dataset: Dataset) -> Options:
        """Return an `options_type` instance, with defaults for the options not provided."""
        names = [name for name in get_option_names(options_type) if name in OPTION_SPECS]
        defaults = {
            name: OPTION_SPECS[name].get_default(self.algo, dataset.target.task) for name in names
        }
        return options_type(**{name: self.options.get(name, defaults[name]) for name in names})

    def make_report(
        self, dataset: Dataset, options: Mapping[str, Any], **report_fields: Any
    ) -> Report:
        feature_names = tuple(feature.name for feature in dataset.features)
        constraints = {
            name: self.options[name] for name in CONSTRAINT_NAMES if name in self.options
        }
        return Report(
            self.algo,
            {**options, **constraints},
            dataset.row_count,
            feature_names,
            folds=self.fold_count,
            seed=self.seed,
            **report_fields,
        )
