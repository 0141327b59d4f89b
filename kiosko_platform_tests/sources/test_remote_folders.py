"""A project whose files are on a real S3 or SFTP server."""

import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kiosko_platform.errors import KioskoError
from kiosko_platform.pipeline.polling import poll_sources
from kiosko_platform.sources.remote import folder
from kiosko_platform.storage.incidents import incidents
from kiosko_platform_tests.servers.processes import HOST, PASSWORD, free_port
from kiosko_platform_tests.servers.relay import relay
from kiosko_platform_tests.servers.s3 import ACCESS_KEY, SECRET_KEY
from kiosko_platform_tests.sources.conftest import EMAIL, ID, ago, declare, ids, problems, zipped

pytestmark = pytest.mark.server
ON_S3, ON_SFTP = (pytest.mark.parametrize("remote", [kind], indirect=True) for kind in ("s3", "sftp"))
NAME = f"sales/{ago(2)}.csv"


def rows(*numbers):
    return "id,email\n" + "".join(f"{n},person{n}@example.org\n" for n in numbers)


class Remote:
    def __init__(self, kind, server, shop, tmp_path, monkeypatch):
        self.kind, self.server, self.shop = kind, server, shop
        if kind == "s3":
            self.bucket, self.store = server.new_bucket()
            self.keys = {"url": f"s3://{self.bucket}/drop box/", "endpoint": server.endpoint}
            monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
            monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
        else:
            (root := tmp_path / "drop box").mkdir()
            self.root, self.keys = root, {"url": server.url(root), "host_key": server.public_key()}
            self.keys |= {"private_key_env": "DROP_KEY", "password_env": "DROP_PASSWORD"}
            monkeypatch.setenv("DROP_KEY", str(server.folder / "client"))
            monkeypatch.setenv("DROP_PASSWORD", PASSWORD)
        self.contract()

    def contract(self, files="sales/{date}*.csv", remote=None, **keys):
        declare(self.shop, {"files": files, "remote": self.keys | (remote or {})}, ID, EMAIL, **keys)

    def put(self, name, content, age=None):
        content = content if isinstance(content, bytes) else content.encode()
        if self.kind == "s3":
            self.store.put(f"drop box/{name}", content)
        else:
            (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            os.utime(path, (time.time() - (random.randint(100, 9999) if age is None else age),) * 2)

    def get(self, name):
        return (
            bytes(self.store.get(f"drop box/{name}").bytes()) if self.kind == "s3" else (self.root / name).read_bytes()
        )

    def through(self, port):
        key = "endpoint" if self.kind == "s3" else "url"
        return {key: self.keys[key].replace(f":{self.server.port}", f":{port}")}


@pytest.fixture(params=["s3", "sftp"])
def remote(request, shop, tmp_path, monkeypatch):
    return Remote(request.param, request.getfixturevalue(f"{request.param}_server"), shop, tmp_path, monkeypatch)


@pytest.fixture
def fetched(monkeypatch):
    names, copy = [], folder.RemoteFolder._copy
    monkeypatch.setattr(
        folder.RemoteFolder, "_copy", lambda self, item, path: (names.append(item.name), copy(self, item, path))
    )
    return names


def test_only_what_is_new_or_changed_is_fetched(shop, remote, fetched):
    odd = f"sales/{ago(1)} ñ #1 100%+[a].csv"
    for name, content in {NAME: rows(1), odd: rows(2), f"{NAME}.part": rows(8), "sales/old.csv": rows(9)}.items():
        remote.put(name, content)
    remote.put(f"{NAME}.manifest.json", json.dumps({"received_at": f"{ago(1)}T05:00:00"}))
    assert shop.settle(ago(2)) and ids(shop) == [1, 2]
    assert shop.settle(ago(2)).latest.files[0].arrival.hour == 5
    assert fetched == [NAME, odd]
    remote.put(NAME, rows(3, 4))
    shop.settle()
    assert (fetched[2:], ids(shop)) == ([NAME], [2, 3, 4])
    assert "drop box/sales/old.csv" in shop.kiosko("run", status=None).output


def test_zip_files_in_nested_folders_are_read_in_place(shop, remote):
    remote.contract("**/{date}.csv")
    remote.put(f"2026/08/{ago(2)}.zip", zipped({"a.csv": rows(1), "b/c.csv": rows(2)}))
    remote.put(f"{ago(1)}.zip", zipped({"a.csv": rows(3)})[:-9])
    assert "is not a whole zip file" in shop.settle().verdict["validity"].detail
    assert ids(shop) == [1, 2]


@ON_S3
def test_all_of_2500_objects_are_listed_and_published(shop, remote, fetched):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: remote.put(f"sales/{ago(2)}_{n}.csv", rows(n)), range(2500)))
    shop.settle()
    shop.settle()
    assert ids(shop) == list(range(2500))
    assert len(fetched) == 2500


