"""A reviewer's tasks, done in Chromium. Every count is checked against --errors, --changes or the JSON."""

import csv
import html
import json
import os
import random
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from seqeval_cli.chunks.mistakes import examples

pytestmark = pytest.mark.slow

QUIET = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
]
SCRIPT = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser(tmp_path_factory, unavailable):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        program = None
    if program is None:
        unavailable("needs Playwright, and Chromium on the PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        profile = tmp_path_factory.mktemp("profile")
        options = {"executable_path": program, "args": QUIET, "chromium_sandbox": not is_root}
        with playwright.chromium.launch_persistent_context(profile, **options) as context:
            yield context


class Reader:
    def __init__(self, page):
        self.page = page
        self.items = page.locator("#examples li")

    def choose(self, **filters):
        self.page.click("button[name=clear]")
        for name, text in filters.items():
            self.page.select_option(f"select[name={name}]", label=text)
        return self.total

    def sees(self, selector):
        return 0 <= self.page.locator(selector).bounding_box()["y"] < self.page.viewport_size["height"]

    def search(self, text):
        self.page.fill("input[name=q]", text)

    @property
    def said(self):
        return self.page.inner_text("output") + " " + self.page.inner_text("#unlisted")

    @property
    def total(self):
        return int(re.search(r"([\d,]+) (mistake|chunk)", self.said)[1].replace(",", ""))

    def places(self):
        """Of every example that the filters keep, as (sequence, start, end)."""
        while self.page.is_visible("#more"):
            self.page.click("#more")
        heads = self.page.locator("#examples .head .note").all_text_contents()
        return [re.search(r"sequence (\d+).* (\d+)–(\d+)", head).groups() for head in heads]


@pytest.fixture
def visit(browser, cli):
    """Run a command with --report, and open its page. The page may neither fail nor ask for anything."""
    page, events = browser.new_page(), []
    page.on("pageerror", events.append)
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))

    def opened(line):
        run = cli(f"{line} --report page.html --json")
        assert run.status in (0, 1), run.stderr
        page.goto(Path("page.html").resolve().as_uri())
        return Reader(page), json.loads(run.stdout.splitlines()[0])

    yield opened
    page.close()
    assert events == []


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def rows_of(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def place(row):
    return row["sequence"], row["start"], row["end"]


@pytest.fixture
def noisy(cli):
    """About 1,500 mistakes of every kind, in two groups."""
    rng, tags = random.Random(0), ["O", "O", "O", "O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    sides = ({side: rng.choices(tags, k=10) for side in ("gold", "pred", "old")} for _ in range(400))
    words = [f"word{at}" for at in range(10)]
    write("a.jsonl", ({"tokens": words, "domain": ["news", "mail"][at % 2], **one} for at, one in enumerate(sides)))


def test_each_filter_gives_the_rows_of_errors(visit, noisy):
    reader, _ = visit("chunk-eval a.jsonl --by domain --errors e.csv")
    rows = rows_of("e.csv")
    assert reader.total == len(rows) > 1200
    for (kind, name), count in Counter((row["kind"], row["type"]) for row in rows).items():
        assert reader.choose(kind=kind, **{"pred" if kind == "spurious" else "gold": name}) == count
    wanted = [
        place(row)
        for row in rows
        if (row["kind"], row["opposite_type"], int(row["sequence"]) % 2) == ("both", "LOC", 1)
    ]
    assert reader.choose(kind="both", pred="LOC", group="mail") == len(wanted)
    assert reader.places() == wanted


@pytest.mark.parametrize("nested", [False, True])
def test_a_cell_of_the_confusion_matrix_leads_to_its_sentences(visit, noisy, nested):
    if nested:
        rng, spans = random.Random(0), [[start, end, name] for start, end in ((0, 1), (0, 2), (3, 4)) for name in "AB"]
        write("a.jsonl", ({"gold": rng.sample(spans, 3), "pred": rng.sample(spans, 2)} for _ in range(100)))
    reader, result = visit("chunk-eval a.jsonl")
    cells = [(gold, pred, count) for gold, row in result["confusion"].items() for pred, count in row.items()]
    for gold, pred, count in (cell for cell in cells if cell[0] != cell[1]):
        reader.page.click(f'td[title="gold {gold}, predicted {pred}"] a')
        assert reader.total == count and reader.sees("output")


def test_what_broke_is_one_click_away(visit, noisy):
    reader, result = visit("chunk-eval a.jsonl --baseline a.jsonl:old --changes c.csv")
    for change, count in result["baseline"]["changes"].items():
        reader.page.click(f'a[href$="change={change}"]')
        assert reader.total == count
    reader.choose(change="broken")
    assert reader.places() == [place(row) for row in rows_of("c.csv") if row["change"] == "broken"]
    assert reader.items.first.locator(".baseline .focus").count() == 1


def test_beyond_the_limit_a_filter_gives_its_true_total_in_print_too(visit, noisy, monkeypatch):
    monkeypatch.setattr(examples, "LIMIT", 100)
    reader, _ = visit("chunk-eval a.jsonl --errors e.csv")
    total = sum((row["kind"], row["type"]) == ("missed", "PER") for row in rows_of("e.csv"))
    assert reader.choose(kind="missed", gold="PER") == total
    listed = len(reader.places())
    reader.page.emulate_media(media="print")
    printed = reader.page.inner_text("#examples")
    assert 0 < listed < total and f"{total} mistakes (kind: missed, gold type: PER). Only {listed} of" in " ".join(
        printed.split()
    )


def test_search_puts_the_wrong_chunk_first_and_marks_the_hit(visit):
    sentences = ["Paris O O|Hilton B-PER O", "北 B-LOC O|京 I-LOC O|好 O O", "to O O|Paris B-LOC O", "(a+ B-X O"]
    Path("a.conll").write_text("\n\n".join(sentences).replace("|", "\n"), "utf-8")
    reader, _ = visit("chunk-eval a.conll")
    for query, sequences, hit in [("  PARIS ", "20", "Paris"), ("北京", "1", "北 京"), ("(a+", "3", "(a+")]:
        reader.search(query)
        assert [sequence for sequence, _, _ in reader.places()] == list(sequences)
        assert reader.page.locator("#examples mark").first.inner_text() == hit
    reader.search("oP")
    assert reader.places() == []


def test_back_and_reloading_keep_the_filters_and_the_list_together(visit, noisy):
    reader, result = visit("chunk-eval a.jsonl")
    page = reader.page
    page.select_option("select[name=kind]", "missed")
    page.select_option("select[name=kind]", "both")
    page.go_back()
    for leave_and_return in (page.reload, lambda: (page.goto("about:blank"), page.go_back())):
        assert (page.input_value("select[name=kind]"), reader.total) == ("missed", result["errors"]["missed"])
        leave_and_return()
    assert (page.input_value("select[name=kind]"), reader.total) == ("missed", result["errors"]["missed"])


def test_a_types_link_has_its_false_predictions_too(visit):
    sentences = ["a O B-NEW", "b B-PER B-NEW", "c B-PER B-PER|d I-PER B-NEW", "e B-PER O", "f B-PER B-PER"]
    Path("a.conll").write_text("\n\n".join(sentences).replace("|", "\n"))
    reader, result = visit("chunk-eval a.conll")
    reader.page.click(".types >> text=NEW")
    assert reader.total == result["types"]["NEW"]["pred"] == 3
    assert [sequence for sequence, _, _ in reader.places()] == ["0", "1", "2"]
    reader.page.click(".types >> text=PER")
    assert [sequence for sequence, _, _ in reader.places()] == ["1", "2", "3"]


def test_a_link_opens_at_its_list_and_means_the_same_in_the_next_report(visit):
    Path("a.conll").write_text("a B-LOC O\n\nb B-R&D=1 O\n\nc B-R&D=1 O\n")
    reader, _ = visit("chunk-eval a.conll")
    reader.page.click(".types >> text=R&D=1")
    link = reader.page.url
    for sentences, total in [("x B-A O\n\n" + "b B-R&D=1 O\n\n" * 3 + "y B-B O", 3), ("x B-A O\n\ny B-B O", 0)]:
        Path("a.conll").write_text(sentences)
        visit("chunk-eval a.conll")
        reader.page.goto("about:blank")
        reader.page.goto(link)
        assert reader.total == total and "R&D=1" in reader.said and reader.sees("output")


def test_back_and_reloading_keep_the_readers_place(visit, noisy):
    reader, _ = visit("chunk-eval a.jsonl")
    page, link = reader.page, reader.page.locator(".kinds >> text=missed")
    link.scroll_into_view_if_needed()
    at_link = page.evaluate("scrollY")
    link.click()
    page.click("#more")
    reader.items.nth(90).scroll_into_view_if_needed()
    in_list = page.evaluate("scrollY")
    for step, wanted in [(page.reload, in_list), (page.go_back, at_link), (page.go_forward, in_list)]:
        step()
        page.wait_for_function("wanted => Math.abs(scrollY - wanted) < 2", arg=wanted, timeout=10_000)
    assert reader.items.count() == 120 and 0 < at_link < in_list


@pytest.mark.parametrize("sandbox", ["", 'sandbox="allow-scripts"'])
def test_filters_work_in_a_frame_as_dashboards_embed_it(visit, noisy, sandbox):
    reader, result = visit("chunk-eval a.jsonl")
    embedded = html.escape(Path("page.html").read_text("utf-8"))
    Path("outer.html").write_text(f'<meta charset=utf-8><iframe {sandbox} width=900 srcdoc="{embedded}">', "utf-8")
    reader.page.goto(Path("outer.html").resolve().as_uri())
    inner = Reader(reader.page.frames[1])
    inner.page.press(".kinds >> text=missed", "Enter")
    assert inner.total == result["errors"]["missed"]
    inner.page.select_option("select[name=kind]", "both")
    assert inner.total == result["errors"]["both"]


def test_the_count_follows_a_search_that_ignores_accents_and_can_want_whole_words(visit):
    words = ["Köln", "Ko\u0308ln", "Kölner", "Koln", "Łódź", "Bonn"]
    Path("a.conll").write_text("".join(f"{word} B-LOC O\n\n" for word in words), "utf-8")
    reader, _ = visit("chunk-eval a.conll")
    for query, whole, found in [("Koln", False, "0132"), ("köln", True, "013"), ("lodz", True, "4"), ("Bon", True, "")]:
        reader.search(query)
        reader.page.set_checked("input[name=words]", whole)
        assert ([sequence for sequence, _, _ in reader.places()], reader.total) == (list(found), len(found))
    reader.search("Koln")
    assert reader.page.locator("#examples .gold mark").all_text_contents() == ["Köln", "Ko\u0308ln", "Koln"]


def test_a_table_sorts_all_its_rows_and_shows_those_that_it_hides(visit):
    sizes = {f"g{at}": 1200 if at == 7 else 1 + at % 11 for at in range(600)}
    rows = (
        {"gold": ["B-X"] * size, "pred": ["B-X" if size > 99 else "O"] * size, "g": name}
        for name, size in sizes.items()
    )
    write("a.jsonl", rows)
    reader, _ = visit("chunk-eval a.jsonl --by g")
    page, names = reader.page, reader.page.locator(".groups tbody th")
    assert names.count() == 500 and "g7" not in names.all_text_contents()
    page.dblclick(".groups >> text=Gold")
    page.click("text=Show all 600 rows")
    page.reload()
    assert [sizes[name] for name in names.all_text_contents()] == sorted(sizes.values(), reverse=True)
    assert page.locator(".scroll:has(.groups)").evaluate("box => box.scrollHeight - box.clientHeight") < 2
    page.click(".groups >> text=Group")
    assert names.all_text_contents() == list(sizes)


def test_the_types_beyond_a_large_matrix_can_be_shown(visit):
    Path("a.conll").write_text("".join(f"a B-T{at} B-T{at + 1}\n" for at in range(64)))
    reader, _ = visit("chunk-eval a.conll")
    reader.page.click("summary:has-text('rarer types')")
    assert reader.page.locator(".heat a:visible, .rarer a:visible").count() == 64
    reader.page.click(".rarer a")
    assert reader.total == 1


def test_focus_never_hides_under_the_sticky_rows(visit):
    Path("a.conll").write_text("".join(f"a B-TYPE{at} B-TYPE{(at * 7 + 1) % 45}\n" for at in range(45)))
    reader, _ = visit("chunk-eval a.conll")
    page = reader.page
    page.set_viewport_size({"width": 700, "height": 500})
    in_view = """() => {
        const link = document.activeElement, box = link.getBoundingClientRect();
        return [box.top + 3, box.bottom - 3].every(y => document.elementFromPoint(box.left + box.width / 2, y) === link)
    }"""
    for table, key, start in [(".types", "Tab", 0), (".types", "Shift+Tab", -1), (".heat", "Shift+Tab", -1)]:
        page.locator(f".scroll:has({table})").evaluate("box => box.scrollIntoView({block: 'center'})")
        page.locator(f"{table} a").nth(start).focus()
        for _ in range(20):
            page.keyboard.press(key)
            assert page.evaluate(in_view), page.evaluate("document.activeElement.href")


def test_the_keyboard_keeps_its_place_after_the_last_show_more(visit):
    Path("a.conll").write_text("a B-X O\n\n" * 30)
    reader, _ = visit("chunk-eval a.conll")
    reader.page.press("#more", "Enter")
    assert not reader.page.is_visible("#more")
    assert "sequence 20" in reader.page.locator("li:focus").inner_text()


def test_several_predictions_are_ranked_and_shown_one_at_a_time(visit):
    reader, _ = visit("chunk-eval test.conll:2 baseline.conll test.conll:3 test.conll:2 --errors e.csv")
    rows = reader.page.locator(".ranking tbody tr").all_inner_texts()
    assert [row.split()[1] for row in rows] == ["test.conll:2", "test.conll:3", "baseline.conll"]
    assert all(re.search(r"\d–\d", row) for row in rows)
    mistakes = Counter(row["source"] for row in rows_of("e.csv"))
    for name in ("baseline.conll", "test.conll:3", "test.conll:2"):
        reader.page.click(f'nav a[title="{name}"]')
        assert reader.page.locator("article:visible h2.name").all_inner_texts() == [name]
        assert reader.total == mistakes[name]


def test_nested_and_crossing_spans_keep_their_text(visit):
    text = "😀 The Bank of New York Times"
    gold, pred = [[6, 22, "ORG"], [14, 22, "LOC"], [14, 28, "PAPER"]], [[14, 22, "LOC"]]
    write("a.jsonl", [{"text": text, "gold": gold, "pred": pred}])
    reader, _ = visit("chunk-eval a.jsonl")
    item = reader.items.first
    assert item.locator(".gold .chunk").all_text_contents() == [
        "Bank of New YorkLOCORG",
        "New YorkLOC",
        "New York TimesPAPER",
    ]
    assert item.locator(".gold .focus .chunk").count() == 1


def test_text_stays_text(visit):
    write("a.jsonl", [{"tokens": [SCRIPT, "\u202e"], "gold": [f"B-{SCRIPT}", "O"], "pred": ["O", "O"], "id": SCRIPT}])
    reader, _ = visit("chunk-eval a.jsonl --id id --by id --top-errors 1")
    reader.page.click(".commonest a")
    assert reader.items.first.locator(".pred").inner_text() == rf"{SCRIPT} \u202e"
    assert reader.choose(gold=SCRIPT, group=SCRIPT) == 1 and not reader.page.locator("img").count()


def test_on_a_phone_the_verdicts_and_every_f1_are_on_the_screen(visit):
    reader, _ = visit("chunk-eval test.parquet test.conll --by domain --baseline baseline.conll --min types.*.f1=0.99")
    page = reader.page
    page.set_viewport_size({"width": 390, "height": 800})
    edges = page.locator(".gates b:visible, td.bar span").evaluate_all(
        "all => all.map(one => one.getBoundingClientRect().right)"
    )
    assert len(edges) > 10 and max(edges) <= 390 == page.evaluate("document.documentElement.scrollWidth")


def test_a_large_matrix_keeps_its_labels_in_view(visit):
    Path("a.conll").write_text("".join(f"a B-TYPE{at} B-TYPE{at * 7 % 45}\n" for at in range(45)))
    reader, _ = visit("chunk-eval a.conll")
    frame = reader.page.locator(".scroll:has(.heat)")
    frame.evaluate("box => box.scrollTo(9999, 9999)")
    box, row, column = (
        one.bounding_box() for one in (frame, frame.locator("tbody th").last, frame.locator("thead th").last)
    )
    assert frame.evaluate("box => box.scrollLeft && box.scrollTop") and (row["x"], column["y"]) == (box["x"], box["y"])


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_colour_of_text_has_enough_contrast(visit, scheme):
    reader, _ = visit("chunk-eval test.conll")
    reader.page.emulate_media(color_scheme=scheme)

    def luminance(name):  # as WCAG 2 defines it
        digits = reader.page.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")[1:]
        channels = bytes.fromhex(digits if len(digits) == 6 else "".join(2 * digit for digit in digits))
        linear = (((channel / 255 + 0.055) / 1.055) ** 2.4 for channel in channels)
        return sum(weight * one for weight, one in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    for ink in ("ink", "faint", "accent", "good", "bad", "gold", "baseline"):
        darker, lighter = sorted([luminance(ink), luminance("paper")])
        assert (lighter + 0.05) / (darker + 0.05) >= 5.5, ink


def test_a_leak_leads_to_the_part_left_in_the_clear(visit):
    gold = [[5, 14, "PER"], [18, 23, "LOC"]]
    predictions = [[[5, 8, "PER"], [18, 23, "ORG"]], [[5, 14, "PER"], [18, 23, "LOC"]], [[5, 14, "LOC"]]]
    write("a.jsonl", ({"text": "Call Ann Smith in Paris", "gold": gold, "pred": pred} for pred in predictions))
    reader, result = visit("chunk-eval a.jsonl --coverage --types PER,LOC")
    reader.page.click(".coverage tfoot a")
    assert reader.total == result["coverage"]["leaked"] == 2
    assert [text.strip() for text in reader.items.locator("strong").all_text_contents()] == ["Smith", "Paris"]


def test_a_span_in_pieces_is_marked_only_where_they_are(visit):
    for folder, offsets, string in [("gold", "0 4;15 19", "left lung"), ("pred", "9 19", "right lung")]:
        Path(folder).mkdir()
        Path(folder, "a.txt").write_text("left and right lung")
        Path(folder, "a.ann").write_text(f"T1\tOrgan {offsets}\t{string}\n")
    reader, _ = visit("chunk-eval gold pred")
    assert reader.items.first.locator(".gold .chunk").all_text_contents() == ["leftOrgan 1/2", "lungOrgan 2/2"]


@pytest.mark.parametrize("option", ["--locate once", "--match text"])
def test_a_string_that_is_made_up_is_told_from_one_that_is_mistyped(visit, option):
    strings = [{"text": text, "label": "PER"} for text in ("Barak Obama", "Zoë Quist", "Merkel")]
    write("a.jsonl", [{"text": "Barack Obama met Merkel", "gold": [[0, 12, "PER"], [17, 23, "PER"]], "pred": strings}])
    reader, result = visit(f"chunk-eval a.jsonl {option}")
    assert result["absent"] == 2
    reader.page.click("text=1 mistyped")
    assert reader.total == 1 and re.search(r"Barak Obama.*text has\s+Barack Obama", reader.items.inner_text(), re.S)
    reader.page.click("text=1 made up")
    reader.search("zoe")
    assert reader.total == 1 and reader.items.locator(".focus").all_text_contents() == ["Zoë QuistPER"]


def test_a_failed_fail_if_worse_is_said_in_words(visit):
    Path("a.conll").write_text("a B-X O B-X\n\n" * 20 + "a B-X B-X B-X\n\n" * 20)
    reader, result = visit("chunk-eval a.conll:2 a.conll:3 --baseline a.conll:4 --fail-if-worse")
    low, high = (f"{100 * result['baseline'][key]:+.2f}" for key in ("low", "high"))
    said = reader.page.inner_text(".gates")
    assert f"fell by 33.33 points (95% interval {low} to {high})" in said and "baseline.high" not in said


def test_a_release_leads_from_its_verdict_to_each_runs_mistakes(visit):
    Path("a.conll").write_text("a B-X O O B-X\n\n" * 20 + "b B-Y B-Y O B-Y\n\n" * 10 + "c B-Y B-Y B-Y B-Y\n\n" * 10)
    name = f"chat &run=2#{SCRIPT}"
    sets = f"""
        [sets.news]
        gold = "a.conll:2"
        pred = "a.conll:5"
        min = {{ f1 = 0.5 }}
        [sets."{name}"]
        gold = "a.conll:2"
        pred = ["a.conll:3", "a.conll:4"]
        baseline = "a.conll:5"
        fail-if-worse = true
    """
    Path("release.toml").write_text(sets)
    reader, _ = visit("check release.toml")
    page = reader.page
    assert page.inner_text("main").strip().startswith(f"The release failed on 1 of 2 sets: {name}")
    assert page.locator(".sets tbody th > a").all_inner_texts() == [name, "news"]
    assert page.locator(".sets .runs a").all_inner_texts() == ["20", "30", "0"]
    for at, total in enumerate([20, 30, 0]):
        page.locator(".sets .runs a").nth(at).click()
        assert reader.total == total and reader.sees("output")
    page.go_back()
    page.click("article:visible .types a:text-is('Y')")  # a table of means leads to the run that is shown
    page.reload()
    assert reader.total == 10 and f"{name}, run 2" in reader.said and not page.locator("img").count()
    page.click(".sets >> text=news")
    assert page.inner_text("article:visible h2.name bdi") == "news" and reader.sees("article:visible h2.name")


def test_a_wrong_link_is_shown_beside_the_right_one(visit):
    sides = {
        side: [{"start": 0, "end": 5, "label": "LOC", "kb_id": link}]
        for side, link in [("gold", "Q90"), ("pred", SCRIPT)]
    }
    write("a.jsonl", [{"text": "Paris", **sides}, {"text": "Paris", "gold": sides["gold"], "pred": sides["gold"]}])
    reader, _ = visit("chunk-eval a.jsonl --links")
    reader.page.click(".kinds a:text-is('link')")
    assert reader.total == 1 and reader.items.locator(".link").all_text_contents() == ["Q90", SCRIPT]
    assert reader.choose(kind="taken for another type") == 0
