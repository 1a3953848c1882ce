"""The manual's commands and snippets run, and its links and tables are current."""

import re
import shlex
import subprocess

import pytest
import torch
from harness import ROOT
from snippets import Small, blocks_in, run_snippets

from bench import publish

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "examples/README.md"]
PAGES += sorted((ROOT / "docs").glob("*.md"))
# Each block of code in these runs in order, in a folder that holds a small model.
RUNNABLE = ["README.md"] + [
    f"docs/{name}.md"
    for name in (
        "getting-started",
        "dynamic-shapes",
        "targets",
        "command-line",
        "python",
        "own-operators",
        "executorch",
        "explain",
        "release",
        "embedding",
        "applications",
        "format",
    )
]


def blocks(page):
    return blocks_in(page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def check_transcript(transcript):
    """The first line is a command. It prints the other lines in order, with any text for a `…`."""
    command, *lines = transcript.splitlines()
    done = subprocess.run(shlex.split(command.removeprefix("$ ")), capture_output=True, text=True)
    printed = iter(done.stdout.splitlines())
    for line in lines:
        pattern = ".*".join(map(re.escape, line.split("…")))
        is_gap = line == "…"
        assert is_gap or any(re.fullmatch(pattern, text) for text in printed), (line, done)


@pytest.mark.parametrize("page", RUNNABLE)
def test_snippets_run(pumice, monkeypatch, page):
    monkeypatch.chdir(pumice.folder)
    # Setting up and installing have tests of their own.
    snippets = [(kind, code) for kind, code in blocks(ROOT / page) if "tools/dev" not in code]
    run_snippets(pumice, snippets, check_transcript)


def test_every_flag_in_a_command_exists(pumice):
    lines = [line for page in PAGES for _, code in blocks(page) for line in code.splitlines()]
    commands = [
        match for line in lines if (match := re.match(r"(?:\$ )?pumice (\w+)([^|#]*)", line))
    ]
    helps = {name: pumice(name, "--help").stdout for name in {match[1] for match in commands}}
    for match in commands:
        for flag in re.findall(r"--[\w-]+", match[2]):
            assert re.search(rf"{flag}(?![\w-])", helps[match[1]]), match[0]


def test_every_command_and_flag_is_in_the_manual(pumice):
    manual = (ROOT / "docs/command-line.md").read_text()
    listing = pumice("--help").stdout.partition("COMMANDS:")[2].partition("EXAMPLES:")[0]
    names = re.findall(r"^  (\w+)", listing, re.MULTILINE)
    assert "lower" in names
    for name in names:
        assert f"pumice {name} " in manual
        flags = set(re.findall(r"--[\w-]+", pumice(name, "--help").stdout)) - {"--output"}
        assert [flag for flag in flags if flag not in manual] == [], name


def test_every_field_of_the_report_is_in_the_manual(pumice):
    model = torch.nn.Sequential(Small(), torch.nn.Linear(4, 4))
    archive = pumice.export(model, (torch.randn(2, 3),), ({0: torch.export.Dim("n")},))
    report = pumice.lower(archive).report
    lists = [value for value in report.values() if isinstance(value, list) and value]
    fields = set(report).union(*(value[0] for value in lists if isinstance(value[0], dict)))
    manual = (ROOT / "docs/explain.md").read_text()
    assert [field for field in fields if f"`{field}`" not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        destination = page.parent / path if path else page
        assert destination.exists(), path
        assert not anchor or anchor in anchors(destination), f"{path}#{anchor}"


def test_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_benchmark_tables_show_the_recorded_results():
    assert (ROOT / "docs/benchmarks.md").read_text() == publish.filled_page()