def test_what_was_erased_withdrawn_or_expired_does_not_return_and_the_source_is_untouched(shop, remote):
    remote.contract(retention={"days": 5})
    files = {NAME: rows(1, 2), f"sales/{ago(1)}.csv": rows(3), f"sales/{ago(9)}.csv": rows(4)}
    for name, content in files.items():
        remote.put(name, content)
    shop.settle()
    said = shop.kiosko("forget", "sales", "id=2", "--reason=asked", "--apply", status=1).output
    assert "never writes to it" in said
    shop.kiosko("withdraw", "sales", f"sales/{ago(1)}.csv", "--reason=tests", "--apply")
    shop.kiosko("retention", "--apply")
    assert {name: remote.get(name).decode() for name in files} == files
    for name, content in (files | {NAME: rows(1, 2, 5)}).items():
        remote.put(name, content)
    shop.settle()
    assert ids(shop) == [1, 5]
    assert shop.files_holding("person2@") == shop.files_holding("person4@") == []


def test_a_file_that_changes_after_the_listing_is_not_taken(shop, remote, monkeypatch):
    remote.put(NAME, rows(1))
    poll_sources(shop.workspace)
    remote.put(NAME, rows(2, 3))
    with monkeypatch.context() as patch, pytest.raises(KioskoError, match="changed while it was fetched"):
        patch.setattr("kiosko_platform.pipeline.runner.poll_sources", lambda *_: None)
        shop.settle()
    shop.settle()
    assert (problems(shop), ids(shop)) == ([], [2, 3])


@ON_SFTP
def test_a_file_waits_until_it_is_quiet_or_has_a_later_manifest(shop, remote):
    remote.put(NAME, rows(1))
    shop.settle()
    remote.put(f"{NAME}.manifest.json", "{}", age=0)
    remote.put(NAME, rows(1, 2)[:-9], age=0)
    assert "may still be uploading" in shop.kiosko("run").output
    assert ids(shop) == [1]
    remote.put(NAME, rows(1, 2), age=2)
    remote.put(f"{NAME}.manifest.json", "{}", age=0)
    shop.settle()
    assert ids(shop) == [1, 2]


@ON_SFTP
def test_a_server_whose_clock_runs_ahead_delays_a_file_no_longer(shop, remote):
    remote.contract(remote={"quiet_seconds": 1})
    remote.put(NAME, rows(1), age=-3600)
    shop.settle()
    assert ids(shop) == []
    time.sleep(1)
    shop.settle()
    assert ids(shop) == [1]


@ON_S3
def test_an_unfinished_upload_and_a_folder_marker_are_no_files(shop, remote):
    remote.server.request("POST", f"{remote.bucket}/drop%20box/sales/north/{ago(1)}.csv?uploads=")
    remote.contract("sales/*/{date}.csv")
    for marker in ("sales/", "sales/2026.01/", f"sales/a/{ago(1)}.csv/", f"sales/a/{ago(1)}.csv/_SUCCESS"):
        remote.server.request("PUT", f"{remote.bucket}/drop%20box/{marker}", "-d", "")
    said = shop.kiosko("run").output
    assert "Not read" not in said
    assert (problems(shop), ids(shop)) == ([], [])


@ON_S3
def test_the_contracts_endpoint_comes_before_the_environments(shop, remote, monkeypatch):
    remote.put(NAME, rows(1))
    for variable in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(variable, f"http://{HOST}:{free_port()}")
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    monkeypatch.setenv("AWS_CHECKSUM_ALGORITHM", "CRC32")
    shop.settle()
    assert (problems(shop), ids(shop)) == ([], [1])


