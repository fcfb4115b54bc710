"""Distributed reading: workers infer column types and encode their own partitions of a table."""
