import re
import shutil

import pytest

from kiosko_platform_tests.browser.server import Server, eventually, living
from kiosko_platform_tests.shop import Shop

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect
PATIENCE = 120_000


@pytest.fixture(scope="module")
def project(loaded_sample, tmp_path_factory):
    return Shop(shutil.copytree(loaded_sample, tmp_path_factory.mktemp("ui") / "sample"))


@pytest.fixture(scope="module")
def ui(project):
    """One `kiosko ui` for all these tests, which must then stop cleanly."""
    with Server(project.root, "kiosko_platform", "ui") as server:
        yield server
        family = server.family()
        assert server.press_ctrl_c() == 0
    assert len(family) > 4 and not family & living().keys()
    assert f"The UI is at {server.url}." in (said := server.log.read_text())
    assert not re.search(r"Warning|DEBUG|INFO|Traceback", said), said


@pytest.fixture
def visit(ui, page):
    page.set_default_timeout(PATIENCE)
    expect.set_options(timeout=PATIENCE)
    yield lambda path: page.goto(ui.url + path)
    expect.set_options(timeout=5000)


def row(page, text):
    return page.get_by_role("row").filter(has_text=text).last


def open_picture(page, label, title):
    """The dialog closes if the table behind it is drawn again, so it may take a second click."""

    def width():
        if not page.get_by_role("dialog").count():
            row(page, label).get_by_text("[Show Markdown]").click()
        return any(page.get_by_alt_text(title).evaluate_all("images => images.map((image) => image.naturalWidth)"))

    eventually(width, title)


def end_of_run(ui, before):
    def ended():
        return [status for run, status in ui.runs().items() if run not in before and status in ("SUCCESS", "FAILURE")]

    return eventually(ended, "the run")


def test_a_check_has_its_plot_its_history_and_its_days(page, visit):
    visit("/assets/raw_orders?view=checks&checkDetail=freshness")
    expect(page.get_by_text("Checks (7)")).to_be_visible()
    expect(row(page, "age_hours")).to_contain_text("23.2")
    expect(page.locator("canvas")).to_be_visible()
    page.get_by_role("tab", name="Execution history").click()
    expect(row(page, "2026-08-14")).to_contain_text("Failed")
    expect(row(page, "2026-08-15")).to_contain_text("Passed")
    page.get_by_role("tab", name="Partitions").last.click()
    expect(page.get_by_text("Passed (12)")).to_be_visible()


def test_the_quarantine_gives_its_reasons(page, visit):
    visit("/assets/orders_quarantine?view=partitions&partition=2026-08-14")
    expect(row(page, "order_id is repeated").get_by_role("cell")).to_have_text(
        ["uniqueness", "order_id is repeated", "2"]
    )
    expect(page.get_by_text("kiosko quarantine list orders --day 2026-08-14")).to_be_visible()


def test_an_asset_shows_its_owner_group_columns_and_lineage_picture(page, visit):
    visit("/assets/analyst/customers")
    for text in ("delivery-app", "role_analyst"):
        expect(page.get_by_text(text, exact=True).first).to_be_visible()
    for text in ("classification: confidential", "pii: masked", "From customers.customer_email."):
        expect(row(page, "customer_email")).to_contain_text(text)
    open_picture(page, "column lineage", "Column lineage")


def test_the_evidence_has_its_chart(page, visit):
    visit("/assets/evidence")
    open_picture(page, "chart", "Control status by domain")


def test_execute_all_leaves_the_published_tables_alone(page, visit, ui, project):
    before, runs = project.table("fact_orders"), ui.runs()
    visit("/assets/raw_orders?view=checks")
    expect(page.get_by_text("Checks (7)")).to_be_visible()
    if (button := page.get_by_role("button", name="Execute all")).is_enabled():
        button.click()
        end_of_run(ui, runs)
    assert project.table("fact_orders").equals(before)


def test_a_day_is_materialized_from_the_ui(page, visit, ui, project):
    visit("/locations/kiosko/asset-groups/orders")
    page.get_by_role("button", name="Materialize all").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("textbox")).to_be_visible()
    if (older := dialog.get_by_role("button", name="Show all partitions")).count():
        older.click()
    dialog.get_by_role("textbox").fill("2026-08-14")
    page.keyboard.press("Enter")
    with page.expect_response(lambda response: "LaunchPipelineExecution" in response.url) as launch:
        dialog.get_by_role("button", name="Launch 1 run").click()
    run = launch.value.json()["data"]["launchPipelineExecution"]["run"]["id"]
    eventually(lambda: ui.runs()[run] in ("SUCCESS", "FAILURE"), "the run")
    assert ui.runs()[run] == "SUCCESS"
    assert project.table("orders_quarantine").height == 6
    visit("/assets/fact_orders?view=partitions&partition=2026-08-14")
    expect(row(page, "run_id")).to_contain_text(run)


def test_an_edit_is_reloaded_and_a_lowering_shows_as_pending(page, visit, ui, project):
    project.model("cities", "select town from stores")
    eventually(lambda: "contracts/models/cities.yaml" in ui.log.read_text(), "the error")
    project.edit("contracts/customers_contract.yaml", "pii: true", "pii: false")
    project.model("cities", "select city from stores", description="Profit & loss <b>by</b> city!")
    eventually(lambda: "cities" in ui.assets(), "the reload")
    visit("/assets/cities")
    expect(page.get_by_text("Profit & loss <b>by</b> city!", exact=True)).to_be_visible()
    visit("/assets/customers")
    expect(page.get_by_text("review: reviewed")).to_be_visible()
    expect(page.get_by_text("Pending approval: customer_email")).to_be_visible()
    expect(row(page, "classification: confidential")).to_contain_text("pii: true")
