"""pytest-xdist: workers on this checkout, and workers on checkouts of their own."""

import json
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from chainjig.genlayer.answers.recordings import adopt

pytestmark = pytest.mark.usefixtures("own_cache")

EXAMPLES = Path(__file__).parents[2] / "examples"
SERVER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver

socketserver.execmodel = get_execmodel("main_thread_only")
socket = socketserver.bind_and_listen(("127.0.0.1", 0), socketserver.execmodel)
print(socket.getsockname()[1], flush=True)
socketserver.startserver(socket)
"""
# With two files and --dist loadfile, each worker gets one.
HALF = """
def test_counter(ton):
    alice = ton.treasury("alice")
    counter = ton.deploy("contracts/counter.tolk", {{"owner": alice}})
    alice.send(counter, counter.messages.{message})

def test_bounty(direct_vm, direct_deploy):
    direct_vm.mock_web("example", {{"body": "Docs"}})
    bounty = direct_deploy("contracts/bounty.py", "{task}")
    bounty.claim("https://example.com")
    bounty.{then}
"""
BROKEN = """
def test_breaks(direct_deploy, explore):
    bounty = direct_deploy("contracts/bounty.py", "Task")
    explore(bounty, invariant=lambda: not bounty.status()["reward"], exclude=["claim"])
"""
OPTIONS = "--costs", "update", "--cov", "--cov-branch", "--cov-report", "json"


class _Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        said = {"index": 0, "message": {"role": "assistant", "content": '{"done": true}'}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [said]}).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def model(monkeypatch):
    pytest.importorskip("openai")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Model) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("CHAINJIG_MODEL", "scripted")
        yield
        server.shutdown()


@pytest.fixture
def checkout(pytester):
    for chain in ("ton", "genlayer"):
        shutil.copytree(EXAMPLES / chain / "contracts", "contracts", dirs_exist_ok=True)
    pytester.makepyprojecttoml('[tool.pytest.ini_options]\ntestpaths = ["tests"]')
    first = HALF.format(message="Increase(by=1)", task="One", then="status()")
    second = HALF.format(message="Reset()", task="Two", then="task")
    pytester.makepyfile(**{"tests/test_one": first, "tests/test_two": second + BROKEN})
    return pytester.path


@pytest.fixture
def remote(checkout, model, tmp_path):
    """Two workers on loopback, each in a copy of the project, and the options that reach them."""
    folders, servers, options = [tmp_path / "far", tmp_path / "farther"], [], []
    for folder in folders:
        shutil.copytree(checkout, folder)
        command = [sys.executable, "-c", SERVER]
        servers.append(subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True))
        port = int(servers[-1].stdout.readline())
        options += ["--tx", f"socket=127.0.0.1:{port}//chdir={folder}"]
    yield folders, options
    for server in servers:
        server.kill()
        server.communicate()


def measured(folder):
    files = json.loads((folder / "coverage.json").read_text())["files"]
    # A campaign takes other steps in each run, but none of them reaches `claim`.
    lines = {name: set(file["executed_lines"]) for name, file in files.items()}
    lines["contracts/bounty.py"] -= set(range(29, 35))
    branches = files["contracts/counter.tolk"]["executed_branches"]
    return lines, branches, (folder / "chainjig-costs.json").read_text()


def saved(folder):
    paths = [*folder.glob("tests/recordings/*"), *folder.glob(".chainjig/failures/**/*.json")]
    return {path.relative_to(folder): json.loads(path.read_text()) for path in paths}


def test_all_that_remote_workers_measure_and_save_comes_back(pytester, checkout, remote):
    (far, farther), workers = remote

    result = pytester.runpytest_subprocess(
        *OPTIONS, "--nondet", "record", "--dist", "loadfile", *workers, timeout=120
    )

    result.assert_outcomes(passed=4, failed=1)
    assert saved(far)
    assert saved(farther)
    assert saved(checkout) == saved(far) | saved(farther)
    assert sorted(path.parts[0] for path in saved(checkout)) == [".chainjig", "tests", "tests"]
    from_afar = measured(checkout)
    assert {"contracts/counter.tolk", "tests/test_one.py"} < from_afar[0].keys()

    # Alone, the project now replays those answers and that failure, and measures the same.
    for options in ([], ["-n", "2", "--dist", "loadgroup"]):
        (checkout / "chainjig-costs.json").unlink()
        result = pytester.runpytest_subprocess(*OPTIONS, *options)
        result.assert_outcomes(passed=4, failed=1)
        result.stdout.fnmatch_lines(["*Replayed from .chainjig*"])
        assert measured(checkout) == from_afar


@pytest.mark.parametrize(
    ("here", "there", "kept"),
    [
        ({"answers": ["a"]}, {"answers": ["b"]}, "here"),
        ({"answers": ["a"]}, {"answers": ["b", "c"]}, "there"),
        ({"answers": ["a"]}, {"answers": ["b", "c"], "unfinished": True}, "here"),
        ({"answers": ["a"], "unfinished": True}, {"answers": ["b"]}, "there"),
        ({"answers": [{"outage": "down"}]}, {"answers": [{"body": ""}]}, "there"),
    ],
)
def test_of_two_recordings_of_a_question_the_better_is_kept(project, here, there, kept):
    both = {"here": here, "there": there}
    both = {name: {"format": 1, "question": {}, **one} for name, one in both.items()}
    path = project("recordings/a.json", json.dumps(both["here"]))

    adopt(path, both["there"])

    assert json.loads(path.read_text()) == both[kept]
