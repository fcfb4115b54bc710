"""Documented examples print the output shown, every option is documented, and links resolve."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from tables import REPOSITORY_ROOT, get_dataset_path

from treecli.cli.main import treecli

DOC_PAGES = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").glob("*.md"))]


def extract_code_blocks(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (REPOSITORY_ROOT / page).read_text("utf-8"), re.DOTALL
    )


@pytest.mark.skipif(sys.platform == "win32", reason="the examples are for a POSIX shell")
@pytest.mark.parametrize(
    "page",
    [page for page in DOC_PAGES if extract_code_blocks(page, "console")],
    ids=lambda page: page.name,
)
def test_console_examples_print_the_documented_output(page, tmp_path):
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    examples = re.findall(
        r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(extract_code_blocks(page, "console")), re.MULTILINE
    )
    assert len(examples) == "".join(extract_code_blocks(page, "console")).count("\n$ ") + 1
    for command, expected_stdout in examples:
        result = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=tmp_path,
            env=os.environ | {"PATH": search_path},
            capture_output=True,
            encoding="utf-8",
        )
        assert (result.returncode, result.stdout) == (0, expected_stdout), command


def test_first_readme_command_fits_a_refined_tree(cli, monkeypatch):
    monkeypatch.chdir(REPOSITORY_ROOT)
    command = extract_code_blocks("README.md", "sh")[0].partition("#")[0]
    result = cli(*command.removeprefix("uv run treecli").split())
    assert "Refined classification tree for class" in result.stdout and result.stderr == ""


def test_python_examples_print_sql_and_a_tree(cli, capsys):
    cli.write_table(get_dataset_path("penguins").read_bytes(), "penguins.csv")
    examples = extract_code_blocks("docs/python.md", "python")
    for example, expected in zip(examples, ['FROM "penguins"', "[leaf 1]"], strict=True):
        exec(example, {})
        assert expected in capsys.readouterr().out


@pytest.mark.parametrize("page", DOC_PAGES, ids=lambda page: page.name)
def test_every_example_is_of_a_kind_that_is_run(page):
    languages = re.findall(r"```(\w*)\n.*?```", page.read_text("utf-8"), re.DOTALL)
    # The shell examples that are not run install treecli, or need several machines.
    expected = {"README.md": ["sh"], "cluster.md": ["sh"] * 2, "python.md": ["python"] * 2}
    assert [name for name in languages if name != "console"] == expected.get(page.name, [])


@pytest.mark.parametrize("command_name", treecli.commands)
def test_every_option_is_documented(command_name):
    commands_text, input_text = (
        (REPOSITORY_ROOT / "docs" / page).read_text("utf-8") for page in ("commands.md", "input.md")
    )
    assert f"`{command_name} " in commands_text
    sections = re.split(r"^## ", commands_text, flags=re.MULTILINE)
    command_sections = [
        text
        for text in sections
        if command_name in text.partition("\n")[0] or text.startswith("What they")
    ]
    command_sections += [page.read_text("utf-8") for page in DOC_PAGES if page.stem == command_name]
    for option in treecli.commands[command_name].params:
        for flag in (flag for flag in option.opts + option.secondary_opts if flag.startswith("-")):
            assert option.help and re.search(
                f"`{flag}[` ]", "".join(command_sections) + input_text
            ), flag


@pytest.mark.parametrize("page", DOC_PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text("utf-8"))
    ):
        text = (page.parent / (target or page.name)).read_text("utf-8")
        assert not anchor or re.search(f"(?mi)^#+ {anchor.replace('-', '.')}$", text), anchor
