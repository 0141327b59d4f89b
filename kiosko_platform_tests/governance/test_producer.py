import getpass
import hashlib
import json
import os
from hashlib import sha256

import pytest

from kiosko_platform_tests.governance.crm import (
    CONTRACT,
    ME,
    PEOPLE,
    POLICY,
    RAW,
    ROWS,
    access,
    approve,
    change,
    events,
    open_crm,
    seen,
    tokens,
)

FITTING = sha256(b"id,store,contact").hexdigest()


@pytest.fixture
def crm(shop):
    return open_crm(shop, CONTRACT.replace("pii: true", "classification: public"), f"trusted_writers: [{ME}]\n{POLICY}")


def state(shop, fingerprint=FITTING, **sensitivity):
    return shop.deliver(
        "people.csv.manifest.json", json.dumps({"fingerprint": fingerprint, "sensitivity": sensitivity})
    )


def test_the_fingerprint_is_the_hash_of_the_header(crm):
    assert crm.kiosko("source", "fingerprint", "people", crm.data / "landing/people.csv").stdout.strip() == FITTING


def test_the_word_tightens_at_once_and_lowers_only_with_approval(crm):
    manifest = state(crm, Contact="pii")
    crm.run()
    assert seen(crm) == tokens(crm)
    assert "never below" in crm.kiosko("source", "review", "people", "--set", "contact=internal", status=1).output
    approve(crm, "people", "--lowering")
    assert seen(crm) == tokens(crm)
    manifest.unlink()
    crm.run()
    assert (seen(crm), list(access(crm)["pending"])) == (tokens(crm), ["contact"])
    approve(crm, "people", "--lowering")
    assert seen(crm) == RAW


def test_the_word_leaves_the_mask_to_the_contract_under_approval(crm):
    state(crm, contact="pii")
    crm.run()
    change(crm, PEOPLE, "classification: public", "mask: {keep_prefix: 1}")
    assert seen(crm) == tokens(crm)
    approve(crm, "people", "--lowering")
    assert seen(crm) == ["a****", "b****", None]


def test_the_word_decides_no_undecided_column(crm):
    state(crm, contact="pii")
    crm.edit(PEOPLE, ", classification: public", "")
    crm.run()
    assert seen(crm, "finance") is None


@pytest.mark.parametrize(
    ("fingerprint", "word", "reason"),
    [("0" * 64, "pii", "fingerprint doesn't fit"), (FITTING, "secret", "none of pii")],
)
def test_a_refusal_is_recorded_once(crm, fingerprint, word, reason):
    state(crm, fingerprint, contact=word)
    for rows in ("4,A,\n", "5,A,\n"):
        crm.deliver("people.csv", ROWS + rows)
        crm.settle()
    assert seen(crm)[:3] == RAW
    assert reason in access(crm)["word_refused"][0]
    assert len(events(crm, "word_refused")) == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_word_of_another_account_is_refused(crm):
    os.chown(state(crm, contact="pii"), 65534, -1)
    crm.run()
    assert seen(crm) == RAW
    assert "not among the policy's trusted_writers" in access(crm)["word_refused"][0]


def test_the_first_verdict_quotes_no_key_that_the_producer_calls_personal(crm):
    state(crm, id="pii")
    crm.deliver("people.csv", "id,store,contact\n770077,A,x\n770077,A,y\n")
    assert "770077" not in crm.settle().verdict.model_dump_json()


def test_a_later_days_label_takes_the_value_out_of_an_earlier_verdict_in_the_same_run(shop):
    schema = [{"name": "id", "type": "integer", "unique": True}, {"name": "n", "type": "integer", "minimum": 0}]
    shop.contract("s", schema, "s/{date}.csv")
    shop.declare("policy", trusted_writers=[getpass.getuser()])
    shop.deliver("s/2026-03-02.csv", "id,n\n987654321,-5\n")
    assert "987654321" in shop.settle().verdict["validity"].detail
    label = {"fingerprint": hashlib.sha256(b"id,n").hexdigest(), "sensitivity": {"id": "pii"}}
    shop.deliver("s/2026-03-03.csv", "id,n\n3,10\n")
    shop.deliver("s/2026-03-03.csv.manifest.json", json.dumps(label))
    shop.settle()
    assert [name for name in shop.files_holding("987654321") if name.startswith("records")] == []
