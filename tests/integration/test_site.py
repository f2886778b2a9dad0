"""The published report as a site: finding a case, citing it, and serving it anywhere."""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect
from small_cases import ROOT

PUBLISHED = ROOT / "reports/published"


@pytest.fixture
def site(tmp_path):
    """The report's address below a sub-path."""
    (tmp_path / "a team").mkdir()
    (tmp_path / "a team/leaks").symlink_to(PUBLISHED)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/a%20team/leaks/"
        server.shutdown()


def shown(page, facet):
    rows = page.locator("[data-words]:visible")
    return rows.evaluate_all("(rows, facet) => rows.map(row => row.dataset[facet])", facet)


def test_the_overview_is_searched_filtered_and_sorted_and_its_address_keeps_the_choice(visit):
    page = visit(PUBLISHED / "index.html")
    page.get_by_label("Search").fill("CVE  UJSON")
    assert shown(page, "library") == ["ujson"] * 2
    page.get_by_label("Search").fill("no such bug")
    expect(page.locator("output")).to_have_text("Nothing matches")
    page.get_by_label("Search").fill("")
    for facet, value in {"kind": "cache", "verdict": "reduced", "evidence": "released"}.items():
        page.get_by_label(facet.capitalize(), exact=True).select_option(value)
        assert set(shown(page, facet)) == {value}
    page.reload()
    assert shown(page, "library") == ["dateparser"]
    page.evaluate("location.hash = 'library=NumPy&kind=gone'")
    expect(page.locator("output")).to_contain_text("2 of")
    page.get_by_label("Library", exact=True).select_option("")
    page.get_by_label("Order").select_option("kind")
    for group in page.locator(".group").all():
        assert shown(group, "kind") == sorted(shown(group, "kind"))
    page.get_by_label("Search").fill("ujson")
    expect(page.locator(".group:visible h2")).to_have_text("The rest of the archive")


def test_the_first_screen_has_a_card_for_each_founding_bug_with_llvm_beside_cuda(visit):
    page = visit(PUBLISHED / "index.html")
    cards = page.locator(".card").all()
    assert len(cards) == 5
    for card in cards:
        llvm, cuda = (card.locator(f"[data-target={target}]") for target in ("llvm", "cuda"))
        left, right = llvm.bounding_box(), cuda.bounding_box()
        assert left["y"] == right["y"] and left["x"] < right["x"]
        expect(llvm.locator(".badge")).to_be_in_viewport(ratio=1)
        expect(llvm.locator("figure")).to_be_in_viewport()
        on_tvm = card.get_attribute("data-library") == "TVM"
        expect(cuda).to_contain_text("No kernel ran" if on_tvm else "needs a GPU")
        expect(cuda.locator("figure")).to_have_count(int(on_tvm))
    expect(page.locator(".group").last).not_to_contain_text("cuda")


def test_with_scripts_off_the_overview_has_every_row_and_curve_and_no_dead_control(browser):
    page = browser.new_page(java_script_enabled=False)
    page.goto((PUBLISHED / "index.html").as_uri())
    expect(page.locator("form")).to_be_hidden()
    rows = page.locator("[data-words]:visible").count()
    assert page.locator("figure svg:visible").count() >= rows > 30
    page.close()


@pytest.mark.parametrize(
    ("case", "scale", "badge"),
    [
        ("tvm-rebuild-leak", "faithful", "leaklab: fix: reduced"),
        ("dask-freed-chunks", "quick", "leaklab: workaround: not reproduced"),
    ],
)
def test_a_cases_address_and_badge_work_below_a_sub_path(browser, site, case, scale, badge):
    page = browser.new_page()
    answers = []
    page.on("response", answers.append)
    page.goto(f"{site}cases/{case}.html")
    page.wait_for_url(f"{site}cases/{case}.{scale}.html")
    expect(page.locator(".comparison[data-drawn]").first).to_be_visible(timeout=60_000)
    page.get_by_role("link").first.click()
    page.wait_for_url(f"{site}index.html")
    page.goto(f"{site}cases/{case}.svg")
    expect(page.locator("svg")).to_have_attribute("aria-label", badge)
    assert all(answer.url.startswith(site) for answer in answers if "favicon" not in answer.url)
    page.close()


def test_a_retention_chart_opens_on_the_counter_that_holds_the_memory(visit):
    page = visit(PUBLISHED / "cases/cpython-worker-keeps-result.quick.html")
    expect(page.get_by_label("Counter")).to_have_value("child_memory_bytes")


def test_a_chart_is_saved_as_it_is_shown_with_a_legend_of_its_own(visit):
    page = visit(PUBLISHED / "cases/pandas-read-csv.quick.html", scheme="dark")
    page.get_by_label("Counter").select_option("rss_bytes")
    page.get_by_role("checkbox", name="earlier").uncheck()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as SVG").first.click()
    assert download.value.suggested_filename == "pandas-read-csv.quick.rss_bytes.svg"
    drawing = ElementTree.parse(download.value.path()).getroot()
    words = {text.text for text in drawing.findall(".//{*}text")}
    assert {"before", "after", "RSS (MiB)"} <= words and "earlier" not in words
    assert b"currentColor" not in ElementTree.tostring(drawing)


def test_a_term_leads_to_the_glossary_and_keeps_the_search(visit):
    page = visit(PUBLISHED / "index.html")
    page.get_by_label("Search").fill("gotch")
    page.locator("a.term:visible", has_text="llvm").first.click()
    expect(page.locator("dt:target + dd")).to_contain_text("llvm is the CPU")
    expect(page.locator("dt:target")).to_be_in_viewport()
    expect(page.get_by_label("Search")).to_have_value("gotch")
