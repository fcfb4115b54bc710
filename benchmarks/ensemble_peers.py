"""Fit, evaluate or predict with a Python peer's random forest or AdaBoost.

python benchmarks/ensemble_peers.py PEER fit TABLE MODEL DEPTH    DEPTH is required but ignored
python benchmarks/ensemble_peers.py PEER check TABLE MODEL        prints the leaf count and score
python benchmarks/ensemble_peers.py PEER predict TABLE MODEL OUT
"""

import math

from peers import YDF, ScikitLearn, main

TREE_COUNT = 100
STUMP_COUNT = 50


class ScikitLearnForest(ScikitLearn):
    def make_estimator(self, is_regression, _max_depth):
        from sklearn import ensemble

        estimator_class = (
            ensemble.RandomForestRegressor if is_regression else ensemble.RandomForestClassifier
        )
        return estimator_class(TREE_COUNT, max_features="sqrt", n_jobs=-1, random_state=0)

    def count_leaves(self):
        return sum(tree.get_n_leaves() for tree in self.model.estimators_)


class ScikitLearnAdaBoost(ScikitLearnForest):
    def make_estimator(self, _is_regression, _max_depth):
        from sklearn.ensemble import AdaBoostClassifier

        return AdaBoostClassifier(n_estimators=STUMP_COUNT, random_state=0)


class YDFForest(YDF):
    def make_learner(self, ydf, feature_count, _max_depth, **common_options):
        return ydf.RandomForestLearner(
            num_trees=TREE_COUNT,
            num_candidate_attributes=math.isqrt(feature_count),
            max_depth=-1,
            compute_oob_performances=False,
            **common_options,
        )

    def count_leaves(self):
        return (self.model.num_nodes() + TREE_COUNT) // 2


if __name__ == "__main__":
    main(
        {
            "scikit-learn forest": ScikitLearnForest,
            "scikit-learn AdaBoost": ScikitLearnAdaBoost,
            "YDF forest": YDFForest,
        }
    )
