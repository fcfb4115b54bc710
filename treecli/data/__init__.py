"""Read files and data frames into typed, encoded arrays."""
