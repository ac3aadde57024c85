"""How a launched program starts, fails and ends."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from chainjig.core.errors import InputError
from chainjig.substrate import ProgramError

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

#: It and its own subprocess keep a port open for as long as either lives.
HOLDS_A_PORT = """
    import socket, subprocess
    listener = socket.create_server(("127.0.0.1", 0))
    subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(100)"], pass_fds=[listener.fileno()])
    print(listener.getsockname()[1])
    time.sleep(10**6)
"""  # noqa: E501


def is_freed(port):
    for _ in range(1000):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", int(port))):
                return True
        time.sleep(0.01)
    return False


def test_it_runs_as_python_would_run_it_in_a_new_home(node, project):
    project("tools/helper.py", "WORD = 'beside'")
    project("app/__init__.py", "")
    text = """\
import os, pathlib, sys
import app, helper
print(__name__, sys.argv, helper.WORD, os.environ["MODE"], pathlib.Path.home())
"""
    project("tools/main.py", text)
    program = node.launch("tools/main.py", "a b", "$HOME", env={"MODE": "é"})
    expected = f"__main__ ['tools/main.py', 'a b', '$HOME'] beside é {program.home}\n"
    assert (program.output, program.is_running) == (expected, False)
    assert program.home != Path.home()
    node.close()
    assert (program.output, program.home.exists()) == (expected, False)


def test_a_module_runs_under_a_python_that_lacks_chainjig(node, project, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    project(
        "app.py", "import importlib.util as u, sys; print(u.find_spec('chainjig'), sys.argv[1])"
    )
    python = tmp_path / "bare" / ("Scripts" if os.name == "nt" else "bin") / "python"
    program = node.launch("-m", "app", "go", python=python, env={"PYTHONPATH": None})
    assert program.output == "None go\n"


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        (["program.py --netuid 1"], {}, "There is no script 'program.py --netuid 1'"),
        (["program.py", 7], {}, "text or paths, not 7"),
        (["program.py"], {"env": {"PORT": 0}}, "text or paths, not 0"),
        (["program.py"], {"python": "nowhere/python"}, "Cannot start 'nowhere/python'"),
        (["-m"], {}, "a module's name"),
    ],
)
def test_bad_input_is_refused(node, script, command, options, words):
    script("")
    with pytest.raises(InputError, match=words):
        node.launch(*command, **options)


@pytest.mark.parametrize(
    ("work", "words"),
    [
        ("fail()", r"It crashed:\n(?s:.*)in fail\n(?s:.*)ValueError: bad score"),
        ("time.sleep(20); os._exit(3)", "It exited with 3"),
        ("threading.Thread(target=fail, name='scorer').start()", "Its thread 'scorer' died"),
        ("threading.Thread(target=hide).start()", r"ended its loop, and died:(?s:.*)bad score"),
        ("asyncio.run(forget())", r"Its task 'scorer' died:(?s:.*)ValueError"),
    ],
)
def test_a_crash_or_a_dead_thread_fails_the_test(node, launch, work, words):
    launch(f"""
        import asyncio, os, threading

        def fail():
            time.sleep(20)
            raise ValueError("bad score")

        def hide():
            try:
                while True:
                    fail()
            except Exception:
                pass

        async def score():
            while True:
                await asyncio.to_thread(fail)

        async def forget():
            task = asyncio.create_task(score(), name="scorer")
            await asyncio.sleep(1000)

        print("\\x1b[34mstarted")
        {work}
        time.sleep(1000)
    """)
    node.advance()
    with pytest.raises(ProgramError, match=words) as caught:
        node.advance()
    assert str(caught.value).startswith("The program program.py failed.")
    assert str(caught.value).partition("Its last output:\n")[2].startswith("  started")
    assert "child" not in str(caught.value).partition("Its last output")[0]
    assert node.advance().number == 2


def test_errors_that_a_program_deals_with_are_no_failure(node, launch):
    program = launch("""
        import queue, threading
        stop = threading.Event()

        def goes_on():
            while not stop.is_set():
                try:
                    stop.wait(1)
                    raise ValueError
                except Exception:
                    pass

        def drains():
            try:
                while True:
                    queue.Queue().get(timeout=1)
            except queue.Empty:
                pass

        def tries_once():
            try:
                raise ValueError
            except Exception:
                pass

        for work in goes_on, drains, tries_once, sys.exit:
            threading.Thread(target=work).start()
        threading.Timer(5, stop.set).start()
        sys.exit(0)
    """)
    assert program.is_running
    node.advance()
    assert (program.output, program.is_running) == ("", False)


def test_a_program_that_stops_the_clock_is_named_with_its_stack(node, launch):
    program = launch("""
        def think():
            while True:
                pass
        time.sleep(5)
        think()
    """)
    node.stall_limit = 0.3
    with pytest.raises(ProgramError, match=r"program.py .* for 0.3 seconds(?s:.*)in think"):
        node.advance()
    assert not program.is_running


@posix_only
def test_stop_ends_one_program_and_all_that_it_started(node, launch):
    stopped, other = launch(HOLDS_A_PORT), launch("time.sleep(20); say()", name="other.py")
    stopped.stop()
    node.advance(2)
    assert is_freed(stopped.output)
    assert (stopped.is_running, other.output) == (False, "20\n")


def test_a_set_up_that_launches_runs_for_each_test(node, script):
    def running(node):
        return node.launch(script("time.sleep(100)"))

    start = node.snapshot()
    for _ in range(2):
        assert node.load_fixture(running).is_running
        node.harness.restart(start)


@posix_only
@pytest.mark.parametrize("how", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_no_program_outlives_its_test(script, project, how):
    script(HOLDS_A_PORT)
    text = """\
import signal
from chainjig.substrate import Node
# A shell's background job inherits an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)
with Node("sample") as node:
    print(node.launch("program.py").output, flush=True)
    node.advance(10**6)
"""
    command = [sys.executable, project("test.py", text)]
    env = os.environ | {"TMPDIR": str(Path.cwd())}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env
    ) as test:
        port = test.stdout.readline()
        test.send_signal(how)
    assert is_freed(port)


def test_a_report_shows_the_output_beside_the_extrinsics(pytester, own_cache):
    pytester.makepyprojecttoml('[tool.chainjig.substrate]\nruntime = "sample"')
    pytester.makepyfile(
        program="import time; print('scored 3 miners'); time.sleep(100)",
        test_it="""
        def test_it(substrate_node):
            substrate_node.launch("program.py")
            substrate_node.submit("//Dave", "System", "remark", remark=b"")
            assert False
        """,
    )
    expected = ["*//Dave: System.remark*", "Program program.py  running", "  scored 3 miners"]
    pytester.runpytest_subprocess().stdout.fnmatch_lines(expected)
