"""The manual's commands and snippets run, and its links and tables are current."""

import re
import subprocess

import pytest
import torch
from harness import ROOT

from bench import publish

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "examples/README.md"]
PAGES += sorted((ROOT / "docs").glob("*.md"))
# Each `sh` and `python` block of these runs in order, in a folder that holds a small model.
RUNNABLE = ["README.md"] + [
    f"docs/{name}.md"
    for name in (
        "getting-started",
        "dynamic-shapes",
        "targets",
        "command-line",
        "python",
        "executorch",
    )
]


class Small(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 4)

    def forward(self, x):
        return self.linear(x).relu()


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", RUNNABLE)
def test_snippets_run(pumice, monkeypatch, page):
    pumice.lower(pumice.export(Small(), (torch.randn(1, 3),)))
    monkeypatch.chdir(pumice.folder)
    # Setting up and installing have tests of their own.
    snippets = [(kind, code) for kind, code in blocks(ROOT / page) if "tools/dev" not in code]
    assert any(kind in ("sh", "python") for kind, _ in snippets)
    names = {"__name__": "manual"}
    for kind, code in snippets:
        if kind == "python":
            exec(compile(code, page, "exec"), names)
        elif kind == "sh":
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)


def test_every_flag_in_a_command_exists(pumice):
    lines = [line for page in PAGES for _, code in blocks(page) for line in code.splitlines()]
    commands = [
        match for line in lines if (match := re.match(r"(?:\$ )?pumice (\w+)([^|#]*)", line))
    ]
    helps = {name: pumice(name, "--help").stdout for name in {match[1] for match in commands}}
    for match in commands:
        for flag in re.findall(r"--[\w-]+", match[2]):
            assert re.search(rf"{flag}(?![\w-])", helps[match[1]]), match[0]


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
