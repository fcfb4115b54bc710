"""Search for the minimum-error tree of a given maximum depth."""
