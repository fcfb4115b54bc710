"""PMML elements as text, with users' text escaped."""

import re
from collections.abc import Iterable, Iterator
from xml.sax.saxutils import escape, quoteattr

from treecli.errors import ModelError
from treecli.messages import quote_text

_XML_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def format_element(tag: str, /, *children: str, **attributes: object) -> str:
    opening = format_opening_tag(tag, **attributes)
    return f"{opening}{''.join(children)}</{tag}>" if children else f"{opening[:-1]}/>"


def format_opening_tag(tag: str, /, **attributes: object) -> str:
    pairs = (f" {name}={quoteattr(check_text(str(value)))}" for name, value in attributes.items())
    return f"<{tag}{''.join(pairs)}>"


def wrap_lines(tag: str, lines: Iterable[str], /, **attributes: object) -> Iterator[str]:
    yield format_opening_tag(tag, **attributes)
    yield from (f" {line}" for line in lines)
    yield f"</{tag}>"


def check_text(text: str) -> str:
    if not text.isprintable() and _XML_FORBIDDEN.search(text):
        raise ModelError(f"PMML cannot hold the control character in {quote_text(text)}.")
    return text


def apply_function(function: str, *arguments: str) -> str:
    return format_element("Apply", *arguments, function=function)


def format_constant(value: str | float) -> str:
    data_type = "string" if isinstance(value, str) else "double"
    return format_element(
        "Constant", escape(check_text(str(value)), {"\r": "&#13;"}), dataType=data_type
    )


def format_reference(name: str) -> str:
    return format_element("FieldRef", field=name)
