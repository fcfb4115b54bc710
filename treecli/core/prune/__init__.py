"""Pruning: cost-complexity, reduced-error and error-based."""
