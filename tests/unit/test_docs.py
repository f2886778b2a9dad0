"""The manual's links lead somewhere, and its commands are ones that the command line takes."""

import re
import shlex

import pytest
from small_cases import ROOT

from leaklab.commands import make_parser
from leaklab.commands.options import join_pip_options

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
NAMES = [str(page.relative_to(ROOT)) for page in PAGES]


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors_of(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=NAMES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


def test_the_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text()
    pages = (str(page.relative_to(ROOT / "docs")) for page in ROOT.glob("docs/*/*.md"))
    assert [page for page in pages if f"({page})" not in index] == []


def test_every_command_in_an_example_parses():
    text = "".join(page.read_text() for page in PAGES)
    blocks = "".join(re.findall(r"(?s)```(?:sh|console)\n(.*?)```", text))
    commands = re.findall(r"(?m)^(?:\$ )?leaklab ([^|\n]*)", blocks)
    assert len(commands) > 50
    for command in commands:
        argv = shlex.split(command, comments=True)
        make_parser().parse_args(
            join_pip_options(argv[: argv.index("--")] if "--" in argv else argv)
        )
