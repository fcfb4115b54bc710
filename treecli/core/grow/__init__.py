"""Tree growth: the grower, its splitters and the tree builder."""
