"""The published report as a site: finding a case, citing it, and serving it anywhere."""

import functools
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from accessibility import serious_violations
from playwright.sync_api import expect


@pytest.fixture
def site(tmp_path, published):
    """The report's address below a sub-path."""
    (tmp_path / "a team").mkdir()
    (tmp_path / "a team/leaks").symlink_to(published)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/a%20team/leaks/"
        server.shutdown()


def shown(page, facet):
    rows = page.locator("[data-words]:visible")
    return rows.evaluate_all("(rows, facet) => rows.map(row => row.dataset[facet])", facet)


def test_the_overview_is_searched_filtered_and_sorted_and_its_address_keeps_it(visit, published):
    page = visit(published / "index.html")
    page.get_by_label("Search").fill("CVE  UJSON")
    assert shown(page, "library") == ["ujson"] * 2
    page.get_by_label("Search").fill("no such bug")
    expect(page.locator("output")).to_have_text("Nothing matches")
    page.get_by_label("Search").fill("")
    for facet, value in {"kind": "cache", "verdict": "reduced", "evidence": "released"}.items():
        page.get_by_label(facet.capitalize(), exact=True).select_option(value)
        assert {value in values.split("\n") for values in shown(page, facet)} == {True}
    page.reload()
    assert shown(page, "library") == ["dateparser"]
    page.evaluate("location.hash = 'library=NumPy&kind=gone'")
    expect(page.get_by_label("Library", exact=True)).to_have_value("NumPy")
    assert set(shown(page, "library")) == {"NumPy"}
    page.get_by_label("Library", exact=True).select_option("")
    page.get_by_label("Order").select_option("kind")
    for group in page.locator(".group").all():
        assert shown(group, "kind") == sorted(shown(group, "kind"))
    page.get_by_label("Search").fill("ujson")
    expect(page.locator(".group:visible h2")).to_have_text("The rest of the archive")


def test_the_first_screen_has_a_card_for_each_founding_bug_with_llvm_beside_cuda(visit, published):
    page = visit(published / "index.html")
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


def test_with_scripts_off_the_overview_has_every_curve_and_no_dead_control(browser, published):
    page = browser.new_page(java_script_enabled=False)
    page.goto((published / "index.html").as_uri())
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


def test_a_term_leads_to_the_glossary_and_keeps_the_search(visit, published):
    page = visit(published / "index.html")
    page.get_by_label("Search").fill("gotch")
    page.locator("a.term:visible", has_text="CPU").first.click()
    expect(page.locator("dt:target + dd")).to_contain_text("tables call llvm")
    expect(page.locator("dt:target")).to_be_in_viewport()
    expect(page.get_by_label("Search")).to_have_value("gotch")
    page.reload()
    expect(page.get_by_label("Search")).to_have_value("gotch")


@pytest.mark.network
def test_the_overview_says_what_leaklab_is_and_sums_up_the_archive(visit, published):
    page = visit(published / "index.html")
    expect(page.locator(".about").first).to_be_in_viewport(ratio=1)
    cases = {path.stem for path in published.glob("cases/*.svg")}
    summary = page.inner_text(".summary")
    assert summary.startswith(f"{len(cases)} bugs in ")
    for part in summary.split(": ")[1:]:
        assert sum(map(int, re.findall(r"\d+", part))) == len(cases)
    page.get_by_role("link", name="get it").click()
    expect(page.locator("#get ~ .command").first).to_contain_text("pip install")


def test_the_overview_is_sorted_by_effect_and_by_size(visit, published):
    page = visit(published / "index.html")
    for key in ("effect", "size"):
        page.get_by_label("Order").select_option(key)
        for group in page.locator(".group").all():
            figures = [float(text or -1) for text in shown(group, key)]
            assert figures == sorted(figures, reverse=True) and len(set(figures)) > 1


