"""SSH servers that are unusual before SFTP has started."""

import socket
import subprocess
import threading
from contextlib import suppress

import paramiko
import pytest

from kiosko_platform.contracts.sources.connections import RemoteConfig
from kiosko_platform.sources.connecting import SourceError
from kiosko_platform.sources.remote.server import open_server
from kiosko_platform_tests.servers.processes import HOST, PASSWORD

pytestmark = pytest.mark.server


class Stalling(paramiko.ServerInterface):
    def __init__(self, step):
        self.step, self.released = step, threading.Event()

    def check_auth_password(self, username, password):
        if self.step == "login":
            self.released.wait(20)
        return paramiko.AUTH_SUCCESSFUL

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED

    def check_channel_subsystem_request(self, channel, name):
        self.released.wait(20)
        return False


class TwoFactors(Stalling):
    def get_allowed_auths(self, username):
        return "keyboard-interactive"

    def check_auth_publickey(self, username, key):
        return paramiko.AUTH_PARTIALLY_SUCCESSFUL


@pytest.fixture
def refusal(monkeypatch):
    """Log in to such a server, with its first key pinned, and return why that failed."""
    monkeypatch.setenv("DROP_PASSWORD", PASSWORD)

    def refusal(server, keys=(), lacks=(), password_env="DROP_PASSWORD", **login):
        keys = [*keys, paramiko.ECDSAKey.generate()]

        def serve(listener):
            with (
                suppress(OSError),
                paramiko.Transport(listener.accept()[0], disabled_algorithms={"keys": lacks}) as ssh,
            ):
                for key in keys:
                    ssh.add_server_key(key)
                ssh.start_server(server=server)
                server.released.wait(30)

        with socket.create_server((HOST, 0)) as listener:
            threading.Thread(target=serve, args=[listener], daemon=True).start()
            url, pinned = (
                f"sftp://ana@{HOST}:{listener.getsockname()[1]}/in",
                f"{keys[0].get_name()} {keys[0].get_base64()}",
            )
            config = RemoteConfig(url=url, host_key=pinned, password_env=password_env, timeout_seconds=3, **login)
            with pytest.raises(SourceError) as raised, open_server(config):
                pass
            server.released.set()
        return str(raised.value)

    return refusal


@pytest.mark.parametrize("step", ["login", "subsystem"])
def test_a_server_that_stalls_is_given_up_as_silent(refusal, step):
    assert "not answer within 3 s" in refusal(Stalling(step))


def test_a_pinned_rsa_key_gets_to_the_login_where_the_server_has_only_its_second_algorithm(refusal):
    assert "not answer within 3 s" in refusal(Stalling("login"), [paramiko.RSAKey.generate(2048)], ["rsa-sha2-512"])


@pytest.mark.parametrize(
    ("cipher", "cause"),
    [
        ("aes256-ctr", "a password or a code as well as the key"),
        ("aes256-gcm@openssh.com", "a password or a code as well as the key"),
        ("chacha20-poly1305@openssh.com", "ssh-keygen -p -Z aes256-ctr"),
    ],
)
def test_a_login_that_cannot_work_unattended_says_why(refusal, cipher, cause, tmp_path, monkeypatch):
    options = ["-q", "-t", "ed25519", "-a", "1", "-Z", cipher, "-N", PASSWORD]
    subprocess.run(["ssh-keygen", *options, "-f", tmp_path / "key"], check=True)
    monkeypatch.setenv("DROP_KEY", str(tmp_path / "key"))
    assert cause in refusal(TwoFactors(None), private_key_env="DROP_KEY")


@pytest.mark.parametrize("kind", ["ecdsa", "ed25519"])
def test_a_key_is_opened_whatever_its_comment(refusal, kind, tmp_path, monkeypatch):
    monkeypatch.setenv("DROP_KEY", str(key := tmp_path / "key"))
    for length in range(8):  # One of these lengths leaves the key with no padding.
        key.unlink(missing_ok=True)
        comment = "x" * length + "josé"
        subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-C", comment, "-f", key], check=True)
        assert "a password or a code" in refusal(TwoFactors(None), private_key_env="DROP_KEY", password_env=None)
