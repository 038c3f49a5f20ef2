"""The manual's links lead somewhere, and it agrees with `--help`."""

import os
import re
import subprocess
from urllib.parse import urlsplit

import pytest
from manual import PAGES, ROOT, anchors, inline
from manual_terminal import terminal_in

# Where a command's options are explained, beside the shared ones in scanning.md.
HOMES = {
    "anomalies.md": ["anomalies"],
    "cluster.md": ["coordinator", "worker", "jobs", "dashboard"],
    "dashboard.md": ["dashboard"],
    "diff.md": ["diff"],
    "explain.md": ["snapshots"],
    "health.md": ["health"],
    "maintenance.md": ["maintain"],
    "monitoring.md": ["history", "diff", "project"],
    "relocate.md": ["relocate"],
    "writing.md": ["exec", "load", "publish"],
}
OF_OTHER_TOOLS = {"--dist", "--features", "--locked", "--path", "--git", "--set", "--values"}


@pytest.fixture(scope="module")
def helps():
    def walk(*words):
        text = subprocess.check_output(
            [os.environ["ICEGAUGE_BIN"], *words, "--help"], env={"COLUMNS": "500"}, text=True
        )
        yield words, text
        for listed in re.findall(r"^Commands:\n(.*?)\n\n", text, re.M | re.S):
            for name in re.findall(r"^  (?!help)(\w+)", listed, re.M):
                yield from walk(*words, name)

    found = dict(walk())
    assert ("jobs", "watch") in found
    return found


def options(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def quoted(*pages):
    return " ".join(token.content for page in pages for token in inline(page) if token.type == "code_inline")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "SECURITY.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in inline(page) if token.attrs]
    for link in filter(lambda link: not link.scheme, map(urlsplit, targets)):
        target = (page.parent / link.path).resolve() if link.path else page
        assert target.exists(), link.geturl()
        assert not link.fragment or link.fragment in anchors(target), link.geturl()


def test_the_readme_lists_every_page():
    linked = {token.attrs["href"] for token in inline(PAGES[0]) if token.type == "link_open"}
    assert {str(page.relative_to(ROOT)) for page in PAGES[1:]} <= linked


def test_every_command_and_option_is_documented(helps):
    for words, text in helps.items():
        homes = [page for page, names in HOMES.items() if set(words) & set(names)]
        documented = quoted(*(ROOT / "docs" / page for page in ["scanning.md", *homes]))
        assert " ".join(words) in documented
        assert options(text) - options(documented) <= {"--help", "--version"}, words


def test_every_documented_option_exists(helps):
    """The page on performance has the benchmark's options."""
    documented = options(quoted(*(page for page in PAGES if page.name != "performance.md")))
    assert documented - options("".join(helps.values())) <= OF_OTHER_TOOLS


def test_the_examples_in_help_parse(helps, tmp_path):
    with terminal_in(tmp_path) as terminal:
        # These stop every command just after its arguments are parsed, before it opens a table, a state or a port.
        (tmp_path / ".pyiceberg.yaml").write_text("[not, settings]")
        terminal.env |= {"ICEGAUGE_LOG": "no-level", "ICEGAUGE_CA": "no-file"}
        terminal.ports.clear()
        for words, text in helps.items():
            examples = re.findall(r"^  (icegauge .*?)(?:  | > |$)", re.sub(r"\\\n +", "", text), re.M)
            assert examples or len(words) > 1, words
            for example in examples:
                # What the parser refuses starts with `error:`.
                said = terminal.run(example).stdout
                assert said.startswith("_icegauge()" if words == ("completions",) else "icegauge: "), (example, said)
