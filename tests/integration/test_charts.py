"""The published charts and flame graphs, by mouse, finger and keyboard."""

from xml.etree import ElementTree

import pandas as pd
import pytest
from playwright.sync_api import expect

BEFORE, AFTER = "#d9620a", "#1f83d6"


def test_a_retention_chart_opens_on_the_counter_that_holds_the_memory(visit, published):
    page = visit(published / "cases/cpython-worker-keeps-result.quick.html")
    expect(page.get_by_label("Counter")).to_have_value("child_memory_bytes")


def test_a_chart_is_saved_as_it_is_shown_with_a_legend_of_its_own(visit, published):
    page = visit(published / "cases/pandas-read-csv.quick.html", scheme="dark")
    page.get_by_label("Counter").select_option("rss_bytes")
    page.get_by_role("checkbox", name="earlier").uncheck()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as SVG").first.click()
    assert download.value.suggested_filename == "pandas-read-csv.quick.llvm.fix.rss_bytes.svg"
    drawing = ElementTree.parse(download.value.path()).getroot()
    words = {text.text for text in drawing.findall(".//{*}text")}
    assert {"before", "after", "RSS (MiB)"} <= words and "earlier" not in words
    assert b"currentColor" not in ElementTree.tostring(drawing)


def saved(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value


def test_each_saved_chart_has_its_own_name_a_title_and_its_caveat(visit, published):
    page = visit(published / "cases/tvm-param-retention.faithful.html")
    files = [saved(page, one) for one in page.get_by_role("button", name="Save as SVG").all()]
    assert len({file.suggested_filename for file in files}) == len(files) == 8
    for file in files:
        words = " ".join(ElementTree.parse(file.path()).getroot().itertext())
        assert "TVM holds two copies" in words
        assert ("Compiled, not executed" in words) == (".cuda." in file.suggested_filename)


def test_a_chart_has_a_csv_and_shows_levels_or_what_was_added(visit, published):
    page = visit(published / "cases/pandas-read-csv.quick.html")
    chart, button = page.locator(".chart.steps"), page.get_by_role("button", name="as CSV").first
    table = pd.read_csv(saved(page, button).path()).query("arm == 'before'").set_index("step")
    runs = published.glob("results/pandas-read-csv/quick/llvm/before.*.csv")
    steps = pd.concat(map(pd.read_csv, runs)).query("kind == 'step'").groupby("step")
    assert table["heap_bytes"][50] == pytest.approx(steps["heap_bytes"].median()[50], abs=1)
    zero = chart.locator(".role-axis-label").last.get_by_text("0", exact=True)
    expect(zero).to_have_count(0)
    page.get_by_label("Axis").select_option("zero")
    expect(zero).to_be_visible()
    page.get_by_label("Axis").select_option("added")
    expect(chart).to_contain_text("Live heap (MiB), added")
    added = pd.read_csv(saved(page, button).path()).query("arm == 'before'")["heap_bytes_added"]
    assert list(added) == list(table["heap_bytes"] - table["heap_bytes"][0])


def test_a_chart_gives_the_nearest_value_to_a_pointer_a_tap_and_the_keys(visit, published):
    page = visit(published / "cases/tvm-cuda-oom.faithful.html", 390, has_touch=True)
    chart = page.locator(".chart.steps").first
    chart.scroll_into_view_if_needed()
    tip = chart.locator(".tip")
    for colour, words, point in (
        (BEFORE, "before, task 8: ", page.touchscreen.tap),
        (AFTER, "after, task 8: ", page.mouse.move),
    ):
        box = chart.locator(f".mark-symbol path[fill='{colour}']").last.bounding_box()
        point(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        expect(tip).to_contain_text(words)
        box = tip.bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] <= 390
    for key, words in (("Escape", ""), ("ArrowRight", "before, task 0"), ("ArrowRight", "task 1")):
        chart.press(key)
        expect(tip).to_contain_text(words)
    chart.press("ArrowDown")
    expect(tip).to_contain_text("after, task 1")


def test_before_and_after_keep_their_colours_and_lie_over_the_controls(visit, published):
    page = visit(published / "cases/tvm-rebuild-leak.quick.html")
    for section in page.locator(".comparison").all():
        lines = section.locator(".chart.steps .mark-line path")
        strokes = lines.evaluate_all("lines => lines.map(line => line.getAttribute('stroke'))")
        assert strokes[-2:] == [BEFORE, AFTER]
        for role, colour in (("before", BEFORE), ("after", AFTER)):
            swatch = section.locator(".controls label", has_text=role).locator("path")
            expect(swatch).to_have_attribute("stroke", colour)


def test_a_flame_graph_zooms_and_cuts_no_label_off(visit, published):
    graph = visit(published / "cases/torch-jit-trace-leak.faithful.html").locator(".flames").first
    boxes = graph.locator("button:visible")
    cut = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).length"
    count, whole = boxes.count(), graph.bounding_box()["width"]
    assert boxes.evaluate_all(cut) == 0
    small = graph.locator("button").last
    assert small.bounding_box()["width"] < whole / 10
    small.click()
    assert small.bounding_box()["width"] == pytest.approx(whole, rel=0.02)
    assert small.inner_text() and boxes.evaluate_all(cut) == 0
    expect(graph.locator("output")).to_have_text(small.get_attribute("aria-label"))
    small.press("ArrowUp")
    expect(small).not_to_be_focused()
    graph.locator("button:focus").press("Escape")
    expect(boxes).to_have_count(count)
    expect(graph.locator("[tabindex='0']")).to_have_count(1)
