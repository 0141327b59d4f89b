"""`mortal.py WRITE DELAY ARGUMENTS...` runs a command, and kills it with SIGKILL so many seconds after its nth write.

Counting writes puts the kills where they can do harm, however slow the machine is. With 0, it prints their number.
"""

import atexit
import os
import signal
import sys
import threading

from kiosko_platform.cli.main import main

fatal, delay, writes = int(sys.argv.pop(1)), float(sys.argv.pop(1)), 0
data = os.path.join(os.getcwd(), "data", "")


def watch(event, arguments):
    global writes
    if event in ("os.rename", "os.remove", "shutil.rmtree"):
        path = os.fsdecode(arguments[event == "os.rename"])
        if path.startswith(data) and not path.startswith((f"{data}work", f"{data}dagster")):
            writes += 1
            if writes == fatal:
                print(f"\nKilled near {event} of {path.removeprefix(data)}", file=sys.stderr, flush=True)
                threading.Timer(delay, die).start() if delay else die()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


sys.addaudithook(watch)
atexit.register(lambda: print(f"\n{writes}", file=sys.stderr))
main()
