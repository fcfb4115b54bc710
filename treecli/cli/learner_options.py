"""The options that control how a model is fitted."""

from typing import Any

import click

from treecli.cli import options
from treecli.core.learn.option_specs import OPTION_SPECS, OptionSpec, format_flag
from treecli.core.learn.registry import ALGORITHMS


def _parse_class_weights(
    _ctx: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> str | dict[str, float] | None:
    if texts in ((), ("balanced",)):
        return texts[0] if texts else None
    try:
        return {
            label.strip(): float(weight)
            for label, weight in (text.rsplit("=", 1) for text in texts)
        }
    except ValueError:
        raise click.BadParameter(
            "give 'balanced', or LABEL=W once for each class to weigh."
        ) from None


def _make_option(name: str, spec: OptionSpec) -> Any:
    value_type = spec.value_type
    settings: dict[str, Any] = {"type": value_type.python_type, "metavar": value_type.metavar}
    if value_type.choices:
        settings = {"type": click.Choice(value_type.choices)}
    if value_type.python_type is bool:
        settings = {"is_flag": True, "default": None}
    if value_type.is_repeatable:
        settings |= {"multiple": True, "callback": lambda _ctx, _option, texts: texts or None}
    if name == "class_weight":
        settings |= {"multiple": True, "callback": _parse_class_weights}
    return click.option(format_flag(name), help=spec.help + spec.describe_defaults(), **settings)


learner_options = options.combine_decorators(
    click.option(
        "--algo",
        metavar="NAME",
        shell_complete=lambda _ctx, _option, prefix: [
            name for name in ALGORITHMS if name.startswith(prefix)
        ],
        help=f"{', '.join(ALGORITHMS)}. refined searches with lookahead for a small tree, "
        "guided by larger models. [default: refined; cart for under 50 rows, or with an option of "
        "greedy growth]",
    ),
    *(_make_option(name, spec) for name, spec in OPTION_SPECS.items()),
    options.validation_option,
    click.option("--jobs", type=int, metavar="N", help="Threads. [default: every core]"),
)
