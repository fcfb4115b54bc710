"""Read a table and infer its column types with the process setup of `treecli fit`, then exit."""

import sys

from treecli.cli import main
lazy from treecli.core.workers import WorkerPool
lazy from treecli.data.loading import read_training_data
lazy from treecli.data.options import ColumnOptions, ReadOptions
lazy from treecli.observer import Observer


@main.treecli.command("read")
def read_table():
    with WorkerPool() as workers:
        read_training_data(path, ReadOptions(), ColumnOptions(), None, workers, Observer(print))


path, sys.argv[1] = sys.argv[1], "read"
main.run()
