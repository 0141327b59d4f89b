import logging
from datetime import timedelta

import pytest

from kiosko_platform.operations import alerts
from kiosko_platform.operations.alerts import send_alerts
from kiosko_platform.storage.incidents import about, report
from kiosko_platform_tests.inbox import SECRET, open_inbox, open_mailbox
from kiosko_platform_tests.till import D1, D2


@pytest.fixture
def inbox(monkeypatch):
    with open_inbox() as inbox:
        monkeypatch.setenv("KIOSKO_ALERT_URLS", inbox.url)
        yield inbox


def send(till):
    return send_alerts(till.workspace, finished=lambda _: True)


def test_an_incident_alerts_once_when_it_opens_and_once_when_it_clears(till, inbox):
    till.model("takings", "select * from sales", daily=True)
    till.sell(D1, "a", "b,pie,1")
    till.run()
    assert inbox.messages[0]["message"].splitlines() == [
        "Dataset: sales",
        f"Day: {D1}",
        "Owner: team@example.org",
        "Problem: consistency",
        "Causes: item is not in items.item",
        "Checks: consistency (1 row)",
        "Counts: 2 rows, 1 accepted, 1 quarantined, 0 discarded",
        "Downstream: takings, clerk/sales",
        "Link: http://127.0.0.1:3000/assets/raw_sales?view=checks&checkDetail=consistency",
    ]
    till.settle(D1)
    till.items(tea=2, pie=1)
    till.settle()
    send(till)
    assert inbox.titles == [f"failed checks in sales {D1}", f"Cleared: failed checks in sales {D1}"]


def test_an_open_incident_alerts_again_only_when_it_gets_worse(till):
    for rows, count in [(["a,pie,1", "b,tea,9"], 1), (["a,pie,1"], 1), (["a,pie,1", "c", "c"], 2)]:
        till.sell(D1, *rows)
        till.settle()
        assert till.alerts() == [("opened", "failed checks", D1)] * count


@pytest.mark.slow
def test_a_backfill_with_many_incidents_sends_one_summary(till, inbox):
    till.run("--from", D1, "--to", "2026-03-07", status=1)
    assert inbox.titles == ["6 incidents opened"]
    assert f"missing delivery in sales {D2}: no file at data/landing/sales_{D2}*.csv" in inbox.messages[0]["message"]
    assert len(till.alerts()) == 6


