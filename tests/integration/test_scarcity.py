"""cushim copes with a machine that is short of something, or that another user keeps busy."""

import errno
import json
import os
import re
import shutil
import sys
import time
from pathlib import Path

import pytest

from cushim.build_shim.generate import BUILD_VARIABLES
from support.lab import CUSHIM
from support.scripted import command, wrap
from support.vendored import NOBODY, cushim_run

# Root is exempt from the limit on processes, and only root could make a disk that has no inodes.
FAILING = """
import os, sys, threading
from cushim.cli import main
def fail(*words, **how):
    raise OSError(int(sys.argv[2]), os.strerror(int(sys.argv[2])))
def no_thread(self):
    raise RuntimeError("can't start new thread")
for name in sys.argv[1].split():
    setattr(os, name, fail)
threading.Thread.start = no_thread
sys.exit(main(sys.argv[3:]))
"""


@pytest.mark.parametrize(
    ("calls", "number", "message", "is_measured"),
    [
        ("mkdir", errno.ENOSPC, "runs unmeasured", False),
        ("symlink", errno.ENOSPC, "`df -i`", False),
        ("symlink fork", errno.EDQUOT, "quota", False),
        ("fork", errno.EAGAIN, "`ulimit -u`", True),
        ("posix_spawnp", errno.EAGAIN, "Recorded in", True),
        ("pipe", errno.EMFILE, "`ulimit -n`", True),
    ],
)
def test_the_program_runs_though_wrap_is_short_of_something(
    lab, calls, number, message, is_measured
):
    words = ["wrap", *command(lab, "launch a; exit 3")]
    run = lab.bare(sys.executable, "-c", FAILING, calls, number, *words, env={"TMPDIR": lab.folder})
    assert (run.status, message in run.stderr, "Traceback" in run.stderr) == (3, True, False), run
    assert bool(list(lab.folder.glob("cushim-1/*.cushim"))) == is_measured


@pytest.mark.parametrize("limit", range(5, 14))
def test_the_program_runs_under_any_limit_on_descriptors_that_python_starts_under(lab, limit):
    limited = ["sh", "-c", f'ulimit -n {limit}; exec "$@"', "sh"]
    run = lab.bare(*limited, *CUSHIM, "wrap", "echo", "ran", env={"TMPDIR": lab.folder})
    assert (run.status, run.stdout, "Traceback" in run.stderr) == (0, "ran\n", False), run


KNOCKER = r"""
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int count, char **words)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strcpy(address.sun_path + 1, words[1]);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(words[1]);
    if (setuid(atoi(words[2])) != 0) {
        return 1;
    }
    alarm(120);
    for (int is_told = 0;;) {
        int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
        if (connect(connection, (struct sockaddr *)&address, size) != 0 && !is_told++) {
            puts("the queue is full");
            fflush(stdout);
        }
        close(connection);
    }
}
"""


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
@pytest.mark.parametrize("client", ["cushim", "cushim-run"])
def test_another_user_who_keeps_connecting_neither_locks_the_owner_out_nor_costs_much(lab, client):
    words, knocker = CUSHIM if client == "cushim" else [cushim_run()], lab.compile(KNOCKER, link=())
    run = wrap(lab, "fake", "launch a; wait", "--start manual", wait=False)
    run.wait_for_output("waiting")
    pid = json.loads(lab.cushim("status", "--json", run.pid).stdout)[0]["pid"]
    (address,) = set(re.findall(rf"@(cushim-0-{pid}-\w+)", Path("/proc/net/unix").read_text()))
    for _ in range(2):
        lab.bare(knocker, address, NOBODY, wait=False).wait_for_output("full")
    began, used = time.monotonic(), cpu_seconds(pid)
    for request, state in [("start", "): recording"), ("stop", "): waiting")] * 3:
        told = lab.bare(*words, request, run.pid)
        assert told.status == 0 and state in told.stdout, told
    assert cpu_seconds(pid) - used < 0.03 + 0.05 * (time.monotonic() - began)


def offline(lab, *words, **variables):
    nothing = {"CUSHIM_CACHE_DIR": lab.folder / "empty", "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": None}
    no_compiler = dict.fromkeys(BUILD_VARIABLES) | {"PATH": lab.folder}
    return lab.cushim("vendor", "out", *words, env=nothing | no_compiler | variables)


@pytest.mark.parametrize("variables", [{}, {"CFLAGS": "-O2"}], ids=["plain", "as in conda"])
def test_vendor_needs_no_network_and_no_compiler(lab, variables):
    done = offline(lab, **variables)
    assert done.status == 0, done
    folder = shutil.move(lab.folder / "out", lab.folder / "moved")
    run = lab.launch(folder / "bin/cushim-run", *command(lab, "launch a 2"))
    assert run.kernels == {"a": 2}
    files = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    listed = json.loads((folder / "manifest.json").read_text())["sha256"]
    assert files - set(listed) == {"manifest.json", "lib/libcuda.so"}
    assert "src/meson.build" in listed and (folder / "lib/libcuda.so").is_symlink()


def test_vendor_of_another_version_offline_points_to_the_proxies_at_hand(lab):
    done = offline(lab, "--cuda", "11.8")
    assert done.status == 1 and "leave out --cuda" in done.stderr, done
