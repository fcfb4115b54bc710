"""Parse the bytes of a CSV file into blocks of cells."""
