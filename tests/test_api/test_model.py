from xml.etree import ElementTree

import pandas as pd
import pytest
from tables import fit_model_quietly, get_dataset_path

from treecli import api


@pytest.mark.parametrize("labels", [[10, 2, 1], ["yes", "no", "maybe"], [True, False, True]])
def test_classes_are_sorted_and_keep_their_type(labels):
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5], "y": labels})
    model = fit_model_quietly(frame, task="classification")
    assert model.classes == tuple(sorted(set(labels)))
    assert {type(label) for label in model.classes} == {type(labels[0])}
    result = model.evaluate(frame[:1])
    assert result.classes == tuple(map(str, model.classes))
    assert result.confusion[-1, -1] == result.confusion.sum() == 1


def test_repr_svg_returns_svg_document():
    svg = fit_model_quietly(get_dataset_path("iris"), max_depth=1)._repr_svg_()
    assert ElementTree.fromstring(svg).tag.endswith("svg")


def test_rank_features_rejects_unknown_option():
    assert api.rank_features(get_dataset_path("iris")).row_count == 150
    with pytest.raises(TypeError, match="'targt'"):
        api.rank_features(get_dataset_path("iris"), targt="y")
