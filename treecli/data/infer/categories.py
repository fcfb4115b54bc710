"""List a column's categories, in order of first appearance or in ordinal level order."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from treecli.core.schema import Column
from treecli.data.infer.profile import ColumnProfile
from treecli.data.text import (
    NA_TEXTS,
    SPREADSHEET_ERRORS,
    STANDARD_NA_TOKENS,
    CategoryKeys,
    normalize_width,
)
from treecli.errors import DataError, OptionError
from treecli.messages import format_list, quote_text

# Uppercase pairs that are ordinary words. They do not suggest that NA is an abbreviation.
_UPPERCASE_WORD_PAIRS = ({"YES", "NO"}, {"TRUE", "FALSE"}, {"MALE", "FEMALE"})
_MISSING_SYMBOLS = ("-", "--", "–", "—", "－", ".", "\\N")


def assign_categories(
    column: Column, profile: ColumnProfile, levels: Sequence[str], keep_na: bool
) -> Column:
    """Return `column` with its categories and missing-value tokens.

    Non-empty `levels` make the column ordinal, and must include every non-missing text.
    """
    assert profile.texts is not None
    texts = [text for text in profile.texts.to_pylist() if text not in column.missing]
    na_tokens = [
        token for token in _find_missing_tokens(profile, texts, keep_na) if token not in levels
    ]
    missing = tuple(dict.fromkeys((*column.missing, *na_tokens)))
    texts = [text for text in texts if text not in missing and text not in SPREADSHEET_ERRORS]
    column = replace(column, has_gaps=len(texts) < len(profile.texts))
    if not levels:
        return replace(column, categories=_merge_equivalent_texts(texts), missing=missing)
    quoted_name, category_keys = quote_text(column.name), CategoryKeys(levels)
    if missing_levels := [level for level in levels if level in missing]:
        raise OptionError(
            f"{quote_text(missing_levels[0])} cannot be both a level of {quoted_name} and missing."
        )
    if unlisted_texts := [text for text in texts if category_keys.find_code(text) is None]:
        raise DataError(
            f"Column {quoted_name} has {format_list(unlisted_texts, 3)}, which --ordinal does not "
            f"list among {format_list(levels)}. Add each level to --ordinal at its position or, "
            "if it means missing, use --na."
        )
    source_type = column.held_as if tuple(levels) == profile.declared_type.levels else "text"
    return replace(
        column, categories=tuple(levels), missing=missing, ordered=True, held_as=source_type
    )


def _find_missing_tokens(profile: ColumnProfile, texts: list[str], keep_na: bool) -> Sequence[str]:
    # If every other cell is a number or a date, an NA token cannot be a real category.
    if has_only_numbers_or_dates(profile):
        return (
            *STANDARD_NA_TOKENS,
            "N/A",
            *sorted(text for text in texts if text.lower() in NA_TEXTS),
        )
    if keep_na:
        return ()
    non_na_texts = {text for text in texts if text.lower() not in NA_TEXTS}
    code_count = sum(bool(re.fullmatch("[A-Z]{2,}", text)) for text in non_na_texts)
    has_word_pair = any(
        non_na_texts <= pair or pair <= non_na_texts for pair in _UPPERCASE_WORD_PAIRS
    )
    # Among uppercase codes, NA may be Namibia or North America.
    return (
        STANDARD_NA_TOKENS[1:]
        if 2 * code_count > len(non_na_texts) and not has_word_pair
        else STANDARD_NA_TOKENS
    )


def has_only_numbers_or_dates(profile: ColumnProfile) -> bool:
    """Return whether the column has non-missing cells and all are numbers or dates."""
    return bool(profile.non_missing_counts) and all(
        candidates.number_formats or candidates.date_formats
        for candidates in profile.non_missing_counts
    )


def _merge_equivalent_texts(texts: list[str]) -> tuple[str, ...]:
    """Merge variants such as true, TRUE and True, or Ａ and A, into the first to appear."""
    first_text_by_key: dict[str, str] = {}
    for text in texts:
        key = normalize_width(text)
        first_text_by_key.setdefault(key.lower() if key.lower() in ("true", "false") else key, text)
    if len(first_text_by_key) == len(texts):
        return tuple(texts)
    # If both A and a exist, the lookup of Ａ is ambiguous, so it remains a separate category.
    category_keys = CategoryKeys(list(first_text_by_key.values()))
    return tuple(
        text
        for text in texts
        if text in category_keys.codes_by_text or category_keys.find_code(text) is None
    )


def describe_similar_categories(column: Column) -> list[str]:
    """Return notes on categories that resemble missing-value tokens or each other."""
    notes, quoted_name, categories = [], quote_text(column.name), column.categories
    # If "+" is a category, a dash is a minus sign and not a missing value.
    missing_symbols = () if "+" in categories else _MISSING_SYMBOLS
    na_tokens = [text for text in categories if text in missing_symbols or text.lower() in NA_TEXTS]
    if na_tokens:
        notes.append(
            f"{quote_text(na_tokens[0])} in {quoted_name} is read as a category. "
            f"If it means missing, use --na {shlex.quote(na_tokens[0])}."
        )
    categories_by_key: dict[str, list[str]] = {}
    for category in categories:
        categories_by_key.setdefault(_make_similarity_key(category), []).append(category)
    if similar_categories := next(
        (group for group in categories_by_key.values() if len(group) > 1), None
    ):
        notes.append(
            f"{quoted_name} has categories that look alike, but are kept apart: "
            f"{format_list(similar_categories)}."
        )
    return notes


def _make_similarity_key(category: str) -> str:
    """Return a key that ignores case, whitespace, quotes, and a trailing period or ".0"."""
    return " ".join(category.casefold().strip('"').removesuffix(".0").rstrip(".。").split())
