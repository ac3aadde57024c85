"""Runs of their own for tests of Studio mode and of real answers, and servers on loopback."""

import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from textwrap import dedent, indent

import pytest

from chainjig.core.run import Run, Scope
from chainjig.genlayer import MissingExtraError
from chainjig.genlayer.extra import require


@pytest.fixture
def start_run(project, tmp_path, monkeypatch):
    """Starts afresh, as another pytest process with these options would."""
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAIKEY", "CHAINJIG_MODEL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    monkeypatch.setenv("CHAINJIG_CACHE", str(tmp_path / ".cache"))
    runs = ExitStack()

    def start(**options):
        run = Run(tmp_path, **options)
        run.scope = Scope("test", tmp_path / "tests" / "test_it.py")
        return runs.enter_context(run)

    with runs:
        yield start


@pytest.fixture
def needs():
    def needs(module):
        try:
            return require(module)
        except MissingExtraError as error:
            pytest.skip(str(error))

    return needs


@pytest.fixture
def embedded(needs, start_run):
    needs("genlayer_py")
    return start_run()


@pytest.fixture
def serve(needs):
    """Puts a JSON-RPC service on a free port, and gives its URL."""
    from chainjig.server.loopback import Server

    servers = []

    def serve(service):
        servers.append(Server(service, path="/api"))
        return f"http://127.0.0.1:{servers[-1].port}/api"

    needs("genlayer_py")
    yield serve
    for server in servers:
        server.close()


@pytest.fixture
def served(serve):
    """A network as `chainjig studio` has it, and its URL."""
    from chainjig.genlayer.studio.rpc import Studio

    network = Studio(Run(), shared=True, log=lambda text: None)
    return network, serve(network.serve)


@pytest.fixture(params=["in-process", "HTTP"])
def any_network(request, needs, start_run):
    needs("genlayer_py")
    if request.param == "HTTP":
        return start_run(rpc_url=request.getfixturevalue("served")[1])
    return start_run()


@pytest.fixture
def factory(project, source):
    """The factory of a contract class with these members."""
    from gltest import get_contract_factory

    def factory(members, name="C", top="", v03=False):
        members = dedent(members)
        if "def __init__" not in members:
            members += "\ndef __init__(self): pass"
        base = "gl.contract.Contract" if v03 else "gl.Contract"
        text = f"{dedent(top)}\nclass {name}({base}):\n{indent(members, '    ')}\n"
        project(f"contracts/{name.lower()}.py", source(text, v03))
        return get_contract_factory(name)

    return factory


@pytest.fixture
def oracle(factory):
    """A factory. Its contract keeps what its LLM, or a page, says."""
    return lambda: factory(
        """
        said: DynArray[str]

        @gl.public.write.payable
        def ask(self, question):
            self.said.append(gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt(question)))

        @gl.public.write
        def compare(self, question):
            ask = lambda: gl.nondet.exec_prompt(question)
            self.said.append(gl.eq_principle.prompt_comparative(ask, "values match"))

        @gl.public.write
        def sum_up(self, text):
            self.said.append(
                gl.eq_principle.prompt_non_comparative(lambda: text, task="Sum up", criteria="Fair")
            )

        @gl.public.write
        def fetch(self, url):
            body = gl.eq_principle.strict_eq(lambda: gl.nondet.web.get(url).body)
            self.said.append(body.decode())

        @gl.public.write
        def note(self, text):
            self.said.append(text)

        @gl.public.view
        def all(self):
            return list(self.said)
        """,
        name="Oracle",
    )


@pytest.fixture
def saying():
    """A context with a validator for each answer. None is one that times out."""
    from gltest import get_validator_factory

    def saying(*answers):
        create = get_validator_factory().create_mock_validator
        validators = [
            create({"nondet_exec_prompt": {"": answer or ""}}, times_out=answer is None)
            for answer in answers
        ]
        return {"validators": [validator.to_dict() for validator in validators]}

    return saying


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        status, headers, body = self.server.answer(self)
        body = body if isinstance(body, bytes) else body.encode()
        try:
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass

    do_POST = do_GET  # noqa: N815

    def log_message(self, *args):
        pass


@pytest.fixture
def site():
    """Starts a web server. `answer(request)` gives the status, the headers and the body."""
    servers = []

    def site(answer):
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        server.answer, server.requests = answer, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        servers.append(server)
        return server

    yield site
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def llm(site, needs, start_run, monkeypatch):
    """Starts an OpenAI-compatible server that gives these answers in turn, as the run's own."""
    needs("openai")

    def llm(*answers):
        def answer(request):
            said = answers[(len(server.requests) - 1) % len(answers)]
            request.json = json.loads(request.body)
            said = said(request) if callable(said) else said
            headers = {"Content-Type": "application/json", "retry-after-ms": "1"}
            if isinstance(said, tuple):
                return said[0], headers, json.dumps({"error": {"message": said[1]}})
            choice = {"index": 0, "message": {"role": "assistant", "content": said}}
            return 200, headers, json.dumps({"choices": [choice]})

        server = site(answer)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("CHAINJIG_MODEL", "scripted")
        return server

    return llm


@pytest.fixture
def closed_port():
    """A URL at which nothing listens, on a port that we hold so that nothing else can."""
    import socket

    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
