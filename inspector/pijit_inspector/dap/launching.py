"""Records a script in a process of its own, and passes its output on as it comes."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import IO

from pijit_inspector.dap.arguments import Launch
from pijit_inspector.live import processes
from pijit_inspector.live.recordings import Invocation

_LONGEST_PIECE = 1 << 16
_SECONDS_FOR_LAST_OUTPUT = 1
"""A process that the script has left behind may keep its pipes open for ever."""


class Recording:
    """``printed`` gets a stream's name and its text, and ``ended`` the status, on other threads."""

    def __init__(
        self,
        launch: Launch,
        out: str,
        printed: Callable[[str, str], None],
        ended: Callable[[int], None],
    ) -> None:
        chosen = launch.functions, launch.backend, launch.auto, not launch.no_debug
        words = Invocation(launch.program, launch.args, *chosen).words(out)
        if launch.budget and not launch.no_debug:
            words.insert(1, f"--budget={launch.budget}")
        self._printed, self._ended = printed, ended
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "pijit_inspector", *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"} | launch.env,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        threading.Thread(target=self._wait, daemon=True).start()

    def _pass_on(self, name: str, stream: IO[str]) -> None:
        with stream:
            while text := stream.readline(_LONGEST_PIECE):
                self._printed(name, text)

    def _wait(self) -> None:
        streams = {"stdout": self._process.stdout, "stderr": self._process.stderr}
        readers = [
            threading.Thread(target=self._pass_on, args=each, daemon=True)
            for each in streams.items()
        ]
        for reader in readers:
            reader.start()
        status = self._process.wait()
        for reader in readers:
            reader.join(_SECONDS_FOR_LAST_OUTPUT)
        self._ended(status)

    def interrupt(self) -> None:
        processes.interrupt(self._process)

    def kill(self) -> None:
        processes.kill(self._process)
        self._process.wait()
