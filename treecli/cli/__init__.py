"""The commands. They import their dependencies lazily, so that `--help` starts quickly."""
