"""The presorted splitter, for the cases that the histogram splitter does not support.

It sorts each feature once, and keeps the rows sorted as it partitions them.
"""
