"""Ends a process that was started in a session of its own, with whatever it has started."""

import contextlib
import os
import signal
import subprocess
import sys
from typing import Any


def kill(process: "subprocess.Popen[Any]") -> None:
    if process.poll() is not None:
        return
    if sys.platform == "win32":
        tool = os.path.join(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        subprocess.run([tool, "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        process.kill()
    else:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def interrupt(process: "subprocess.Popen[Any]") -> None:
    """Do as Ctrl-C would. Windows cannot send that to one process, so there it is killed."""
    if sys.platform == "win32":
        kill(process)
    elif process.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
