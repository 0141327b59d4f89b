import socket
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from kiosko_platform.contracts.sources.connections import RemoteConfig
from kiosko_platform.sources.connecting import SourceError
from kiosko_platform.sources.remote.server import RemoteFile, open_server
from kiosko_platform_tests.servers.processes import HOST

pytestmark = pytest.mark.server


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("AWS_ENDPOINT_URL", each) for each in ("{address}", '"http://{address}"', "http://{address}x")),
        *(("AWS_REGION", "eu\nwest"), ("AWS_SESSION_TOKEN", "a\nb")),
    ],
)
def test_a_mistyped_setting_is_no_crash_and_no_failed_connection(name, value, monkeypatch):
    settings = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_ENDPOINT_URL": "http://{address}"}
    config = RemoteConfig(url="s3://bucket/in", timeout_seconds=1)
    with socket.create_server((HOST, 0)) as silent:
        for variable, text in (settings | {name: value}).items():
            monkeypatch.setenv(variable, text.format(address=f"{HOST}:{silent.getsockname()[1]}"))
        with pytest.raises(SourceError, match="A setting for S3 is not valid"), open_server(config) as server:
            list(server.list("*.csv"))


@pytest.mark.parametrize("empty", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_CHECKSUM_ALGORITHM"])
def test_an_empty_variable_counts_as_not_set(empty, monkeypatch):
    from obstore import sign  # It makes the address, and connects to nothing.

    for variable, text in {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", empty: ""}.items():
        monkeypatch.setenv(variable, text)
    with open_server(RemoteConfig(url="s3://bucket/in", region="eu-west-1")) as server:
        address = sign(server.store, "GET", "a.csv", timedelta(minutes=1))
    assert address.startswith("https://s3.eu-west-1.amazonaws.com/bucket/in/a.csv?")


def test_a_web_page_is_not_taken_for_an_empty_bucket(monkeypatch):
    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(page := b"<html><body>Sign in</body></html>")))
            self.end_headers()
            self.wfile.write(page)

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    with HTTPServer((HOST, 0), Page) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        config = RemoteConfig(url="s3://bucket", endpoint=f"http://{HOST}:{server.server_port}")
        with pytest.raises(SourceError, match="did not answer as an S3 service"), open_server(config) as folder:
            list(folder.list("*.csv"))
        server.shutdown()


def test_a_service_that_ignores_ranges_is_named(monkeypatch):
    class Whole(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"id")

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    with HTTPServer((HOST, 0), Whole) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        config = RemoteConfig(url="s3://bucket", endpoint=f"http://{HOST}:{server.server_port}")
        with pytest.raises(SourceError, match="ignores the Range header"), open_server(config) as folder:
            folder.read(RemoteFile("a.csv", 2, None, "1"), 0, 2)
        server.shutdown()
