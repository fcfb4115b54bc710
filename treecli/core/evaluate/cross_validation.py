"""Cross-validation of any learner, and scores on held-out rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from treecli.core.arrays import FloatArray, IntArray
from treecli.core.dataset import Dataset
from treecli.core.evaluate.accumulators import ClassificationScores, Predictions, accumulate_scores
from treecli.core.evaluate.folds import Fold
from treecli.core.evaluate.metrics import compute_recall_or_precision, make_predictions
from treecli.core.model.model import Model
from treecli.core.model.scores import HeldOutScore
from treecli.core.workers import WorkerPool


def cross_validate(
    fit_model: Callable[[Dataset], Model],
    dataset: Dataset,
    folds: Sequence[Fold],
    workers: WorkerPool,
    stage: str = "Scoring",
) -> list[FloatArray]:
    """Fit on each fold's training rows, and return the outputs for each fold's test rows."""

    def predict_fold(fold: Fold) -> FloatArray:
        model = fit_model(dataset.select_rows(fold.train))
        return model.predict_outputs(
            dataset.select_rows(fold.test).get_feature_values(model.schema)
        )

    workers.begin_stage(stage, len(folds))
    return workers.map_with_progress(predict_fold, folds)


class FoldPredictions(NamedTuple):
    """The predictions for some or all of a fold's test rows."""

    fold_index: int
    row_indices: IntArray
    predictions: Predictions

    @staticmethod
    def from_outputs(
        dataset: Dataset, fold_index: int, row_indices: IntArray, outputs: FloatArray
    ) -> FoldPredictions:
        predictions = make_predictions(dataset, row_indices, outputs.__getitem__)
        return FoldPredictions(fold_index, row_indices, predictions)


def compute_held_out_score(
    dataset: Dataset, folds: Sequence[Fold], outputs: Sequence[FloatArray]
) -> HeldOutScore:
    """Return the pooled score of all folds. `outputs[i]` is for the test rows of `folds[i]`."""
    parts = [
        FoldPredictions.from_outputs(dataset, fold_index, np.flatnonzero(fold.test), fold_outputs)
        for fold_index, (fold, fold_outputs) in enumerate(zip(folds, outputs, strict=True))
    ]
    return score_fold_predictions(dataset, parts)


def score_fold_predictions(dataset: Dataset, parts: Sequence[FoldPredictions]) -> HeldOutScore:
    fold_indices, row_indices, predictions = zip(*parts, strict=True)
    return _score_predictions(
        dataset,
        np.concatenate(row_indices),
        Predictions(*map(np.concatenate, zip(*predictions, strict=True))),
        len(set(fold_indices)),
        np.repeat(fold_indices, list(map(len, row_indices))),
    )


def score_rows(
    dataset: Dataset, row_indices: IntArray, outputs: FloatArray, fold_count: int
) -> HeldOutScore:
    """Score `outputs` from `Model.predict_outputs`. `fold_count` is 0 for out-of-bag rows."""
    return _score_predictions(
        dataset,
        row_indices,
        make_predictions(dataset, row_indices, outputs.__getitem__),
        fold_count,
        None,
    )


def _score_predictions(
    dataset: Dataset,
    row_indices: IntArray,
    predictions: Predictions,
    fold_count: int,
    fold_indices: IntArray | None,
) -> HeldOutScore:
    scores = accumulate_scores(dataset, row_indices, predictions, fold_indices)
    score, mean_recall = scores.compute_score(dataset), None
    if isinstance(scores, ClassificationScores):
        mean_recall = float(
            np.nanmean(
                compute_recall_or_precision(scores.compute_confusion(dataset.output_size), axis=1)
            )
        )
    return HeldOutScore(
        **vars(score), folds=fold_count, mean_recall=mean_recall, by_time=dataset.times is not None
    )
