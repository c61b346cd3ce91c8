"""`cushim top` on a terminal, and `cushim serve` with a real Prometheus."""

import json
import os
import pty
import re
import select
import shutil
import signal
import socket
import subprocess
import termios
import urllib.parse
import urllib.request

import pytest

from support.growing import Growing, Samples, running
from support.lab import CUSHIM, TIMEOUT, wait_for
from support.paths import DOCS, EXAMPLES
from support.scripted import measure, wait_for_state

RULES = EXAMPLES / "prometheus"
OTHER_SCREEN, OWN_SCREEN, SHOW_CURSOR = "\x1b[?1049h", "\x1b[?1049l", "\x1b[?25h"

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="needs prometheus and promtool",
)


def get(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=TIMEOUT) as response:
        return response.read().decode()


def said(run, pattern):
    wait_for(lambda: re.search(pattern, run.stderr) or run.popen.poll() is not None)
    assert run.popen.poll() is None, run
    return re.search(pattern, run.stderr)


def serve(lab, folder, listen="0"):
    """The run, and the address at which it listens."""
    run = lab.cushim("serve", folder, "--listen", listen, wait=False)
    return run, said(run, r"http://(\S+)/metrics")[1]


def scrape(address):
    return Samples.parse(get(f"http://{address}/metrics"))


def promtool(*words, **how):
    done = subprocess.run(["promtool", *words], capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stdout + done.stderr


def prometheus(lab, *targets):
    """Runs the example's configuration, only faster, and returns a function that queries it."""
    text = (RULES / "prometheus.yml").read_text().replace("15s", "500ms")
    text = text.replace('["127.0.0.1:9742"]', json.dumps(targets))
    (lab.folder / "prometheus.yml").write_text(text)
    shutil.copy(RULES / "alerts.yml", lab.folder)
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
    run = lab.bare("prometheus", *options, "--web.listen-address=127.0.0.1:0", wait=False)
    address = said(run, r'"Listening on".* address=(\S+)')[1]
    said(run, "Server is ready")

    def query(expression):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        rows = json.loads(get(url))["data"]["result"]
        return [(row["metric"], float(row["value"][1])) for row in rows]

    return query


def firing(query):
    return {labels["alertname"] for labels, _ in query('ALERTS{alertstate="firing"}')}


@needs_prometheus
def test_the_rules_pass_their_own_tests():
    promtool("check", "config", RULES / "prometheus.yml")
    promtool("test", "rules", RULES / "alerts_test.yml")


@needs_prometheus
def test_prometheus_joins_the_metrics_and_alerts_on_a_hang_and_a_fault(lab):
    folder = lab.folder / "out"
    _, address = serve(lab, folder)
    query = prometheus(lab, address)
    writer = Growing(folder, rank=0, command='python "a\\b"\n')
    with running(writer) as lock:
        ((_, step),) = wait_for(lambda: query("cushim_step"))
        wait_for(lambda: query(f"cushim_step > {step}"))
        promtool("check", "metrics", input=get(f"http://{address}/metrics"))
        join = re.search(r"```promql\n(.*)", (DOCS / "live.md").read_text())[1]
        uuid = "GPU-604ac76c-d9cf-fef3-62e9-d92044ab6e52"
        power = f'label_replace(vector(700), "UUID", "{uuid}", "", "")'
        ((labels, watts),) = query(join.replace("DCGM_FI_DEV_POWER_USAGE", f"({power})"))
        assert (labels["rank"], watts, firing(query)) == ("0", 700, set())
        with lock:
            hang = writer.incident("hang", "no progress", "")
        wait_for(lambda: firing(query) == {"CushimHang"})
    writer.event("resumed", incident=hang, duration_ns=10**9)
    writer.incident("fault", "illegal address", "")
    writer.exit().flush()
    wait_for(lambda: firing(query) == {"CushimFault"})


def test_serve_waits_for_its_folder_and_refuses_a_port_in_use(lab):
    folder = lab.folder / "later"
    run, address = serve(lab, folder)
    assert address.startswith("127.0.0.1:")
    said(run, "later does not exist yet; waiting")
    assert scrape(address).values("processes") == [0, 0, 0]
    second = lab.cushim("serve", folder, "--listen", address)
    assert second.status == 1
    assert "Address already in use. Stop the program" in second.stderr
    Growing(folder).run(3)
    wait_for(lambda: scrape(address).values("step") == [31])
    run.popen.terminate()
    assert run.wait().status == 0


def test_serve_listens_on_ipv6(lab):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    _, address = serve(lab, lab.folder, "[::1]:0")
    assert scrape(address).values("processes") == [0, 0, 0]


def test_top_in_a_pipe_lists_every_process_once(lab):
    with running(*(Growing(lab.folder / "12345", rank=n, pid=n).run(1) for n in range(40))):
        run = lab.cushim("top", "12345", env={"PYTHONIOENCODING": "ascii"})
    assert (run.status, run.stderr) == (0, "")
    assert len(re.findall(r"100 ms +80% +now +running$", run.stdout, re.M)) == 40
    assert "\x1b" not in run.stdout


@pytest.mark.parametrize(("how", "status"), [("q", 0), (signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_top_updates_and_gives_the_terminal_back(tmp_path, how, status):
    ours, theirs = pty.openpty()
    modes = termios.tcgetattr(theirs)
    shown = bytearray()

    def has_shown(text):
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 1 << 16))
        return text.encode() in shown

    writer = Growing(tmp_path).run(1)
    variables = os.environ | {"TERM": "xterm"}
    top = subprocess.Popen([*CUSHIM, "top", tmp_path], stdin=theirs, stdout=theirs, env=variables)
    try:
        with running(writer) as lock:
            wait_for(lambda: has_shown("gemm"))
            with lock:
                writer.incident("hang", "no progress", "")
            wait_for(lambda: has_shown("HANG in pid 100"))
        os.write(ours, b"q") if how == "q" else top.send_signal(how)
        wait_for(lambda: has_shown(OWN_SCREEN))
        assert top.wait(TIMEOUT) == status
        assert has_shown(OTHER_SCREEN) and has_shown(SHOW_CURSOR)
        assert termios.tcgetattr(theirs) == modes
    finally:
        top.kill()
        top.wait()
        os.close(ours)
        os.close(theirs)


def test_top_says_that_a_job_is_not_watched_or_is_gone(lab):
    job = measure(lab, "fake", "launch gemm; sync; wait", wait=False)
    wait_for_state(job, "recording")
    wait_for(lambda: any(path.stat().st_size for path in job.output.glob("*.cushim")))
    assert "not watched. Run the job with `cushim watch`" in lab.cushim("top", job.pid).stderr
    job.wait()
    gone = lab.cushim("top", job.pid)
    assert gone.status == 1
    assert f"there is no process {job.pid}" in gone.stderr