def test_a_filter_or_a_search_finds_the_rows_that_show_it_and_no_others(visit, published):
    page = visit(published / "index.html")
    not_run = page.locator("[data-words]:has(.badge.not-run)").count()
    page.get_by_label("Verdict", exact=True).select_option("not-run")
    assert len(shown(page, "library")) == not_run > 1
    page.get_by_label("Verdict", exact=True).select_option("")
    for words, libraries in {
        "cuda": {"TVM", "PyTorch", "gotch"},
        "sh": {"sh"},
        "shapel": {"Shapely"},
        "#7960": {"TVM"},
        "ujson 5.11.0": {"ujson"},
    }.items():
        page.get_by_label("Search").fill(words)
        assert set(shown(page, "library")) == libraries, words


def test_going_back_keeps_the_filter_the_counter_and_the_arms(visit, published):
    page = visit(published / "index.html")
    page.get_by_label("Library", exact=True).select_option("pandas")
    page.get_by_role("link", name="read_csv leaks").click()
    expect(page.locator(".comparison[data-drawn]")).to_be_visible(timeout=60_000)
    page.get_by_label("Counter").select_option("rss_bytes")
    page.get_by_role("checkbox", name="earlier").uncheck()
    page.get_by_role("link", name="All bugs").click()
    expect(page.get_by_label("Library", exact=True)).to_have_value("pandas")
    page.go_back()
    expect(page.locator(".chart.steps")).to_contain_text("RSS (MiB)", timeout=60_000)
    expect(page.get_by_role("checkbox", name="earlier")).not_to_be_checked()
    page.go_back()
    expect(page.locator("output")).to_contain_text(" of ")
    assert set(shown(page, "library")) == {"pandas"}


def test_a_case_page_has_verdict_curve_command_and_cause_in_that_order(visit, published):
    path = published / "cases/torch-jit-trace-leak.faithful.html"
    page = visit(path, permissions=["clipboard-read", "clipboard-write"])
    parts = (".answers", ".chart", ".command", "h2:text('The bug')", ".traces", ".notes")
    tops = [page.locator(part).first.bounding_box()["y"] for part in parts]
    assert tops == sorted(tops) and tops[2] < 1600
    page.get_by_role("button", name="Copy", exact=True).press("Enter")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == (
        "leaklab run torch-jit-trace-leak --target llvm --scale faithful --explain"
    )
    expect(page.locator("main")).not_to_contain_text("as run on")


def prose_of(path):
    markup = re.sub(r"(?s)<(script|style|pre|code|svg|button)\b.*?</\1>", " ", path.read_text())
    return re.sub(r"</?(a|b|span)\b[^>]*>", "", markup).replace("&#39;", "'")


def test_no_page_has_misleading_words_or_slips(published):
    slips = re.compile(
        r"passes the budget|would have shown|>[^<]*forward.ported|>\s*llvm\b|on llvm<|-0%"
        r"|(?<![\d.,])1 (descriptors|threads|references|bytes|runs)|arm\.Untick|object Object"
    )
    for path in [published / "index.html", *published.glob("cases/*.html")]:
        assert not (found := slips.search(prose_of(path))), (path.name, found[0])
        if 'class="flames"' in path.read_text():
            assert "--explain</code>" in path.read_text(), path.name


def test_a_jump_that_a_chart_shows_is_named_and_equal_figures_give_equal_shares(published):
    assert "After also takes 16.5 MiB once" in prose_of(
        published / "cases/tvm-rebuild-leak.quick.html"
    )
    text = prose_of(published / "cases/tvm-param-retention.faithful.html")
    assert set(re.findall(r"after holds 181 MiB[^%]* (\d+%)", text)) == {"48%"}


@pytest.mark.parametrize(
    ("name", "width", "scheme"),
    [("index.html", 1280, "light"), ("cases/torch-jit-trace-leak.faithful.html", 390, "dark")],
)
def test_axe_finds_nothing_serious_and_open_stacks_fit(visit, published, name, width, scheme):
    page = visit(published / name, width, scheme)
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("[aria-label*='object Object']").count() == 0
    assert serious_violations(page) == []


def test_the_overview_names_each_machine_once(published):
    machines = re.findall(r"\w+, \d+ cores, .*\n.*?GPU", prose_of(published / "index.html"))
    assert 0 < len(machines) == len(set(machines))
