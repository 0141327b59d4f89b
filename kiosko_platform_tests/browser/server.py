"""A Dagster UI that a test starts, and stops again."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection


def eventually(condition, what):
    deadline = time.monotonic() + 240
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.5)
    return found


def living():
    """The parent of each process on this machine that hasn't ended."""
    lines = subprocess.check_output(["ps", "-Ao", "pid=,ppid=,stat="], text=True).splitlines()
    return {int(pid): int(parent) for pid, parent, state in map(str.split, lines) if not state.startswith("Z")}


class Server:
    def __init__(self, root, *command):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url, self.log = f"http://127.0.0.1:{self.port}", root / "server.log"
        with self.log.open("w") as log:
            words = [sys.executable, "-m", *command, "--port", str(self.port)]
            self.process = subprocess.Popen(words, cwd=root, stdout=log, stderr=log, start_new_session=True)

    def __enter__(self):
        try:
            eventually(lambda: self.process.poll() is not None or self.ask("{ version }"), "the server")
            assert self.process.poll() is None, self.log.read_text()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.press_ctrl_c()

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(120)

    def ask(self, query):
        with suppress(OSError):
            connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
            connection.request("POST", "/graphql", json.dumps({"query": query}), {"Content-Type": "application/json"})
            return json.load(connection.getresponse())["data"]

    def assets(self):
        return {
            "/".join(node["assetKey"]["path"])
            for node in self.ask("{ assetNodes { assetKey { path } } }")["assetNodes"]
        }

    def runs(self):
        found = self.ask("{ runsOrError { ... on Runs { results { id status } } } }")["runsOrError"]["results"]
        return {run["id"]: run["status"] for run in found}

    def family(self):
        parents, found = living(), [self.process.pid]
        for pid in found:
            found += [child for child, parent in parents.items() if parent == pid]
        return set(found)
