import textwrap

import pytest

#: Each program starts with this. `ask` makes a request of the node, and `say` prints a line.
PRELUDE = """\
import json, sys, time
START = time.time()

def say(*words):
    print(round(time.time() - START), *words)

def connect():
    from websockets.sync.client import connect
    return connect(sys.argv[1], proxy=None).__enter__()

def ask(socket, method, *params, timeout=None):
    socket.send(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    return json.loads(socket.recv(timeout))["result"]

def height(socket, timeout=None):
    return int(ask(socket, "chain_getHeader", timeout=timeout)["number"], 16)
"""


@pytest.fixture
def script(project):
    """Writes a program, and gives its path."""

    def write(text, name="program.py"):
        return project(name, PRELUDE + textwrap.dedent(text))

    return write


@pytest.fixture
def launch(node, script):
    """Launches a program on the sample runtime, with the node's URL as its first argument."""

    def start(text, *args, name="program.py", **options):
        return node.launch(script(text, name), node.url, *args, **options)

    return start
