"""Excel workbooks: segments, predictions, and formulas that score rows."""
