"""Model exports: rules, source code, diagrams, HTML pages and plots."""

PLOT_FORMATS = ("svg", "png", "pdf")
DIALECTS = ("sqlite", "postgres", "duckdb", "mysql", "bigquery", "snowflake", "sqlserver", "spark")
SEGMENT_ORDERS = ("leaf", "rate")
