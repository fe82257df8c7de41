"""The report in a real browser."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import recocluster
from recocluster.report import levels, sample

QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
MARKUP = '</script><a href="x">$&amp;</a><img src=x onerror="window.ran=1"><!-- %{x} $style'
POINTS = np.random.default_rng(0).normal(size=(240, 2)) + 12 * (np.arange(240) % 3)[:, None]


@pytest.fixture(scope="module")
def browser():
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium is on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=QUIET.split())


@contextmanager
def shown(browser, model, webgl=False):
    """The model's page. It must ask for nothing but itself, and log no error."""
    model.report(file := model.path.with_name("report.html"))
    requests, errors = [], []
    with browser.new_context(offline=True, viewport={"width": 1400, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        if not webgl:  # which is slow without a graphics card
            page.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        # A request that the page's own policy blocks shows here.
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.goto(file.as_uri())
        yield drawn(page)
    assert requests == [file.as_uri()]
    assert errors == []


def drawn(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def colours(page):
    """The colour of each dot that has one."""
    script = """map => map.data.filter(trace => trace.name == "members")
        .flatMap(trace => trace.customdata.map(item => [item, trace.marker.color]))"""
    return dict(drawn(page).eval_on_selector("#map", script))


def listed(page):
    return drawn(page).locator("#list .row b").all_text_contents()


def test_the_slider_recolours_and_gives_its_command(browser, model):
    model.add(range(240), POINTS)
    with shown(browser, model, webgl=True) as page:
        before = colours(page)
        assert len(before) == 240
        assert len(set(before.values())) == len(model.clusters()) == len(listed(page))
        page.locator("#granularity").press("End")
        assert len(set(colours(page).values())) > len(set(before.values()))
        assert page.inner_text("#command") == "recocluster configure model.db --granularity 1"
        assert page.locator("#counts dd").all_inner_texts()[1] == str(model.tune([1])[0].clusters)
        page.fill("#granularity", "4")
        assert colours(page) == before
        assert page.is_hidden("#sampling")


def test_search_clusters_outliers_and_history(browser, path):
    with recocluster.open(path, outliers="low-density") as model:
        titles = [{"title": "São Paulo" if i == 7 else f"Town {i}"} for i in range(241)]
        model.add([f"id{i}" for i in range(241)], np.vstack([POINTS, [[90, -90]]]), titles)
        largest = model.clusters()[0]
        model.rename(largest.id, "Heartland")
        with shown(browser, model) as page:
            assert page.locator("#events li").count() == len(model.clusters())
            page.fill("#search", "paulo SAO")
            assert set(listed(page)) == {"São Paulo"}
            page.fill("#search", "id2")
            assert "Town 2" in listed(page)[:2]
            page.fill("#search", "heartl")
            assert listed(page) == ["Heartland"]
            page.click("#list .row")
            assert len(colours(page)) == largest.size
            assert listed(page)[0] == f"Town {largest.representative[2:]}"
            assert page.locator("#events li span").all_inner_texts() == [
                f"#{largest.id} was founded"
            ]
            page.click("#show-outliers")
            assert set(listed(page)) == {member.meta["title"] for member in model.members(-1)}
            assert "Town 240" in listed(page)


def test_markup_stays_text(browser, tmp_path):
    with recocluster.open(tmp_path / "<i>'.db") as model:
        texts = [f"{MARKUP} {topic}" for topic in ("goal match", "goal league", "bank rate")]
        model.add([f"{MARKUP}{i}" for i in range(3)], texts, [{"title": MARKUP}] * 3)
        for cluster in model.clusters():
            model.rename(cluster.id, '<a href="x">&lt;</a><br>')
        with shown(browser, model) as page:
            assert page.inner_text("h1") == "<i>'.db"
            labels = page.locator("#map .annotation-text").all_text_contents()
            assert set(labels) == set(listed(page)) == {'<a href="x">&lt;</a><br>'}
            spot = page.locator("#map .point").first.bounding_box()
            page.mouse.move(spot["x"] + spot["width"] / 2, spot["y"] + spot["height"] / 2)
            page.wait_for_selector("#tip")
            assert page.text_content("#tip").count(MARKUP) == 3
            page.mouse.down()
            page.mouse.up()
            page.wait_for_selector("#list .chosen")
            page.fill("#search", "</script>")
            assert listed(page) == [MARKUP] * 3
            assert page.locator("body :is(a, img, i, br)").count() == 0
            assert page.evaluate("window.ran") is None


def test_a_column_name_stays_text_and_a_sample_says_so(browser, model, monkeypatch):
    monkeypatch.setattr(sample, "SHOWN", 100)
    monkeypatch.setattr(levels, "EXACT", 100)
    model.add(range(240), pd.DataFrame(POINTS, columns=["<b>a</b>", "b"]))
    with shown(browser, model) as page:
        assert page.text_content("#map .xtitle") == "<b>a</b>"
        assert "a sample of 100 of the 240 items" in page.inner_text("#sampling")
        page.locator("#granularity").press("Home")
        assert "estimate" in drawn(page).inner_text("#effect")


def test_an_empty_model(browser, model):
    with shown(browser, model) as page:
        assert page.inner_text("#legend") == "The model is empty."
