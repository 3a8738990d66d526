"""The page in Firefox, which Playwright cannot drive. test_browser.py has the rest of a reviewer's tasks."""

import shutil
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:'telnetlib' is deprecated")]


@pytest.fixture
def firefox(tmp_path, unavailable):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    try:
        from marionette_driver.marionette import Marionette
    except ImportError:
        program = None
    if program is None:
        unavailable("needs marionette_driver, and Firefox on the PATH")
    options = {"headless": True, "gecko_log": str(tmp_path / "firefox.log"), "prefs": {"network.dns.disabled": True}}
    browser = Marionette(bin=program, port=0, **options)
    try:
        browser.start_session()
        yield browser
    finally:
        profile = browser.instance.profile
        browser.cleanup()
        profile.cleanup()


def test_filters_search_and_back_agree_with_the_list(cli, firefox):
    sentences = ["Ann B-PER O B-PER"] * 30 + ["北 B-LOC B-PER O|京 I-LOC I-PER O|好 O O O"]
    Path("a.conll").write_text("\n\n".join(sentences).replace("|", "\n"), "utf-8")
    assert cli("chunk-eval a.conll:2 a.conll:3 --baseline a.conll:4 --report page.html").status == 0
    firefox.navigate(Path("page.html").resolve().as_uri())

    def find(selector):
        return firefox.find_element("css selector", selector)

    def shown(choice):
        return find("output b").text, find(f"select[name={choice}]").get_property("value")

    assert shown("kind") == ("31 mistakes", "")
    find('a[href$="change=broken"]').click()
    assert shown("change") == ("30 chunks", "broken")
    find('td[title="gold LOC, predicted PER"] a').click()
    assert shown("kind") == ("1 mistake", "confused")
    firefox.go_back()
    assert shown("change") == ("30 chunks", "broken")
    firefox.refresh()
    assert shown("change") == ("30 chunks", "broken")
    find("#more").send_keys("\ue007")  # WebDriver's Enter
    assert "sequence 20" in firefox.get_active_element().text
    find("button[name=clear]").click()
    find("input[name=q]").send_keys(" 北京 ")
    assert find("#examples mark").text == "北 京"
