import shutil
from contextlib import closing

import pytest
from playwright.sync_api import sync_playwright

from repro_runner.records.evidence import Failure, IsolatedCall
from repro_runner.records.result import CaseResult
from tests.app.dashboard.material import (
    FIXED,
    HOSTILE,
    TOKEN,
    add_check,
    add_issue,
    add_missing_machine,
    add_post,
    add_run,
    build,
    failed,
    result_of,
    served,
)
from tests.app.http.test_setup import setting_up
from triagebot.store.database import Database

CHROMIUM = shutil.which("chromium")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
TITLE = HOSTILE + "W" * 150
RUN = "/issues/example/pytorch/1/runs/1"
PAGES = ["/", "/issues/example/pytorch/1", RUN, "/queue", "/runners", "/pulls", "/pulls/example/pytorch/50"]
OTHER_OUTCOMES = [("clear", "clear", "shows"), ("shows",) * 3, ("clear",) * 3, ("unsure",) * 3, ("not_run",) * 3]

pytestmark = [pytest.mark.long, pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Database.in_file(tmp_path_factory.mktemp("dashboard") / "app.db")) as database:
        database.migrate()
        with database.write() as session:
            issue = add_issue(session, 1, TITLE, url="javascript:alert(1)")
            failure = Failure(kind="exception", name=HOSTILE, message=HOSTILE, stack=HOSTILE)
            odd = build(HOSTILE, "not_run", version=None, reason=HOSTILE, note=HOSTILE, failure=failure)
            further = CaseResult(label=HOSTILE, symptom="leak", builds=result_of(FIXED).builds)
            result = result_of(builds=[*result_of(FIXED).builds, odd], cases=[further])
            run = add_run(session, issue, result, code=TITLE, requested_by=HOSTILE, job={"logs": {HOSTILE: HOSTILE}})
            add_post(session, run, "failed", TITLE)
            add_run(session, issue, **failed(TITLE, runner=TITLE))
            add_run(session, issue, state="held", note=TITLE)
            add_run(session, add_issue(session, 1, "A private leak", "example/secret", private=True), result_of())
            for number, outcomes in enumerate(OTHER_OUTCOMES, 2):
                run = add_run(session, add_issue(session, number, f"Report {number}"), result_of(outcomes))
            add_missing_machine(session, run, TITLE)
            pull = add_issue(session, 50, TITLE, is_pull=True)
            add_check(session, pull, "a", {issue: ("fixes", "it is gone on the head")})
            add_check(session, pull, "b", {issue: ("cannot_tell", "the head could not be run")})
            add_check(session, pull, "d", state="waiting", note=TITLE)
            call = IsolatedCall(op="aten::gelu", expression="x", program="x", files={"x.bin": "AP8="})
            closed = add_issue(session, 7, "\xdcberlauf in 'gelu'", state="closed")
            add_run(session, closed, result_of(builds=[build("stable", "shows", isolated=call)]))
        with served(database) as url:
            yield url


@pytest.fixture(scope="module")
def browser():
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)) as b,
    ):
        yield b


@pytest.fixture
def page(browser, site):
    with closing(browser.new_context(base_url=site, http_credentials={"username": "", "password": TOKEN})) as context:
        context.set_default_timeout(120_000)
        yield context.new_page()


def test_a_maintainer_clicks_from_the_list_to_a_log_and_hostile_text_stays_text(page, site):
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto("/")
    assert "GitHub refused a comment" in page.get_by_label("Needs attention").inner_text()
    assert page.locator("h2").first.inner_text().startswith("Fixed but still open")
    page.locator("a.title").first.click()
    assert page.locator("h1").text_content() == TITLE
    page.get_by_role("link", name="Run 1: repro").click()
    assert page.locator(".headline").inner_text().startswith("Fixed in nightly")
    assert page.get_by_role("img", name="driver memory").locator("polyline").first.bounding_box()["height"] > 100
    assert [text for text in complaints if "favicon" not in text] == []
    with page.expect_download() as saving:
        page.get_by_role("link", name="Save repro.py").click()
    assert (saving.value.suggested_filename, saving.value.path().read_text()) == ("repro.py", TITLE)
    page.locator(".files a").last.click()
    assert page.locator("pre").text_content() == HOSTILE
    assert page.title() != "taken"
    assert all(url.startswith(site) for url in requests)


