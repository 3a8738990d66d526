import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

QUIET = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
]
# Uses the page as a reader would, and leaves what it saw where --dump-dom prints it.
VISITOR = """<script>
const form = document.querySelector(".examples form");
const shown = () => [...document.querySelectorAll(".examples li")].filter((item) => item.offsetHeight);
function choose(values) {
  for (const name of ["kind", "type", "words"]) form.elements[name].value = values[name] || "";
  form.dispatchEvent(new Event("input"));
  return shown().map((item) => [...item.querySelectorAll("mark")].map((mark) => mark.textContent).join("|"));
}
const seen = { first: shown().length, text: document.body.innerText, attacked: Boolean(window.attacked) };
document.querySelector(".examples button").click();
seen.more = shown().length;
seen.byKind = choose({ kind: "boundary" });
seen.byType = choose({ type: "<i>" });
seen.byWords = choose({ words: "LAKE" });
seen.requests = performance.getEntriesByType("resource").length;
document.body.textContent = JSON.stringify(seen);
</script>"""
SCRIPT = "<script>window.attacked=1</script>"


@pytest.fixture
def page(cli):
    sentences = [f"{SCRIPT} B-<i> O\n", "Lake B-LOC O\nBaikal I-LOC B-LOC\n", *["word O B-PER\n"] * 2000]
    Path("a.conll").write_text("\n".join(sentences))
    assert cli("chunk-eval a.conll --min f1=0.5 --report page.html").status == 1
    return Path("page.html").read_text("utf-8")


def test_the_page_stands_alone_and_says_that_its_examples_are_capped(page):
    assert not re.search(r"https?:|\bsrc=|url\(|@import", page)
    assert SCRIPT not in page and html.escape(SCRIPT) in page
    assert f"{page.count('<li data-kind')} of the 2,002 mistakes are here" in page


def test_a_browser_shows_and_filters_the_mistakes(page, tmp_path, unavailable):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        unavailable("there is no Chromium on the PATH")
    Path("visited.html").write_text(page.replace("</body>", VISITOR + "</body>"), "utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *QUIET, *as_root, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    dom = subprocess.check_output([*command, (tmp_path / "visited.html").as_uri()], encoding="utf-8", timeout=120)
    seen = json.loads(html.unescape(re.search(r"<body>(\{.*\})", dom)[1]))
    assert SCRIPT in seen["text"] and "FAILED" in seen["text"] and not seen["attacked"] and not seen["requests"]
    assert 0 < seen["first"] < seen["more"]
    assert seen["byKind"] == seen["byWords"] and len(seen["byKind"]) == len(seen["byType"]) == 1
    assert re.fullmatch(r"Lake Baikal.*LOC\|Baikal.*LOC", seen["byKind"][0]) and SCRIPT in seen["byType"][0]


def test_several_predictions_share_a_page(cli):
    options = "--summary --by domain --baseline baseline.conll --strict --scheme IOB2 --report page.html"
    assert cli(f"chunk-eval test.parquet test.conll baseline.conll {options}").status == 0
    page = Path("page.html").read_text("utf-8")
    assert page.count("Mistakes in their sentences") == 2 and "travel" in page
