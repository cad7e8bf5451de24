"""A worker process, as the process that directs it sees it."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from flopcount.core.errors import InputError

LAUNCHER = Path(__file__).with_name("launch.py").resolve()


class Worker:
    """Runs the code in ``tree``, which stands in for ``checkout``."""

    def __init__(self, label: str, checkout: Path, tree: Path) -> None:
        self.label = label
        self.tree = tree
        # -B leaves no bytecode in the checkout, and -P keeps the script's folder off the path.
        self._command = [sys.executable, "-B", "-P", str(LAUNCHER), str(checkout), str(tree)]
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> "subprocess.Popen[str]":
        self._process = self._process or subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            # By default the first process to use a GPU would take three quarters of its memory.
            env={**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
            start_new_session=True,  # Ctrl-C is for the parent, which then stops its workers
        )
        return self._process

    def send(self, method: str, **arguments: Any) -> None:
        requests = self.start().stdin
        with suppress(OSError):  # if it has died, `receive` says so
            print(json.dumps([method, arguments]), file=requests, flush=True)

    def receive(self) -> Any:
        process = self.start()
        assert process.stdout is not None, "it was started with pipes"
        line = process.stdout.readline()
        if not line.endswith("\n"):
            status = process.wait()
            raise InputError(f"{self.label}: the worker process died with status {status}")
        reply = json.loads(line)
        if "error" in reply:
            raise InputError(f"{self.label}: {reply['error'].replace(f'{self.tree}{os.sep}', '')}")
        return reply["value"]

    def run(self, calls: int) -> float:
        """The seconds that the worker's own clock gives for that many calls."""
        self.send("run", calls=calls)
        return float(self.receive())

    def stop(self) -> None:
        """End the process. A later request starts a fresh one."""
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:  # closes the pipes, and waits
                process.kill()
