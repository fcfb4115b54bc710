"""SQL sums over several leaves: ensemble votes, and fractional routing of missing values."""

from dataclasses import replace

import numpy as np

from treecli.core.constants import STOP
from treecli.core.model.model import Model
from treecli.errors import ModelError
from treecli.output.code.program import make_ensemble_size_error
from treecli.output.code.sql_dialects import SqlDialect, indent_lines
from treecli.output.code.sql_fields import SqlField
from treecli.output.code.sql_operands import SqlOperand
from treecli.output.code.sql_tree import SqlTree

# SQLite's max() takes at most 127 arguments.
MAX_VOTED_CLASSES = 120
# Total over all trees and classes. Databases take seconds to plan a query of this size.
MAX_ENSEMBLE_LEAVES = 50_000
# Terms per parenthesized group. One long chain would exceed the expression depth limit.
_GROUP_SIZE = 40


def build_ensemble_votes(
    model: Model, dialect: SqlDialect, operands: list[SqlOperand], codes: range
) -> list[SqlField]:
    """Return a field per output index in `codes`: its weighted mean over the trees."""
    if len(codes) > MAX_VOTED_CLASSES:
        raise ModelError(
            f"--format sql supports ensembles of at most {MAX_VOTED_CLASSES} classes, and this one "
            f"has {len(codes):,}. Use --format python."
        )
    terms: dict[int, list[list[str]]] = {code: [] for code in codes}
    leaf_count = 0
    for tree_index, weight in enumerate(model.tree_weights.tolist()):
        member = model.get_member(tree_index)
        for code in codes:
            vote_model = _build_vote_model(member, code, weight)
            leaf_count += vote_model.leaves
            if leaf_count > MAX_ENSEMBLE_LEAVES:
                raise make_ensemble_size_error(model, "SQL")
            votes = [dialect.format_double(vote) for vote in vote_model.tree.output[:, 0].tolist()]
            terms[code].append(SqlTree(vote_model, dialect, operands).build_case(votes.__getitem__))
    total_weight = dialect.format_double(model.tree_weights.cumsum().item(-1))
    sums = {code: _join_nested(cases, "(", " +") for code, cases in terms.items()}
    return [
        SqlField(f"v{code}", [*lines[:-1], f"{lines[-1]} / {total_weight}"])
        for code, lines in sums.items()
    ]


def _build_vote_model(member: Model, code: int, weight: float) -> Model:
    """Return `member` with the single output `weight * output[code]`, and zero subtrees pruned."""
    tree = member.tree
    is_terminal = (tree.child_count == 0) | (tree.unseen_to == STOP)
    votes = np.where(is_terminal, weight * tree.output[:, code], 0)
    is_zero_subtree = tree.sum_subtrees(votes != 0) == 0
    return replace(
        member, trees=(replace(tree, output=votes[:, None]).collapse_nodes(is_zero_subtree),)
    )


def build_blended_votes(tree: SqlTree, codes: range, includes_max_fraction: bool) -> list[SqlField]:
    """Return a field per output index in `codes`: its sum over the row's terminal nodes.

    Each node is weighted by its fraction of the row. `includes_max_fraction` adds the largest
    fraction as the field `heaviest`. All fields are NULL for a row with no missing value.
    """
    if len(codes) > MAX_VOTED_CLASSES:
        raise ModelError(
            f"This tree blends its leaves for missing values, which SQL can do for at most "
            f"{MAX_VOTED_CLASSES} classes, not {len(codes):,}. Fit it with --missing learned."
        )
    sums = {f"v{code}": _build_weighted_sum(tree, code) for code in codes}
    if includes_max_fraction:
        fractions = [[fraction] for _, fraction in tree.generate_leaf_fractions()]
        sums["heaviest"] = _join_nested(fractions, f"{tree.dialect.greatest}(", ",")
    missing_conditions = [[f"{operand.value} IS NULL"] for operand in tree.operands]
    has_missing = indent_lines(_join_nested(missing_conditions, "(", " OR"))
    return [
        SqlField(name, ["CASE WHEN", *has_missing, "THEN", *indent_lines(lines), "END"])
        for name, lines in sums.items()
    ]


def _build_weighted_sum(tree: SqlTree, code: int) -> list[str]:
    outputs = tree.tree.output[:, code].tolist()
    fractions = tree.generate_leaf_fractions(lambda node: outputs[node] != 0)
    terms = [
        [f"{fraction} * {tree.dialect.format_double(outputs[node])}"]
        for node, fraction in fractions
    ]
    return _join_nested(terms or [["0"]], "(", " +")


def _join_nested(terms: list[list[str]], prefix: str, separator: str) -> list[str]:
    """Join `terms` with `separator` in nested groups, each between `prefix` and ")"."""
    while len(terms) > 1:
        starts = range(0, len(terms), _GROUP_SIZE)
        terms = [
            _join_group(terms[start : start + _GROUP_SIZE], prefix, separator) for start in starts
        ]
    return terms[0]


def _join_group(terms: list[list[str]], prefix: str, separator: str) -> list[str]:
    if len(terms) == 1:
        return terms[0]
    lines = [prefix]
    for term in terms[:-1]:
        lines += indent_lines([*term[:-1], term[-1] + separator])
    return [*lines, *indent_lines(terms[-1]), ")"]
