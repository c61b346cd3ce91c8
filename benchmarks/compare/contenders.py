"""The contenders, each a process of worker.py under its tool."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from machine import CUSHIM, HERE, Machine

PATIENCE = 600
TURN_PATIENCE = 20
# Units in a turn. A unit of empty launches is a thousand of them.
UNITS = {
    "one_thread": 3,
    "eight_threads": 3,
    "small_step": 3,
    "generation": 1,
    "graph_replay": 8,
    "full_step": 1,
}
_WINDOWS = ["--start", "profiler", "--stop", "profiler", "--repeat", "100000"]
WRAPPED = {
    "armed": ["--start", "kernel:no_such_kernel"],
    "recording": ["--start", "profiler"],
    "after": ["--start", "profiler", "--stop", "launch:500"],
    "wrapped": ["--start", "kernel:no_such_kernel", "--start", "profiler", "--stop", "profiler"],
    "counters": [*_WINDOWS, "--measure", "gpu,counters"],
    "windows": _WINDOWS,
    "between": _WINDOWS,
}
# By default nsys times a graph as a whole, and the others time its kernels.
_NSYS = ["-t", "cuda", "--sample=none", "--cpuctxsw=none", "--cuda-graph-trace=node"]
_NSYS_KERNELS = """
select count(*), sum(start + (select utcEpochNs from TARGET_INFO_SESSION_START_TIME) > ?)
from CUPTI_ACTIVITY_KIND_KERNEL
"""


class Failure(Exception):
    pass


class Contender:
    def __init__(self, machine: Machine, name: str) -> None:
        self.name, self.machine = name, machine
        self.folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=machine.folder))
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(address := str(self.folder / "socket"))
        self._listener.listen()
        self._connection: Connection | None = None
        self._began_ns = 0
        launcher, variables = self._launcher()
        with (self.folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [*launcher, sys.executable, str(HERE / "worker.py"), address, str(machine.library)],
                env=machine.environment | variables,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _launcher(self) -> tuple[list[str], dict[str, str]]:
        if self.name in WRAPPED:
            return [*CUSHIM, "wrap", "-o", "recording", *WRAPPED[self.name], "--"], {}
        if self.name == "nsys":
            return [str(self.machine.nsys), "profile", *_NSYS, "-o", "trace"], {}
        if self.name == "torch":
            # It would stop recording at 128 MB.
            settings = self.folder / "kineto.conf"
            settings.write_text("ACTIVITIES_MAX_GPU_BUFFER_SIZE_MB=2000\n")
            return [], {"KINETO_CONFIG": str(settings)}
        return [], self.machine.proxy_variables() if self.name == "idle" else {}

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")[-2000:]

    def _connect(self) -> Connection:
        self._listener.settimeout(0.2)
        while not self._connection:
            with suppress(TimeoutError):
                self._connection = Connection(self._listener.accept()[0].detach())
            if not self._connection and self._process.poll() is not None:
                raise Failure(f"{self.name} did not start: {self.log()}")
        return self._connection

    def ask(self, *request: object, patience: float = PATIENCE) -> Any:
        connection = self._connect()
        try:
            connection.send(request)
            if not connection.poll(patience):
                self.kill()
                raise Failure(f"{self.name} did not answer {request} in {patience} s")
            error, answer = connection.recv()
        except (OSError, EOFError):
            raise Failure(f"{self.name} died at {request}: {self.log()}") from None
        if error:
            raise Failure(f"{self.name} failed at {request}: {error}")
        return answer

    def turn(self, work: str) -> float:
        return self.ask("turn", work, UNITS[work], patience=TURN_PATIENCE)

    def begin(self) -> None:
        """From here on, all that record see the same kernels."""
        if self.name.startswith("floor"):
            self.ask("start_floor", self.machine.cupti, self.name == "floor_callbacks")
        elif self.name == "torch":
            self.ask("start_torch")
        elif self.name in ("recording", "after"):
            self.ask("start")
        elif self.name == "nsys":
            # It has recorded the set-up too. A pause sets that apart, whatever its clock's error.
            time.sleep(0.3)
            self._began_ns = time.time_ns()
            time.sleep(0.3)

    def end(self) -> dict[str, Any]:
        """What it recorded. `seconds` run from the end of the work until there is a result."""
        result: dict[str, Any] = {}
        if self.name.startswith("floor"):
            result |= self.ask("end_floor")
        elif self.name == "torch":
            result |= self.ask("end_torch")
        if self.name not in (*WRAPPED, "nsys"):
            return result
        program = Path("/proc", str(self.ask("describe")["pid"]))
        began = time.monotonic()
        self._connect().send(None)
        while program.exists() and time.monotonic() < began + PATIENCE:
            time.sleep(0.005)
        result["exit_seconds"] = time.monotonic() - began
        result["status"] = self._process.wait(PATIENCE)
        if self.name in WRAPPED:
            result["seconds"] = time.monotonic() - began
            result |= self.machine.recorded(self.folder / "recording")
        else:
            result |= self._nsys_result()
        return result

    def _nsys_result(self) -> dict[str, Any]:
        """Without its QdstrmImporter, nsys collects but cannot read what it collected."""
        size = sum(file.stat().st_size for file in self.folder.glob("trace.*"))
        command = [str(self.machine.nsys), "export", "-t", "sqlite", "-o", "db", "trace.nsys-rep"]
        if (self.folder / "trace.nsys-rep").exists():
            subprocess.run(command, cwd=self.folder, capture_output=True)
        with suppress(sqlite3.Error), closing(sqlite3.connect(self.folder / "db")) as database:
            total, kernels = database.execute(_NSYS_KERNELS, [self._began_ns]).fetchone()
            return {"bytes": size, "kernels": kernels, "with_set_up": total}
        return {"bytes": size, "kernels": None, "log": self.log()}

    def kill(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def __enter__(self) -> "Contender":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._listener.close()
        if self._connection:
            self._connection.close()
