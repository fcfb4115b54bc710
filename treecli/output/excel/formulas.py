"""The formulas that read a pasted row's cells and find the node that it reaches.

In Excel a blank equals 0, text is greater than any number, and = ignores case. So each input first
goes through a *cell column*, which holds "" for a missing value, and tests use ISNUMBER and EXACT.
"""

from functools import lru_cache

from xlsxwriter.utility import xl_col_to_name

from treecli.core.model.model import Model
from treecli.core.schema import CLOCK_UNIT, MILLISECONDS_PER_DAY, Column
from treecli.data.numbers import find_missing_numbers
from treecli.data.text import NA_TEXTS, CategoryKeys, list_missing_texts, parse_plain_number
from treecli.output.code.predicates import AllOf, AnyOf, Comparison, IsMissing, Predicate
from treecli.output.code.program import TreeProgram
from treecli.output.text.formatting import format_number

# Stands for the row number in a formula. Users' text with control characters is never inlined.
ROW_MARKER = "\0"
# Excel allows 8,192 characters and 64 levels. A larger expression moves to a column of its own.
_MAX_PART_LENGTH, _MAX_PART_DEPTH = 2_500, 40
_MAX_INLINE_TEXTS, _MAX_INLINE_TEXT_LENGTH = 4, 40
# 1970-01-01 as an Excel date.
_EPOCH_SERIAL = 25_569


class RowFormulas:
    """The helper columns of one row, which start at `first_helper_index`. Inputs start at 0."""

    def __init__(self, model: Model, first_helper_index: int) -> None:
        self.model, self.first_helper_index = model, first_helper_index
        # (header, formula) of each helper column.
        self.helpers: list[tuple[str, str]] = []
        # Texts that the formulas find in column A of the sheet Lists, under its header.
        self.listed_texts: list[str] = []
        self._ranges: dict[tuple[str, ...], str] = {}
        self._cells = {
            column.name: self.add_helper(
                f"read: {column.name}", self._format_cell(column, format_reference(index))
            )
            for index, column in enumerate(model.schema.input_columns)
        }
        for pair in (column for column in model.features if column.operands):
            self._cells[pair.name] = self.add_helper(f"read: {pair.name}", self._format_pair(pair))
        self.cell_references = list(self._cells.values())

    def add_helper(self, header: str, formula: str) -> str:
        self.helpers.append((header, formula))
        return format_reference(self.first_helper_index + len(self.helpers) - 1)

    def _format_match(self, text: str, candidates: tuple[str, ...]) -> str:
        """Return a test that `text` is exactly one of `candidates`."""
        if len(candidates) <= _MAX_INLINE_TEXTS and all(
            each.isprintable() and "_x" not in each and len(each) <= _MAX_INLINE_TEXT_LENGTH
            for each in candidates
        ):
            literals = (each.replace('"', '""') for each in candidates)
            tests = [f'EXACT({text},"{literal}")' for literal in literals]
            return tests[0] if len(tests) == 1 else f"OR({','.join(tests)})"
        if candidates not in self._ranges:
            first_row = len(self.listed_texts) + 2
            self.listed_texts += candidates
            self._ranges[candidates] = f"Lists!$A${first_row}:$A${len(self.listed_texts) + 1}"
        return f"SUMPRODUCT(--EXACT({text},{self._ranges[candidates]}))>0"

    def _format_cell(self, column: Column, cell: str) -> str:
        if column.kind == "category":
            text = f'{cell}&""'
            # TRIM also shortens inner runs of spaces.
            text = text if any("  " in name for name in column.categories) else f"TRIM({text})"
            value = f"LOWER({text})" if _ignores_case(column) else text
            markers = tuple(filter(None, list_missing_texts(column)))
            return f'IF({self._format_match(text, markers)},"",{value})' if markers else value
        value = f"VALUE({cell})"
        value = f'IFERROR({value},"")' if column.odd_is_missing else value
        markers = tuple(dict.fromkeys(filter(None, (*NA_TEXTS, *map(str.lower, column.missing)))))
        is_missing = f'OR(TRIM({cell}&"")="",{self._format_match(f"LOWER(TRIM({cell}))", markers)})'
        value = f'IF(ISNUMBER({cell}),{cell},IF({is_missing},"",{value}))'
        conversion = _get_unit_conversion(column)
        sentinels = find_missing_numbers(column.missing)
        if not conversion and not sentinels:
            return value
        number = self.add_helper(f"number: {column.name}", value)
        tests = [f'{number}=""', *(f"{number}={format_number(each)}" for each in sentinels)]
        return f'IF(OR({",".join(tests)}),"",{(conversion or "{}").format(number)})'

    def _format_pair(self, pair: Column) -> str:
        first, second = (self._cells[column.name] for column in pair.operands)
        tests = [f'{first}=""', f'{second}=""', *[f"{second}=0"] * (pair.operator == "/")]
        value = f"{first}{pair.operator}{second}"
        value = f"({value})/{MILLISECONDS_PER_DAY}" if pair.is_day_count else value
        return f'IF(OR({",".join(tests)}),"",{value})'

    def format_tree(self, node_results: dict[int, int]) -> str:
        """Return nested IFs that give `node_results[node]` for the node at which a row stops."""
        # For each open block: its own guard, and the (guard, value, depth) of its statements.
        blocks: list[tuple[str, list[tuple[str, str, int]]]] = [("", [])]
        for action, _, guard, node in TreeProgram(self.model).generate_statements():
            condition = self._limit_size(self._format_predicate(guard), 0)[0] if guard else ""
            if action == "begin":
                blocks.append((condition, []))
            elif guard:
                blocks[-1][1].append((condition, str(node_results[node]), 0))
            else:
                (condition, statements), formula, depth = blocks.pop(), str(node_results[node]), 0
                for test, value, value_depth in reversed(statements):
                    formula, depth = self._limit_size(
                        f"IF({test},{value},{formula})", max(depth, value_depth) + 1
                    )
                if blocks:
                    blocks[-1][1].append((condition, formula, depth))
        return formula

    def _limit_size(self, formula: str, depth: int) -> tuple[str, int]:
        # A row number adds up to six characters to each reference.
        if (
            len(formula) + 6 * formula.count(ROW_MARKER) <= _MAX_PART_LENGTH
            and depth <= _MAX_PART_DEPTH
        ):
            return formula, depth
        return self.add_helper(f"part {len(self.helpers) + 1}", formula), 0

    def _format_predicate(self, predicate: Predicate) -> str:
        if isinstance(predicate, AllOf | AnyOf):
            function, constant = (
                ("AND", "TRUE") if isinstance(predicate, AllOf) else ("OR", "FALSE")
            )
            terms = ",".join(map(self._format_predicate, predicate.terms))
            return f"{function}({terms})" if terms else constant
        column = self.model.features[predicate.feature]
        cell = self._cells[column.name]
        if isinstance(predicate, IsMissing):
            return f'{cell}{"<>" if predicate.is_negated else "="}""'
        if isinstance(predicate, Comparison):
            test = f"{cell}{predicate.operator}{format_number(predicate.threshold).upper()}"
            return f"AND(ISNUMBER({cell}),{test})" if predicate.may_be_missing else test
        test = self._format_match(cell, _list_spellings(column, predicate.categories))
        return f'AND({cell}<>"",NOT({test}))' if predicate.is_negated else test


