"""Infer each column's type and role."""