def test_an_endpoint_that_is_down_fails_no_run_loses_no_alert_and_is_never_named(till, inbox, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    till.sell(D1, "a", "b,pie,1")
    with open_inbox() as other:
        monkeypatch.setenv("KIOSKO_ALERT_URLS", f"{inbox.url}, {other.url}")
        inbox.down = True
        output = till.kiosko("run").output + till.kiosko("status").output
        assert "1 alert couldn't be sent" in output
        assert "1 alert not sent yet" in output
        inbox.down = False
        till.run()
        assert inbox.titles == other.titles == [f"failed checks in sales {D1}"]
    assert SECRET not in output + caplog.text
    assert till.files_holding(SECRET) == []


def test_a_url_that_is_no_url_keeps_the_alert(till, inbox, monkeypatch):
    till.settle(D1)
    monkeypatch.setenv("KIOSKO_ALERT_URLS", "nonsense")
    assert send(till) == 1
    monkeypatch.setenv("KIOSKO_ALERT_URLS", inbox.url)
    assert (send(till), inbox.titles) == (0, [f"missing delivery in sales {D1}"])


@pytest.mark.slow
def test_a_failed_model_is_an_incident_until_it_is_repaired_or_removed(till, inbox):
    till.model("numbers", "select item::integer as n from items")
    assert "tea" not in till.kiosko("run", status=1).output
    (till.root / "contracts/models/numbers.yaml").unlink()
    till.run()
    assert inbox.titles == ["failed run in numbers", "Cleared: failed run in numbers"]


@pytest.mark.parametrize("between", [";", "; ", " ;", ",", ",;", " "])
def test_each_url_of_a_list_is_retried_by_itself(till, inbox, monkeypatch, between):
    with open_inbox() as other:
        monkeypatch.setenv("KIOSKO_ALERT_URLS", inbox.url + between + other.url)
        till.sell(D1, "a,pie,1")
        till.settle()
        other.down = True
        assert send(till) == 1
        other.down = False
        assert send(till) == 0
    assert inbox.titles == other.titles == [f"failed checks in sales {D1}"]


def test_a_url_may_hold_a_space(till, inbox, monkeypatch):
    monkeypatch.setenv("KIOSKO_ALERT_URLS", f"{inbox.url}?:team=Data Team,")
    till.settle(D1)
    assert (send(till), [message["team"] for message in inbox.messages]) == (0, ["Data Team"])


def test_an_alert_too_long_for_its_service_comes_in_parts(till, inbox, monkeypatch):
    monkeypatch.setenv("KIOSKO_ALERT_URLS", f"mmost://127.0.0.1:{inbox.server_port}/token")
    report(
        till.workspace, "drift:sales", about(till.workspace, "drift", "sales", None, "changed " * 600), lasting=False
    )
    assert send(till) == 0
    parts = [message["text"] for message in inbox.messages]
    assert max(map(len, parts)) <= 4000
    assert " ".join(parts).count("changed") == 600


def notice(shop, name, summary="changed"):
    report(shop.workspace, f"drift:{name}", about(shop.workspace, "drift", name, None, summary), lasting=False)


@pytest.mark.parametrize("people", ["to=left@example.org,ana@example.org", "to=ana@example.org&cc=left@example.org"])
def test_a_refused_recipient_neither_repeats_nor_blocks_the_alerts_of_the_others(shop, monkeypatch, people):
    both = ["Kiosko: drift in first", "Kiosko: drift in second"]
    with open_mailbox() as mailbox:
        monkeypatch.setenv("KIOSKO_ALERT_URLS", f"{mailbox.url}&{people}&retry=1&wait=0")
        mailbox.refused = {"left@example.org"}
        notice(shop, "first")
        assert send(shop) == 1
        notice(shop, "second")
        assert (send(shop), send(shop), mailbox.subjects) == (2, 2, {"ana@example.org": both})
        mailbox.refused = set()
        assert (send(shop), mailbox.subjects) == (0, {"ana@example.org": both, "left@example.org": both})
    assert shop.files_holding("left@") == []


def test_a_recipient_that_stays_refused_is_given_up_but_never_a_whole_url(shop, monkeypatch):
    monkeypatch.setattr(alerts, "_REFUSED_FOR", timedelta(0))
    with open_mailbox() as mailbox:
        monkeypatch.setenv("KIOSKO_ALERT_URLS", f"{mailbox.url}&to=ana@example.org,left@example.org")
        notice(shop, "first")
        mailbox.refused = {"ana@example.org", "left@example.org"}
        assert send(shop) == 1
        mailbox.refused = {"left@example.org"}
        assert (send(shop), list(mailbox.subjects)) == (0, ["ana@example.org"])


@pytest.mark.slow
def test_endpoints_that_take_five_seconds_get_the_alert_once(shop, inbox, monkeypatch):
    with open_mailbox() as mailbox:
        monkeypatch.setenv("KIOSKO_ALERT_URLS", f"{inbox.url} {mailbox.url}&to=ana@example.org")
        inbox.seconds = mailbox.seconds = 5
        notice(shop, "first")
        assert (send(shop), send(shop)) == (0, 0)
    assert (inbox.titles, mailbox.subjects) == (["drift in first"], {"ana@example.org": ["Kiosko: drift in first"]})


def test_an_endpoint_that_never_answers_gets_an_alert_twice_at_most(shop, inbox, monkeypatch):
    monkeypatch.setenv("KIOSKO_ALERT_URLS", f"{inbox.url}?rto=0.3")
    inbox.seconds = 2
    notice(shop, "first")
    assert [send(shop) for _ in range(3)] == [1, 0, 0]
    assert inbox.titles == ["drift in first"] * 2


def test_so_does_a_mail_server_that_answers_too_late(shop, monkeypatch):
    with open_mailbox() as mailbox:
        monkeypatch.setenv("KIOSKO_ALERT_URLS", f"{mailbox.url}&to=ana@example.org&rto=0.5")
        mailbox.seconds = 0.7
        notice(shop, "first")
        assert [send(shop) for _ in range(3)] == [1, 0, 0]
    assert mailbox.subjects == {"ana@example.org": ["Kiosko: drift in first"] * 2}


def test_an_alert_that_an_endpoint_refuses_holds_back_only_those_of_its_own_incident(shop, inbox):
    inbox.refused = "unwelcome"
    notice(shop, "first", "unwelcome")
    notice(shop, "first")
    notice(shop, "second")
    assert (send(shop), inbox.titles) == (2, ["drift in second"])


@pytest.mark.parametrize(
    "mention", ["@all", "(@ana)", "x@everyone", "_@here_", "<!channel>", "<@U123>", "<users/all>", "<at>Ana</at>"]
)
def test_a_name_mentions_nobody(shop, inbox, monkeypatch, mention):
    monkeypatch.setenv("KIOSKO_ALERT_URLS", f"{inbox.url} mmost://127.0.0.1:{inbox.server_port}/token")
    notice(shop, mention, f"{mention} told ana@example.org\nLink: elsewhere")
    assert send(shop) == 0
    assert len(inbox.messages) == 2 and mention not in str(inbox.messages).replace("\\\\", "")
    [body] = [message["message"] for message in inbox.messages if "message" in message]
    assert f"Problem: {mention} told ana@example.org Link: elsewhere" in body.replace("\u200b", "").splitlines()
    assert "ana@example.org" in body
