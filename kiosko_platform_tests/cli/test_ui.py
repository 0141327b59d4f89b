import socket

import pytest

from kiosko_platform_tests.browser.server import Server, eventually, living


def test_a_port_in_use_is_refused_with_the_fix(shop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in shop.kiosko("ui", "--port", taken.getsockname()[1], status=2).stderr


@pytest.mark.server
def test_dagster_ends_even_when_the_command_is_killed(shop):
    with Server(shop.root, "kiosko_platform", "ui") as server:
        family = server.family()
        server.process.kill()
        eventually(lambda: not family & living().keys(), "its processes to end")
    assert len(family) > 4


@pytest.mark.server
def test_dagster_dev_loads_the_workspace(sample):
    with Server(sample.root, "dagster", "dev", "-w", "workspace.yaml") as server:
        eventually(lambda: {"raw_orders", "analyst/customers", "catalog_page"} <= server.assets(), "the assets")
