"""Table sources. To add a format, add a module here and an entry in `table_source.FORMATS`."""
