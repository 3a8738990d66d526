"""The manual's examples run, page by page, in a copy of the sample data, and print what the manual shows."""

import importlib.util
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

from seqeval_cli.doubts import DOUBTS

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def examples(page):
    """A command for each sh and python block, with the text block that follows it at once: a part of its output."""
    blocks = r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    for language, code, shown in re.findall(blocks, page.read_text("utf-8"), re.S | re.M):
        if language == "python":
            yield [sys.executable, "-c", code], shown
        elif language == "sh":
            yield ["bash", "-euo", "pipefail", "-c", code], shown
        elif shown:  # the README's first command, less its installing
            yield ["bash", "-c", code.rpartition(".venv/bin/")[2]], shown


def status_of(code):
    """The exit status that a block announces at its end, as in "# exits 1", or else 0."""
    announced = re.search(r"# exits (\d)\n\Z", code)
    return int(announced[1]) if announced else 0


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def lines_of(text):
    return [line.split() for line in text.splitlines() if line.strip()]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=name_of)
def test_the_examples_run(page, sample, tmp_path, unavailable):
    if "\nimport torch\n" in page.read_text("utf-8") and not importlib.util.find_spec("torch"):
        unavailable("needs the group torch")
    shutil.copytree(sample, tmp_path, dirs_exist_ok=True)
    shutil.copytree(sample, tmp_path / "sample_data")  # for the README's first command
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = os.environ | {"PATH": path}
    for command, shown in examples(page):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")
        output = done.stderr + done.stdout
        assert done.returncode == status_of(command[-1]), f"{command[-1]}\n{output}"
        printed = iter(lines_of(output))
        assert all(line in printed for line in lines_of(shown)), f"{command[-1]}\nprints\n{output}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor


def test_the_pages_of_options_are_those_of_the_code():
    expected = runpy.run_path(DOCS / "options.py")["pages"]()
    found = {page: page.read_text("utf-8") for page in (DOCS / "reference/options").glob("*.md")}
    assert found == expected, "Run: python docs/options.py"


def test_every_doubt_has_a_cure_and_a_section():
    page = (DOCS / "reference/doubts.md").read_text("utf-8")
    assert re.findall(r"^\| \[`(\w+)`", page, re.M) == re.findall(r"^## (\w+)$", page, re.M) == sorted(DOUBTS)


def test_the_site_leads_to_every_page():
    def leaves(entry):
        if isinstance(entry, str):
            return [entry]
        return [leaf for inner in (entry.values() if isinstance(entry, dict) else entry) for leaf in leaves(inner)]

    navigation = tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))["project"]["nav"]
    assert sorted(DOCS / name for name in leaves(navigation)) == sorted(DOCS.rglob("*.md"))


def test_the_readme_quotes_the_sample_release_whole(sample):
    assert f"```toml\n{(sample / 'release.toml').read_text('utf-8')}```" in (ROOT / "README.md").read_text("utf-8")
