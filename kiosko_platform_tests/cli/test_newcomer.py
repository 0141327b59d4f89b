"""Slips that a newcomer makes, and what they are told."""

from kiosko_platform_tests.commands import kiosko


def test_a_second_export_keeps_the_edited_sheet(sample):
    export = ["quarantine", "export", "orders", "--day", "2026-08-14", "--out", sample.root / "fix.csv"]
    sample.kiosko(*export)
    sample.edit("fix.csv", "P099", "P001-edited")
    assert "is now" in sample.kiosko(*export).stdout
    assert "P001-edited" in (sample.root / "fix.earlier-1.csv").read_text()


def test_unrelated_files_are_not_drafted_as_one(shop):
    files = [shop.deliver("a.csv", "id,name,city\n1,x,y\n"), shop.deliver("b.csv", "id,amount,method\n1,2,z\n")]
    assert "share few" in shop.kiosko("source", "draft", *files, "--name", "both", status=2).stderr
    assert "a_contract.yaml" in shop.kiosko("source", "draft", files[0]).stdout


def test_a_held_row_shows_the_token_that_the_role_sees(shop):
    shop.contract(
        "t", [{"name": "who", "type": "integer", "pii": True}, {"name": "n", "type": "integer", "minimum": 1}]
    )
    shop.declare("policy", roles={"r": {"tables": {"t": "all"}}})
    shop.deliver("t.csv", "who,n\n17850,1\n17850.0,0\n")
    shop.settle()
    assert shop.query("r", "from t")[0]["who"] in shop.kiosko("quarantine", "list", "t").stdout


def test_a_slip_gets_the_way_on(shop):
    assert 'Did you mean "status"' in kiosko("stauts", status=2).stderr
    assert f"inside the project {shop.root}" in kiosko("status", project=shop.root / "contracts", status=2).stderr
    assert "kiosko source draft" in shop.kiosko("status").stdout
