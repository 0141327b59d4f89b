import pytest


@pytest.mark.parametrize("folder", ["My%20Shop", "what?"])
def test_a_path_that_dagster_would_misread_is_refused(shop, tmp_path, monkeypatch, folder):
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "homes" / folder))
    shop.contract("t", [{"name": "id", "type": "integer"}])
    shop.deliver("t.csv", "id\n1\n")
    assert "set DAGSTER_HOME to another" in shop.kiosko("run", status=2).output
    assert not (tmp_path / "homes").exists()
