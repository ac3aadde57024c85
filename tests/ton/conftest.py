import binascii
import io
import signal
import tarfile
import threading
from contextlib import contextmanager

import pytest
from pytoniq_core import Cell, VmStack

from chainjig.ton.packages import sandbox_package, tolk_package
from chainjig.ton.tolk.compiler import Compiler
from chainjig.ton.tvm.config import load_config
from chainjig.ton.tvm.emulator import Context, Emulator

EMPTY_STACK = "te6ccgEBAQEABQAABgAAAA=="


@pytest.fixture(autouse=True)
def cache(cache_with_no_builds):
    return cache_with_no_builds


@pytest.fixture
def unshare(cache):
    """Makes writes to a kind of entry stay in this test. Unlink an entry before changing it."""

    def unshare(kind):
        shared = (cache / kind).resolve()
        (cache / kind).unlink()
        (cache / kind).mkdir()
        for entry in shared.iterdir():
            if entry.is_file() and entry.suffix != ".lock":
                (cache / kind / entry.name).symlink_to(entry)
        return cache / kind

    return unshare


@pytest.fixture
def compiler(tmp_path):
    return Compiler(tolk_package(tmp_path))


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    package = sandbox_package(tmp_path_factory.getbasetemp())
    emulator = Emulator(package, load_config(package, None))
    yield emulator
    emulator.close()


@pytest.fixture
def run(emulator):
    """Runs the get-method `run`."""

    def run(compiled, gas=10**6, emulator=emulator, **options):
        method = binascii.crc_hqx(b"run", 0) | 0x10000
        context = Context(time=1234)
        return emulator.run_get_method(compiled.code, method, EMPTY_STACK, gas, context, **options)

    return run


@pytest.fixture
def value(run):
    """The one value that `run` returns."""

    def value(compiled, **options):
        result = run(compiled, **options)
        assert result.exit_code == 0, result.log
        (returned,) = VmStack.deserialize(Cell.one_from_boc(result.stack).begin_parse())
        return returned

    return value


@pytest.fixture
def method(project, compiler):
    """Compiles the get-method `run` with this body."""

    def method(body, top="", compiler=compiler):
        text = f"{top}\nget fun run() {{ {body} }}\nfun main() {{}}"
        return compiler.compile(project("method.tolk", text))

    return method


@pytest.fixture
def install(project):
    """Puts a package in the project's node_modules."""

    def install(package):
        with tarfile.open(fileobj=io.BytesIO(package.tarball())) as archive:
            for member in archive:
                if member.name.endswith((".js", "package.json")):
                    name = member.name.replace("package", f"node_modules/{package.name}", 1)
                    project(name, archive.extractfile(member).read())

    return install


@pytest.fixture
def ctrl_c():
    """A block that Ctrl-C must end. It gives a timer, which presses the keys."""

    @contextmanager
    def ctrl_c(seconds):
        main = threading.main_thread().ident
        timer = threading.Timer(seconds, signal.pthread_kill, (main, signal.SIGINT))
        # A job in the background starts with the signal ignored.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with pytest.raises(KeyboardInterrupt):
                yield timer
        finally:
            timer.cancel()
            signal.signal(signal.SIGINT, before)

    return ctrl_c
