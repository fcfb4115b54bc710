"""Time each forest estimator's fit on 1,000 rows, and print its name and median seconds."""

import statistics
import time

import numpy as np
from make_tables import make_classification_frame, make_numeric_features
from sklearn.ensemble import RandomForestClassifier

from treecli import TreeClassifier

frame = make_classification_frame(*make_numeric_features(np.random.default_rng(0), 1_000))
features, target = frame.iloc[:, :-1].to_numpy(), (frame.y == "k1").to_numpy(int)
estimators = {
    "treecli": TreeClassifier("forest"),
    "scikit-learn": RandomForestClassifier(),
    "scikit-learn, n_jobs=-1": RandomForestClassifier(n_jobs=-1),
}
durations_by_name = {name: [] for name in estimators}
for _ in range(11):
    for name, estimator in estimators.items():
        start = time.perf_counter()
        estimator.fit(features, target)
        durations_by_name[name].append(time.perf_counter() - start)
for name, durations in durations_by_name.items():
    print(f"{name}\t{statistics.median(durations)}")
