"""The data sets that `treecli sample` prints. See README.md for their credits."""
