"""The fitted model, its fit report and its serialization."""