@ON_SFTP
def test_a_link_that_the_account_may_not_follow_stops_no_other_file(shop, remote, monkeypatch):
    def denied(*_):
        raise PermissionError  # The server runs as the tests' account, which may be root.

    remote.put(NAME, rows(1))
    for name in (".profile", "other"):
        (remote.root / "sales" / name).symlink_to(remote.root / NAME)
    monkeypatch.setattr("paramiko.SFTPClient.stat", denied)
    shop.settle()
    assert ids(shop) == [1]


@ON_SFTP
def test_only_the_pinned_host_key_is_accepted(shop, remote):
    remote.put(NAME, rows(1))
    logins = (remote.server.folder / "sshd.log").read_text().count("Accepted")
    remote.contract(remote={"host_key": remote.server.public_key("client")})
    shop.settle()
    assert "is not the pinned one" in problems(shop)[0]
    assert (remote.server.folder / "sshd.log").read_text().count("Accepted") == logins
    remote.contract(remote={"host_key": f"[drop.example.org]:22 {remote.server.public_key('rsa')}"})
    shop.settle()
    assert (problems(shop), ids(shop)) == ([], [1])


@pytest.mark.parametrize(
    ("remote", "keys", "cause"),
    [
        ("s3", {"secret_key_env": "WRONG"}, "SignatureDoesNotMatch"),
        ("s3", {"access_key_env": "UNSET"}, "UNSET is not set"),
        ("s3", {"url": "s3://no-such-bucket"}, "NoSuchBucket"),
        ("sftp", {"private_key_env": None, "password_env": "WRONG"}, "refused the login"),
        ("sftp", {"password_env": "WRONG"}, "DROP_KEY is not the path of a private key"),
        ("sftp", {"private_key_env": "WRONG"}, "WRONG is not the path of a private key"),
    ],
    indirect=["remote"],
)
def test_a_refusal_is_an_incident_with_its_cause_and_no_secret(shop, remote, monkeypatch, keys, cause):
    monkeypatch.setenv("WRONG", "s3cr3t-but-wrong")
    remote.contract(remote=keys)
    said = shop.kiosko("run", status=1).output
    assert cause in said
    assert cause in problems(shop)[0]
    assert "s3cr3t" not in said
    assert shop.files_holding("s3cr3t") == []


def test_a_draft_from_the_folder_publishes_its_files(shop, remote):
    (shop.root / "contracts/sales.yaml").unlink()
    for name, content in {NAME: rows(1), f"sales/{ago(1)}.csv": rows(2), "stores.csv": "code\nS1\n"}.items():
        remote.put(name, content)
    settings = [f"--set={key}={value}" for key, value in remote.keys.items() if key != "url"]
    shop.kiosko("source", "draft", "--remote", remote.keys["url"], "--match=sales/*", "--name=sales", *settings)
    assert shop.workspace.project.contract("sales").source.files == "sales/{date}.csv"
    assert shop.files_holding("person1@") == []
    shop.settle()
    assert ids(shop) == [1, 2]


def large_file_waits(shop, remote):
    remote.put(NAME, rows(1))
    shop.settle()
    remote.put(NAME, rows(*range(100_000)))


def test_a_server_killed_in_the_middle_of_a_file_changes_nothing(shop, remote):
    large_file_waits(shop, remote)
    with relay(remote.server.port, 500_000, remote.server.stop) as port:
        remote.contract(remote=remote.through(port))
        with pytest.raises(KioskoError, match="Can't read"):
            shop.settle()
    remote.contract()
    shop.settle()
    assert "onnect" in problems(shop)[-1]
    assert ids(shop) == [1]
    remote.server.start()
    shop.settle()
    assert (problems(shop), len(ids(shop))) == ([], 100_000)


def test_a_server_that_falls_silent_is_given_up(shop, remote):
    large_file_waits(shop, remote)
    with relay(remote.server.port, 500_000, lambda: True) as port:
        remote.contract(remote=remote.through(port) | {"timeout_seconds": 2})
        with pytest.raises(KioskoError, match="not answer within 2 s"):
            shop.settle()
    assert ids(shop) == [1]


