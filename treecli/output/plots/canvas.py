"""matplotlib setup for literal rendering of user text, and for reproducible output bytes."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import matplotlib.style
from matplotlib import font_manager
from matplotlib.figure import Figure

from treecli.errors import ModelError
from treecli.messages import quote_text

_DEFAULT_FONT = "DejaVu Sans"
_MAX_PIXELS = 60_000_000


@contextmanager
def configure_matplotlib(text: str, file_format: str) -> Iterator[None]:
    """Apply the plot style, with fonts that cover `text`, which is all the text to be drawn."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    settings = {
        "font.family": [_DEFAULT_FONT, *_find_fallback_fonts(text, file_format), "sans-serif"],
        "text.parse_math": False,
        "text.hinting": "no_hinting",
        "svg.fonttype": "none",
        "svg.hashsalt": "treecli",
    }
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        # In an SVG, the viewer's fonts supply any missing glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def render_figure(figure: Figure, file_format: str) -> bytes:
    width, height = figure.get_size_inches()
    dpi = min(200, (_MAX_PIXELS / (width * height)) ** 0.5, 30_000 / max(width, height))
    metadata = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(file_format)
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, dpi=dpi, metadata=metadata)
    return buffer.getvalue()


def _find_fallback_fonts(text: str, file_format: str) -> list[str]:
    """Return the font families for the characters of `text` that the default font lacks."""
    default_font = font_manager.get_font(font_manager.findfont(_DEFAULT_FONT))
    missing_characters = {
        character
        for character in text
        if character.isprintable() and not default_font.get_char_index(ord(character))
    }
    families = []
    # Scan the system, because matplotlib's font cache omits newly installed fonts.
    paths = font_manager.findSystemFonts() if missing_characters else []
    for path in sorted(paths, key=lambda path: ("Bold" in path, "Sans" not in path, path)):
        with suppress(RuntimeError, OSError, NotImplementedError):
            font = font_manager.get_font(path)
            covered_characters = {
                character for character in missing_characters if font.get_char_index(ord(character))
            }
            if covered_characters:
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing_characters -= covered_characters
        if not missing_characters:
            break
    if missing_characters and file_format != "svg":
        raise ModelError(
            f"No installed font has {quote_text(''.join(sorted(missing_characters)[:5]))}. "
            "Install Noto Sans CJK (fonts-noto-cjk) or the Noto font for that script, "
            "or draw an SVG."
        )
    return families
