"""`dagster dev`, but ending when its standard input closes, so that it outlives not even a killed `kiosko ui`."""

import os
import signal
import sys
import threading

from dagster._cli import cli


def _interrupt_at_end_of_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGINT)


if __name__ == "__main__":
    threading.Thread(target=_interrupt_at_end_of_input, daemon=True).start()
    cli(["dev", *sys.argv[1:]])
