"""Format benchmark results as Markdown, and write them to docs/performance.md."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

PERFORMANCE_PAGE = Path(__file__).parent.parent / "docs" / "performance.md"


def print_markdown_table(headers, rows):
    """Print each row as soon as `rows` yields it, and return the whole table."""
    lines = []

    def add_row(cells):
        lines.append(f"| {' | '.join(cells)} |")
        print(lines[-1], flush=True)

    add_row(headers)
    add_row(
        [
            "---"
            if header in ("Work", "Tool", "Command", "Data", "Table", "Algorithm", "Peer")
            else "--:"
            for header in headers
        ]
    )
    for row in rows:
        add_row(row)
    return "\n".join(lines)


def describe_hardware():
    processor_match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores "
        f"({processor_match[1] if processor_match else platform.machine()}) "
        f"with {memory_gib:.0f} GiB, Linux, Python {platform.python_version()} and pandas "
        f"{version('pandas')}."
    )


def update_performance_page(section, content):
    """Replace the text between `<!-- section -->` and `<!-- end -->`, and the hardware line."""
    page = PERFORMANCE_PAGE.read_text("utf-8")
    for name, text in ((section, content), ("hardware", describe_hardware())):
        before, _, after = page.partition(f"<!-- {name} -->")
        page = f"{before}<!-- {name} -->\n{text}\n{after[after.index('<!-- end -->') :]}"
    PERFORMANCE_PAGE.write_text(page, "utf-8")
