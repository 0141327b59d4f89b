import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from kiosko_platform.errors import DeniedError
from kiosko_platform.storage.access import refusal
from kiosko_platform_tests.commands import REPOSITORY, kiosko
from kiosko_platform_tests.shop import Shop

MEMBER, OUTSIDER, GROUP = 61001, 61002, 61000


@pytest.mark.parametrize(
    ("identity", "action", "zone"),
    [
        ("extractor", "write", "serving"),
        ("extractor", "write", "tables"),
        ("extractor", "read", "token_key"),
        ("transformer", "write", "serving"),
        ("transformer", "read", "landing"),
        ("publisher", "read", "deliveries"),
        ("publisher", "write", "tables"),
        ("stranger", "read", "tables"),
    ],
)
def test_a_step_is_denied_what_is_not_its_job_on_record(shop, identity, action, zone):
    with pytest.raises(DeniedError, match=f"{identity} may not {action} {zone}"):
        shop.workspace.acting_as(identity).path(zone, action=action)
    event = json.loads((shop.data / "audit/events.jsonl").read_text())
    assert (event["actor"], event["action"], event["resource"], event["outcome"]) == (identity, action, zone, "denied")


def test_a_role_may_only_query_its_own_grants(sample):
    policy = sample.workspace.project.policy
    assert refusal(policy, "role:support", "query", "serving/support/customers") is None
    assert refusal(policy, "role:support", "write", "serving/support/customers")
    assert refusal(policy, "role:support", "query", "serving/support/dim_store")
    assert refusal(policy, "role:support", "query", "serving/finance/customers")


def readable_by(uid, gid, data):
    """Tries each file by its full path, as folders that can't be listed may still be passed through."""
    files = [str(path) for path in data.rglob("*") if path.is_file()]
    script = 'for f; do head -c1 "$f" >/dev/null && echo "$f"; [ -w "$f" -o -w "${f%/*}" ] && exit 1; done; exit 0'
    account = {"user": uid, "group": gid, "extra_groups": [], "cwd": "/"}
    done = subprocess.run(["sh", "-c", script, "sh", *files], capture_output=True, text=True, check=True, **account)
    return {Path(line).relative_to(data).as_posix() for line in done.stdout.splitlines()}


def follow_recipe(shop, group):
    recipes = re.findall(r"```console\n(\$ chmod.*?)```", (REPOSITORY / "docs/access.md").read_text(), re.DOTALL)
    script = next(recipe for recipe in recipes if group in recipe).replace("$ ", "").replace(group, str(GROUP))
    subprocess.run(["sh", "-ec", script], cwd=shop.root, check=True)


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can act as another account.")
def test_the_documented_recipe_lets_senders_deliver_and_nobody_else():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        kiosko("init", "--empty", root := Path(folder, "shop"))

        def can(script, uid, gid):
            return not subprocess.run(["sh", "-ec", script], cwd=root, user=uid, group=gid, extra_groups=[]).returncode

        deliver = "echo id > data/landing/new.csv"
        assert not can(deliver, MEMBER, GROUP)
        follow_recipe(Shop(root), "senders")
        assert can(deliver, MEMBER, GROUP)
        assert not can("ls data/landing", MEMBER, GROUP) and not can("rm -f data/landing/new.csv", OUTSIDER, GROUP)
        assert not can("cat data/landing/new.csv", OUTSIDER, OUTSIDER)


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can act as another account.")
@pytest.mark.slow
def test_the_documented_recipe_gives_a_group_one_role_also_after_the_next_run(loaded_sample):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to others.
        Path(folder).chmod(0o755)
        shop = Shop(shutil.copytree(loaded_sample, Path(folder, "shop")))
        shop.root.chmod(0o755)
        follow_recipe(shop, "analysts")

        def check():
            own = {p.relative_to(shop.data).as_posix() for p in shop.data.glob("serving/analyst/**/*") if p.is_file()}
            assert readable_by(MEMBER, GROUP, shop.data) == own
            assert readable_by(OUTSIDER, OUTSIDER, shop.data) == set()
            return own

        before = check()
        day = (shop.data / "landing/orders/orders_2026-08-15.csv").read_text().replace("08-15", "08-16")
        shop.deliver("orders/orders_2026-08-16.csv", day.replace("ORD-", "NEW-"), "2026-08-17T09:00:00")
        shop.edit("contracts/policy.yaml", "      customers: [", "      stores: all\n      customers: [")
        shop.run()
        new = ["fact_orders/2026-08-16", "stores/all"]
        assert check() - before == {f"serving/analyst/{name}.parquet" for name in new}
