"""A command whose `--help` lists its options under headings."""

from collections.abc import Mapping, Sequence
from typing import Any

import click


class GroupedCommand(click.Command):
    """`groups` maps each heading to its flags. The last heading lists all remaining options."""

    def __init__(self, *args: Any, groups: Mapping[str, Sequence[str]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.groups = groups

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {
            max(option.opts, key=len): record
            for option in self.get_params(ctx)
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx))
        }
        *headings, last_heading = self.groups
        for heading in headings:
            with formatter.section(heading):
                formatter.write_dl([records.pop(flag) for flag in self.groups[heading]], col_max=24)
        with formatter.section(last_heading):
            formatter.write_dl(list(records.values()), col_max=24)
