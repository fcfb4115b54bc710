"""Tree growth, pruning, prediction and the model file. Table I/O and printing live elsewhere."""