def test_every_page_fits_a_dark_phone_and_gains_no_element_from_hostile_text(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    for path in PAGES:
        page.goto(path)
        assert "<script>" in page.locator("main").inner_text(), path
        assert page.locator("script, img, i, [onerror], [href^=javascript]").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 19, 24)"


def test_on_a_phone_every_filter_shows_and_a_search_keeps_the_chosen_one(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/")
    boxes = [link.bounding_box() for link in page.locator(".filters a").all()]
    assert len(boxes) == 8 and all(0 <= box["x"] < box["x"] + box["width"] <= 360 for box in boxes)
    page.get_by_role("searchbox").fill("report")
    page.get_by_label("Order").select_option(label="Highest number first")
    page.get_by_role("button", name="Search").click()
    page.wait_for_url("**/?q=report&sort=newest")
    assert page.locator("a.title").all_inner_texts() == [f"Report {number}" for number in (6, 5, 4, 3, 2)]
    page.get_by_role("link", name="Regressed").click()
    page.get_by_role("searchbox").fill(HOSTILE)
    page.keyboard.press("Enter")
    page.get_by_text("No issue matches").wait_for()
    assert "verdict=regressed" in page.url and page.locator("script, img").count() == 0
    assert page.locator(".filters [aria-current]").inner_text().split() == ["Regressed", "0"]


def test_a_maintainer_finds_a_pull_request_and_sees_no_green_for_its_old_commits(page):
    page.goto("/")
    page.get_by_role("searchbox").fill("#50")
    page.keyboard.press("Enter")
    page.locator("a[href='/pulls/example/pytorch/50']").click()
    page.get_by_role("heading", name="Earlier checks").wait_for()
    assert page.locator(".badge").all_inner_texts() == ["waiting", "outdated", "outdated"]
    page.get_by_role("link", name="Run 5").click()
    assert "the head could not be run" in page.locator(".headline").inner_text()
    assert not page.locator("table").is_visible()
    page.get_by_text("What this machine measured").click()
    assert page.locator("table").is_visible()


def test_a_maintainer_finds_a_closed_issue_and_saves_the_inputs_of_its_call(page):
    page.goto('/?sort=newest&q="\xfcberlauf in"')
    assert page.locator(".rows .badge").all_inner_texts() == ["closed", "reproducible"]
    page.locator("a.title").click()
    page.get_by_role("link", name="Save it with them").click()
    with page.expect_download() as saving:
        page.get_by_role("link", name="Save x.bin").click()
    assert (saving.value.suggested_filename, saving.value.path().read_bytes()) == ("x.bin", b"\x00\xff")


def test_the_set_up_page_fits_a_phone_with_a_long_address(page, github):
    page.set_viewport_size({"width": 360, "height": 740})
    with setting_up(github, "--webhook-url", "https://bot.example.org/" + "w" * 200) as (_, url):
        page.goto(url)
        assert "w" * 200 in page.inner_text("table")
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_signing_in_returns_to_the_private_page_that_was_asked_for(page):
    page.goto("/issues/example/secret/1?from=(mail)*[1]|{2}")
    page.get_by_role("link", name="Sign in").click()
    assert page.locator("h1").inner_text() == "A private leak"


def test_signing_in_shows_private_issues_on_every_later_page(page):
    page.goto("/")
    assert "A private leak" not in page.content()
    page.get_by_role("link", name="Sign in").click()
    page.get_by_role("link", name="A private leak").click()
    page.get_by_role("link", name="Run 1: repro").click()
    assert page.locator(".headline").inner_text().startswith("Reproducible")
    assert TOKEN not in page.url + page.content()
