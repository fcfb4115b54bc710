# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Find the offsets at which CSV text can be split into blocks of complete rows."""

import cython

index = cython.typedef(cython.Py_ssize_t)


def find_last_row_end(
    content: cython.const[cython.uchar][::1], separator: cython.int, quote: cython.int
) -> int:
    """Return the offset after the last line terminator outside quotes, or 0 if there is none.

    `content` must begin at the start of a row. `separator` and `quote` are byte values. A quote
    opens a quoted cell only at the start of the cell, after optional spaces.
    """
    byte_count: index = len(content)
    offset: index = 0
    row_end: index = 0
    previous_offset: index
    with cython.nogil:
        while offset < byte_count:
            if content[offset] == quote:
                previous_offset = offset - 1
                while (
                    previous_offset >= 0
                    and content[previous_offset] == ord(" ")
                    and separator != ord(" ")
                ):
                    previous_offset -= 1
                previous_byte: cython.int = (
                    content[previous_offset] if previous_offset >= 0 else separator
                )
                if (
                    previous_byte == separator
                    or previous_byte == ord("\n")
                    or previous_byte == ord("\r")
                ):
                    offset += 1
                    while offset + 1 < byte_count and (
                        content[offset] != quote or content[offset + 1] == quote
                    ):
                        offset += 1 + (content[offset] == quote)
            elif content[offset] == ord("\n") or (
                content[offset] == ord("\r") and offset + 1 < byte_count
            ):
                row_end = offset + 1
            offset += 1
    return row_end