@ON_S3
@pytest.mark.parametrize("ending", ["csv", "zip", "csv.manifest.json"])
def test_an_object_that_is_refused_holds_up_only_its_own_day(shop, remote, ending):
    contents = {"csv": rows(1), "zip": zipped({"a.csv": rows(1)}), "csv.manifest.json": "{}"}
    for each in {ending, ending.partition(".")[0]}:
        remote.put(f"sales/{ago(3)}.{each}", contents[each])
    refused = f"sales/{ago(3)}.{ending}"
    remote.put(NAME, rows(2))
    denial = {"Effect": "Deny", "Principal": "*", "Action": "s3:GetObject"}
    denial["Resource"] = f"arn:aws:s3:::{remote.bucket}/drop box/{refused}"
    policy = json.dumps({"Version": "2012-10-17", "Statement": [denial]})
    remote.server.request("PUT", f"{remote.bucket}?policy=", "-H", "Content-Type: application/json", "-d", policy)
    with pytest.raises(KioskoError, match=f"Can't read {refused}. S3 says: AccessDenied"):
        shop.settle()
    assert ids(shop) == [2]
    remote.server.request("DELETE", f"{remote.bucket}?policy=")
    shop.settle()
    assert (ids(shop), problems(shop)) == ([1, 2], [])


@ON_S3
def test_a_zip_file_from_before_the_start_is_never_opened(shop, remote, monkeypatch):
    declare(shop, {"files": "sales/{date}.csv", "remote": remote.keys, "start": ago(2)}, ID, EMAIL)
    remote.put(f"sales/{ago(9)}.zip", zipped({"a.csv": rows(1)}))
    remote.put(NAME, rows(2))
    monkeypatch.setattr(folder, "Archive", None)
    shop.settle()
    assert (ids(shop), problems(shop)) == ([2], [])


@ON_SFTP
def test_a_closed_folder_matters_only_if_the_pattern_can_match_it(shop, remote, monkeypatch):
    import paramiko  # It is an extra.

    listing, closed = paramiko.SFTPClient.listdir_attr, ["private"]

    def guarded(session, path):
        if path.endswith(tuple(closed)):
            raise PermissionError  # The server runs as the tests' account, which may be root.
        return listing(session, path)

    remote.contract("{date}/sales.csv")
    remote.put(f"{ago(2)}/sales.csv", rows(1))
    remote.put("private/sales.csv", rows(2))
    monkeypatch.setattr(paramiko.SFTPClient, "listdir_attr", guarded)
    shop.settle()
    assert (ids(shop), problems(shop)) == ([1], [])
    closed.append(ago(2))
    shop.settle()
    assert f"may not read {ago(2)}" in problems(shop)[0]


@ON_SFTP
@pytest.mark.parametrize("failure", [OSError("Failure"), ConnectionResetError(104, "Connection reset by peer")])
def test_a_failed_fetch_leaves_no_day_missing_and_a_locked_file_fails_only_its_own(shop, remote, monkeypatch, failure):
    import paramiko  # It is an extra.

    opening = paramiko.SFTPClient.open

    def failing(session, path):
        if ago(3) in path:
            raise failure
        return opening(session, path)

    for days in (3, 2, 1):
        remote.put(f"sales/{ago(days)}.csv", rows(days))
    with monkeypatch.context() as patch, pytest.raises(KioskoError, match=failure.args[-1]):
        patch.setattr(paramiko.SFTPClient, "open", failing)
        shop.settle()
    assert ids(shop) == ([] if failure.errno else [1, 2])
    assert {each.kind for each in incidents(shop.workspace).open.values()} <= {"failed run", "failed source"}
    shop.settle()
    assert (ids(shop), problems(shop)) == ([1, 2, 3], [])


@ON_S3
def test_a_new_start_opens_only_the_zip_files_that_it_adds(shop, remote, monkeypatch):
    for days in (3, 2):
        remote.put(f"sales/{ago(days)}.zip", zipped({"a.csv": rows(days)}))
    declare(shop, {"files": "sales/{date}.csv", "remote": remote.keys, "start": ago(2)}, ID, EMAIL)
    shop.settle()
    opened, open_file = set(), folder.open_file
    monkeypatch.setattr(folder, "open_file", lambda server, file: (opened.add(file.name), open_file(server, file))[1])
    shop.edit("contracts/sales.yaml", ago(2), ago(3))
    shop.settle()
    assert (ids(shop), opened) == ([2, 3], {f"sales/{ago(3)}.zip"})
