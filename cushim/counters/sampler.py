"""Run the sampler. shim/measure/counters/protocol.h defines its messages."""

import os
import socket
import struct
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cushim.constants import constants_of
from cushim.errors import CushimError

_PROTOCOL = constants_of("measure/counters/protocol.h")
# A test holds these three to the same header, where they are not plain numbers.
PROGRAM = "cushim-sampler"
WISH_AHEAD = b"a"
MESSAGE_HEAD = struct.Struct("<II")

_ANSWER_SECONDS = 30


class SamplerError(CushimError):
    """`code` is one of those in docs/counters.md."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code


@dataclass(frozen=True)
class Sampler:
    """`gpu` below is a UUID, or a number among the GPUs that `environment` makes visible."""

    lib: Path  # the lib/ of a folder of proxies
    environment: Mapping[str, str]
    driver: Path | None = None

    def check(self, gpu: str = "0") -> str:
        """Samples for an instant. Gives a line that says with what, or raises `SamplerError`."""
        return self.run("check", gpu).strip()

    def run(self, command: str, gpu: str) -> str:
        try:
            done = subprocess.run(
                self._words(command, gpu),
                env=self.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_ANSWER_SECONDS,
                check=False,
            )
        except OSError as error:
            raise SamplerError(
                "program",
                f"cannot run {self.lib / PROGRAM}: {error.strerror}. Install cushim again.",
            ) from error
        except subprocess.TimeoutExpired as error:
            raise SamplerError(
                "program", f"the driver gave no answer in {_ANSWER_SECONDS} s. Check nvidia-smi."
            ) from error
        if done.returncode == 1 and done.stderr.strip():
            code, _, text = _text(done.stderr).splitlines()[-1].partition(": ")
            raise SamplerError(code, text)
        if done.returncode:
            raise SamplerError(
                "program",
                f"the sampler died (status {done.returncode}). Set CUSHIM_CUPTI to a libcupti.so "
                "that fits the driver.",
            )
        return _text(done.stdout)

    @contextmanager
    def prepared(self, gpu: str = "0") -> Iterator[SamplerError | None]:
        """Keeps the job's sampler for this GPU ready. Gives its refusal, if it has one."""
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        process, reply = None, b""
        try:
            # A sampler that is missing, dies or hangs will fail the proxy too, which reports it.
            with suppress(OSError):
                with theirs:
                    ours.send(WISH_AHEAD)
                    process = subprocess.Popen(
                        self._words("serve", gpu),
                        env=self.environment,
                        stdin=theirs.fileno(),
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                        start_new_session=True,
                    )
                ours.settimeout(_ANSWER_SECONDS)
                reply = ours.recv(MESSAGE_HEAD.size + _PROTOCOL["MESSAGE_BYTES"])
            if reply and MESSAGE_HEAD.unpack_from(reply)[0] == _PROTOCOL["MESSAGE_FAILED"]:
                yield SamplerError(*_text(reply[MESSAGE_HEAD.size :]).split("\0")[:2])
            else:
                yield None
        finally:
            ours.close()
            if process:
                # It lives on if a process that the program left behind is still measured.
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)

    def _words(self, command: str, gpu: str) -> list[str]:
        return [os.fspath(self.lib / PROGRAM), command, gpu, os.fspath(self.driver or "")]


def _text(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")
