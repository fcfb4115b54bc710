"""Knowledge distillation into a small tree: teacher, lookahead search and post-processing."""