def format_reference(column_index: int) -> str:
    return f"{xl_col_to_name(column_index)}{ROW_MARKER}"


def _get_unit_conversion(column: Column) -> str:
    """Return the template that converts Excel's number to the model's, or "" if they are equal."""
    if column.kind == "date":
        return f"ROUND(({{}}-{_EPOCH_SERIAL})*{MILLISECONDS_PER_DAY},0)"
    return {"%": "ROUND({}*100,10)", CLOCK_UNIT: "ROUND({}*86400,3)"}.get(column.unit, "")


@lru_cache
def _ignores_case(column: Column) -> bool:
    """Return whether lower case tells the categories apart, and is the same in Excel and Python."""
    names = column.categories
    return "".join(names).isascii() and len(set(map(str.lower, names))) == len(names)


def _list_spellings(column: Column, categories: tuple[str, ...]) -> tuple[str, ...]:
    """Return the texts that a cell column holds for `categories`. Excel shows 2.0 or 02 as 2."""
    spellings = [category.lower() if _ignores_case(column) else category for category in categories]
    keys = _get_category_keys(column)
    for category in categories:
        number = parse_plain_number(category)
        if number is not None and keys.find_code(
            text := format_number(float(number))
        ) == keys.find_code(category):
            spellings.append(text)
    return tuple(dict.fromkeys(spellings))


@lru_cache
def _get_category_keys(column: Column) -> CategoryKeys:
    return CategoryKeys(column.categories)
