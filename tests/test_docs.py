"""The manual's examples run, page by page, in a copy of the sample data, and print what the manual shows."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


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


def lines_of(text):
    return [line.split() for line in text.splitlines() if line.strip()]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_the_examples_run(page, sample, tmp_path):
    shutil.copytree(sample, tmp_path, dirs_exist_ok=True)
    shutil.copytree(sample, tmp_path / "sample_data")  # for the README's first command
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": "summary.md"}
    for command, shown in examples(page):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr}"
        printed = iter(lines_of(done.stdout))
        assert all(line in printed for line in lines_of(shown)), f"{command[-1]}\nprints\n{done.stdout}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], name
