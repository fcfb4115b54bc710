"""`treecli sample`"""

lazy from importlib.resources import files as package_files

import click

from treecli import files
from treecli.cli import output

SAMPLES = {
    "weather": "14 days: whether to play. The textbook table.",
    "weather-numeric": "The same days, with two numeric features.",
    "iris": "150 flowers of three species.",
    "penguins": "344 penguins, with missing values. Use --target species.",
    "credit-g": "1,000 loan applicants, good or bad.",
    "churn": "1,500 made-up customers by quarter. Few of them leave.",
    "claims": "6,000 made-up motor policies. Use --exposure years.",
    "cpu": "209 computers: predict a number, their speed.",
}


@click.command(short_help="List the sample data sets, or print one.")
@click.argument(
    "name",
    required=False,
    metavar="[NAME]",
    shell_complete=lambda _ctx, _argument, prefix: [
        name for name in SAMPLES if name.startswith(prefix)
    ],
)
def sample(name: str | None) -> None:
    """\b
    Examples:
      treecli sample
      treecli sample weather > weather.csv
      treecli sample iris | treecli fit

    List the data sets that come with treecli, or write one to standard output.
    """
    if name is None:
        output.get_report_terminal(None).print_table(
            ["Name", "Holds"], list(SAMPLES.items()), text_columns=(0, 1)
        )
        return
    name = name.lower().removesuffix(".csv")
    if name not in SAMPLES:
        raise click.UsageError(f"There is no sample {name!r}. Choose from {', '.join(SAMPLES)}.")
    with files.open_atomic(None) as stream:
        stream.write(package_files("treecli.sample_data").joinpath(f"{name}.csv").read_bytes())
