"""Run a Python peer's decision tree in a typical workflow: read with pandas, fit and save.

python benchmarks/peers.py PEER fit TABLE MODEL DEPTH    DEPTH 0 grows to purity
python benchmarks/peers.py PEER time TABLE MODEL DEPTH   prints the seconds of the fit alone
python benchmarks/peers.py PEER check TABLE MODEL        prints the leaf count and score
python benchmarks/peers.py PEER predict TABLE MODEL OUT
"""

import pickle
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd


def read_table(path):
    """Return the features, the target and the weights (None without a `w` column)."""
    features = pd.read_csv(
        path, parse_dates=["time", "day"] if "dates" in Path(path).name else False
    )
    for name in features.select_dtypes("datetime"):
        features[name] = features[name].astype("int64")
    return features, features.pop("y"), features.pop("w") if "w" in features else None


def list_text_columns(features):
    return list(features.select_dtypes("str"))


class ScikitLearn:
    def fit(self, features, target, weights, max_depth):
        self.categories_by_feature = {
            name: pd.Index(features[name].dropna().unique()) for name in list_text_columns(features)
        }
        estimator = self.make_estimator(target.dtype == float, max_depth)
        self.model = estimator.fit(self.encode_features(features), target, weights)

    def make_estimator(self, is_regression, max_depth):
        from sklearn import tree

        estimator_class = (
            tree.DecisionTreeRegressor if is_regression else tree.DecisionTreeClassifier
        )
        return estimator_class(max_depth=max_depth or None, random_state=0)

    def encode_features(self, features):
        return features.assign(
            **{
                name: categories.get_indexer(features[name])
                for name, categories in self.categories_by_feature.items()
            }
        )

    def predict(self, features):
        return self.model.predict(self.encode_features(features))

    def count_leaves(self):
        return self.model.get_n_leaves()


class LightGBM:
    """One tree on binned features with L2 loss, which for two classes is equivalent to Gini."""

    def fit(self, features, target, weights, max_depth):
        # Block lightgbm's optional import of scikit-learn, which would inflate its startup time.
        sys.modules["sklearn"] = None
        import lightgbm

        self.labels = None
        if target.dtype != float:
            target, self.labels = target.factorize()
        options = {
            "objective": "l2",
            "learning_rate": 1,
            "max_depth": max_depth,
            "num_leaves": 2**max_depth,
            "min_data_in_leaf": 1,
            "verbose": -1,
        }
        self.model = lightgbm.train(
            options, lightgbm.Dataset(self.encode_features(features), target, weight=weights), 1
        )

    def encode_features(self, features):
        return features.astype(dict.fromkeys(list_text_columns(features), "category"))

    def predict(self, features):
        values = self.model.predict(self.encode_features(features))
        return values if self.labels is None else self.labels[(values > 0.5).astype(int)]

    def count_leaves(self):
        return self.model.dump_model()["tree_info"][0]["num_leaves"]


class YDF:
    def fit(self, features, target, weights, max_depth):
        import ydf

        ydf.verbose(0)
        self.is_regression = target.dtype == float
        learner = self.make_learner(
            ydf,
            features.shape[1],
            max_depth,
            label="y",
            weights=None if weights is None else "w",
            task=ydf.Task.REGRESSION if self.is_regression else ydf.Task.CLASSIFICATION,
            min_examples=1,
            max_vocab_count=-1,
        )
        self.model = learner.train(
            features.assign(y=target, **({} if weights is None else {"w": weights}))
        )

    def make_learner(self, ydf, _feature_count, max_depth, **common_options):
        # YDF counts the root as depth 1.
        return ydf.CartLearner(
            max_depth=max_depth + 1 if max_depth else -1, validation_ratio=0.0, **common_options
        )

    def predict(self, features):
        return (
            self.model.predict(features)
            if self.is_regression
            else self.model.predict_class(features)
        )

    def count_leaves(self):
        return (self.model.num_nodes() + 1) // 2


class Treecli:
    """Supports only the `time` action. The other actions use the treecli command line."""

    def fit(self, features, target, weights, max_depth):
        import treecli

        options = {"max_depth": max_depth or None, "prune": "none", "folds": 0}
        if weights is not None:
            features, options = features.assign(w=weights), options | {"weight": "w"}
        treecli.fit(features.assign(y=target), **options)


def time_fits(peer, features, target, weights, max_depth):
    """Return the median seconds of up to nine fits, after a warm-up fit that imports modules."""
    peer.fit(features[:200], target[:200], None, 1)
    durations = []
    while len(durations) < 9 and sum(durations) < 5:
        start = time.perf_counter()
        peer.fit(features, target, weights, max_depth)
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def main(peer_classes):
    peer_name, action, table_path, model_path, *extra_arguments = sys.argv[1:]
    features, target, weights = read_table(table_path)
    if action == "time":
        print(
            time_fits(peer_classes[peer_name](), features, target, weights, int(extra_arguments[0]))
        )
    elif action == "fit":
        peer = peer_classes[peer_name]()
        peer.fit(features, target, weights, int(extra_arguments[0]))
        with Path(model_path).open("wb") as file:
            pickle.dump(peer, file)
    else:
        with Path(model_path).open("rb") as file:
            peer = pickle.load(file)
        predictions = np.asarray(peer.predict(features))
        if action == "predict":
            pd.DataFrame({"prediction": predictions}).to_csv(extra_arguments[0], index=False)
        elif target.dtype == float:
            print(
                peer.count_leaves(), 1 - np.mean((predictions - target) ** 2) / target.var(ddof=0)
            )
        else:
            print(peer.count_leaves(), np.mean(predictions == target))


if __name__ == "__main__":
    main({"scikit-learn": ScikitLearn, "LightGBM": LightGBM, "YDF": YDF, "treecli": Treecli})
