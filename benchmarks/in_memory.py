"""Time the Python API on a data frame: python benchmarks/in_memory.py TABLE MODEL"""

import sys
import timeit

import pandas as pd

import treecli

frame, model = pd.read_csv(sys.argv[1]), treecli.load(sys.argv[2])
for statement in (
    'treecli.fit(frame, max_depth=8, prune="none", folds=0)',
    "treecli.load(sys.argv[2])",
    "model.predict(frame)",
    "model.predict(frame[:1])",
    "model.predict(frame, reasons=3)",
    "model.drift(frame)",
    "model.segments(top=10)",
):
    median_seconds = sorted(timeit.repeat(statement, number=1, repeat=3, globals=globals()))[1]
    print(f"`{statement.replace('sys.argv[2]', 'MODEL')}`\t{median_seconds:.3f}")
