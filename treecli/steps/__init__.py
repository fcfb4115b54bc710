"""Step-by-step split and pruning calculations, for teaching."""
