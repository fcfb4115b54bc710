"""Evaluation metrics for a model's predictions, and for the constant baseline."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from treecli.core.arrays import FloatArray, IntArray, divide_or_nan
from treecli.core.dataset import Dataset
from treecli.core.evaluate import roc
from treecli.core.evaluate.accumulators import (
    ClassificationScores,
    Predictions,
    ScoreAccumulator,
    accumulate_scores,
)
from treecli.core.model.model import Model, convert_to_probabilities
from treecli.core.model.scores import Score

# Rows × classes per block, so that the full probability matrix is never in memory at once.
_CELLS_PER_BLOCK = 1_000_000


def make_predictions(
    dataset: Dataset, row_indices: IntArray, get_outputs: Callable[[slice], FloatArray]
) -> Predictions:
    """Return the `Predictions` for `row_indices`, computed in blocks.

    `get_outputs` returns the model's outputs for a slice of `row_indices`.
    """
    predictions = Predictions(*np.zeros((3, len(row_indices))))
    block_size = _CELLS_PER_BLOCK // dataset.output_size
    for start in range(0, len(row_indices), block_size):
        block = slice(start, start + block_size)
        outputs = get_outputs(block)
        predictions.prediction[block] = dataset.objective.decode_outputs(outputs)
        if dataset.is_regression:
            continue
        probabilities = convert_to_probabilities(outputs, dataset.class_weights)
        if dataset.schema.positive is not None:
            predictions.positive_probability[block] = probabilities[:, dataset.schema.positive]
        # A class unseen in training has no column, and a probability of 0.
        one_hot = dataset.targets[row_indices[block], None] == np.arange(outputs.shape[1])
        loss = np.square(probabilities - one_hot).sum(axis=1) + ~one_hot.any(axis=1)
        predictions.brier_loss[block] = loss / 2 if outputs.shape[1] == 2 else loss
    return predictions


@dataclass(frozen=True)
class Evaluation:
    score: Score
    # The model's classes, sorted, followed by any that were unseen in training.
    classes: tuple[str, ...] = ()
    # Classification only: row weights, indexed by [actual class, predicted class].
    confusion: FloatArray | None = None
    positive: str | None = None
    cutoffs: tuple[roc.Cutoff, ...] = ()

    @property
    def auc(self) -> float | None:
        return self.score.auc

    @property
    def brier(self) -> float | None:
        return self.score.brier

    @property
    def rmse(self) -> float | None:
        return self.score.rmse

    @property
    def mae(self) -> float | None:
        return self.score.mae

    @property
    def recall(self) -> FloatArray:
        """Per-class recall. NaN for a class without rows."""
        assert self.confusion is not None
        return compute_recall_or_precision(self.confusion, axis=1)

    @property
    def precision(self) -> FloatArray:
        """Per-class precision. NaN for a class that is never predicted."""
        assert self.confusion is not None
        return compute_recall_or_precision(self.confusion, axis=0)


def compute_recall_or_precision(confusion: FloatArray, axis: int) -> FloatArray:
    """Return per-class recall (`axis=1`) or precision (`axis=0`), with NaN where undefined."""
    return divide_or_nan(confusion.diagonal(), confusion.sum(axis=axis))


def evaluate_model(model: Model, dataset: Dataset) -> Evaluation:
    """Score `model` on `dataset`, using the model's class weights and positive class."""
    return summarize_scores(model, dataset, score_model(model, dataset))


def _apply_model_class_options(model: Model, dataset: Dataset) -> Dataset:
    schema = replace(dataset.schema, positive=model.schema.positive)
    return replace(dataset, schema=schema, class_weights=model.class_weights)


def score_model(model: Model, dataset: Dataset) -> ScoreAccumulator:
    dataset, row_indices = _apply_model_class_options(model, dataset), np.arange(dataset.row_count)
    values = dataset.get_feature_values(model.schema)
    predictions = make_predictions(
        dataset, row_indices, lambda block: model.predict_outputs(values, row_indices[block])
    )
    return accumulate_scores(
        dataset, slice(None), predictions, None, model.report.weights_are_counts
    )


def summarize_scores(model: Model, dataset: Dataset, scores: ScoreAccumulator) -> Evaluation:
    """Return the `Evaluation` for accumulated `scores`.

    `dataset` supplies the model's classes, followed by any unseen ones. Its rows are not read.
    """
    score = scores.compute_score(_apply_model_class_options(model, dataset))
    if not isinstance(scores, ClassificationScores):
        return Evaluation(score)
    class_order = [*model.target.sorted_codes, *range(len(model.class_names), dataset.output_size)]
    classes = tuple(dataset.target.categories[code] for code in class_order)
    confusion = scores.compute_confusion(dataset.output_size)[np.ix_(class_order, class_order)]
    if (positive := model.schema.positive) is None:
        return Evaluation(score, classes, confusion)
    cutoffs = roc.compute_cutoffs(scores.probability, scores.target == positive, scores.totals[0])
    return Evaluation(score, classes, confusion, model.class_names[positive], cutoffs)
