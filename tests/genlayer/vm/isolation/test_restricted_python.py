import _random
import os
import socket
import sys
import time

import pytest

from chainjig.genlayer import InvalidContractError
from chainjig.genlayer.vm.isolation.library import twister_state


@pytest.fixture
def far_from_utc(monkeypatch):
    monkeypatch.setenv("TZ", "XXX-7")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.usefixtures("far_from_utc")
@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("datetime.now()", "datetime.datetime(2030, 1, 1, 20, 0)"),
        ("datetime.utcnow()", "datetime.datetime(2030, 1, 1, 20, 0)"),
        ("date.today()", "datetime.date(2030, 1, 1)"),
        ("datetime.now(timezone(timedelta(hours=1))).hour", "21"),
        ("datetime.now().timestamp()", "1893528000.0"),
        ("(datetime.now() + timedelta(0, 1)).timestamp()", "1893528001.0"),
        ("datetime.strptime('1970', '%Y').timestamp()", "0.0"),
        ("datetime.fromtimestamp(0).hour", "0"),
        ("datetime.now().astimezone().isoformat()", "'2030-01-01T20:00:00+00:00'"),
        (
            "isinstance(datetime.now().date(), date), isinstance(datetime.min, datetime)",
            "(True, True)",
        ),
        ("time.time_ns(), time.monotonic()", "(1893528000000000000, 1893528000.0)"),
        ("time.strftime('%H'), time.mktime(time.localtime())", "('20', 1893528000.0)"),
        ("gl.eq_principle.strict_eq(lambda: datetime.now().year)", "2030"),
    ],
)
def test_clocks_show_the_transactions_time_in_utc(contract, direct_vm, expression, expected):
    direct_vm.warp("2030-01-01T20:00:00Z")
    top = "import time\nfrom datetime import date, datetime, timedelta, timezone"
    assert contract(f"return repr(({expression}))", top=top).run() == expected


def test_the_tests_own_clock_is_left_alone(direct_vm):
    direct_vm.warp("1999-01-01")
    assert time.gmtime().tm_year > 2020


RANDOM = [
    "os.urandom(8)",
    "random.random()",
    "random.Random().random()",
    "random.SystemRandom().random()",
    "secrets.token_hex()",
    "uuid.uuid4()",
]


@pytest.mark.parametrize("expression", RANDOM)
def test_randomness_is_fixed_outside_a_block_and_varies_inside(contract, expression):
    c = contract(
        f"draw = lambda: str({expression})\n"
        "return gl.vm.run_nondet(draw, lambda r: True) if arg else draw()",
        top="import os, random, secrets, uuid",
    )
    assert c.run(False) == c.run(False)
    assert c.run(True) != c.run(True)


def test_v02_entropy_is_zeros_and_v03_entropy_follows_the_message(contract):
    assert contract("return os.urandom(4)", top="import os").run() == bytes(4)
    c = contract("return os.urandom(16)", top="import os", v03=True)
    assert c.run(1) == c.run(1) != c.run(2)


def test_the_generator_is_cpythons_seeded_with_zeros(contract):
    # CPython takes no key of 624 zeros, so check our seeding on the nearest one that it takes.
    key = [0] * 623 + [1]
    assert twister_state(key) == _random.Random(1 << 32 * 623).getstate()
    expected = _random.Random()
    expected.setstate(twister_state([0] * 624))
    drawn = contract("return random.getrandbits(32)", top="import random").run()
    assert drawn == expected.getrandbits(32)


@pytest.mark.parametrize(
    "reach",
    [
        "open(arg)",
        "open(arg, 'w')",
        "io.open(arg)",
        "io.FileIO(arg)",
        "codecs.open(arg)",
        "pathlib.Path(arg).read_text()",
        "pathlib.Path(arg).write_text('')",
        "pathlib.Path(arg).unlink()",
        "os.open(arg, os.O_RDWR)",
        "os.remove(arg)",
        "shutil.copy(arg, arg + '.copy')",
    ],
)
@pytest.mark.filterwarnings("ignore:codecs.open:DeprecationWarning")
def test_host_files_cannot_be_read_or_changed(contract, project, direct_vm, reach):
    secret = project("data/secret.txt", "key")
    with pytest.raises(OSError, match="a contract can"):
        contract(reach, top="import codecs, io, os, pathlib, shutil").run(str(secret))
    assert [path.read_text() for path in secret.parent.iterdir()] == ["key"]


def test_host_files_and_variables_are_invisible(contract, project, monkeypatch):
    monkeypatch.setenv("SECRET", "key")
    c = contract(
        "return [os.path.exists(arg), Path(arg).exists(), os.getenv('SECRET'), dict(os.environ)]",
        top="import os.path\nfrom pathlib import Path",
    )
    assert c.run(str(project("secret.txt", "key"))) == [False, False, None, {}]
    assert os.environ["SECRET"] == "key"


def test_a_contract_has_no_socket(contract):
    c = contract("http.client.HTTPConnection('127.0.0.1', arg).connect()", top="import http.client")
    with socket.create_server(("127.0.0.1", 0)) as server:
        with pytest.raises(OSError, match="no sockets"):
            c.run(server.getsockname()[1])
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    "reach", ["threading.Thread(target=int).start()", "subprocess.run(['true'])", "time.sleep(9)"]
)
def test_a_contract_has_no_threads_processes_or_sleep(contract, reach):
    if "Thread" in reach and sys.version_info < (3, 12):
        pytest.skip("Python 3.11 does not report a new thread to audit hooks")
    with pytest.raises(OSError, match=r"no threads|cannot sleep"):
        contract(reach, top="import subprocess, threading, time").run()


@pytest.mark.parametrize(
    "statement",
    [
        "import pytest",
        "import chainjig",
        "import sqlite3",
        "import cgi",
        "import importlib; importlib.import_module('pytest')",
        "gl.eq_principle.strict_eq(lambda: __import__('pytest'))",
    ],
)
def test_modules_that_the_chain_lacks(contract, statement):
    with pytest.raises(ModuleNotFoundError):
        contract(statement).run()


def test_the_standard_library_works(contract):
    c = contract("""
        import hashlib, json, pickle, traceback, urllib.parse
        from collections.abc import Mapping
        from xml.etree import ElementTree
        try: 1 / 0
        except ZeroDivisionError: text = traceback.format_exc()
        return [
            urllib.parse.quote("é".encode("cp1252")),
            pickle.loads(pickle.dumps(self.address)) == self.address,
            "1 / 0" in text,
        ]
    """)
    assert c.run() == ["%E9", True, True]


def test_hashlib_has_no_openssl(contract):
    c = contract("return hashlib.new(arg, b'').hexdigest()[:8]", top="import hashlib")
    assert c.run("sha256") == "e3b0c442"
    with pytest.raises(ValueError, match="no OpenSSL"):
        c.run("sha512_256")


@pytest.mark.parametrize(
    "top",
    [
        "def helper(a: Later): pass",
        "def helper() -> Later: pass",
        "class Early:\n    field: Later",
        "class Later:\n    field: Later",
        "LIMIT: Later = 1",
    ],
)
def test_an_annotation_is_evaluated_where_it_stands(contract, top):
    with pytest.raises(InvalidContractError, match=r"c1\.py:[34]: NameError: name 'Later'"):
        contract("pass", top=f"{top}\nclass Later: pass")


def test_a_later_method_does_not_change_an_annotation(contract):
    members = "@gl.public.view; def a(self) -> list[str]: pass; def list(self): pass"
    assert '"ret":[{"$rep":"string"}]' in contract("return self.__get_schema__()", members).run()


def test_a_future_import_still_defers_annotations(project, source, direct_deploy):
    text = source("class C(gl.Contract):\n    n: u8\n    def __init__(self, a: Later = 1): pass")
    text = text.replace("\n", "\nfrom __future__ import annotations\n", 1)
    assert direct_deploy(project("c.py", text)).n == 0


def test_an_annotated_local_class_crosses_into_a_block(contract):
    c = contract(
        """
        @dataclasses.dataclass
        class Pair:
            left: u8
        def read(extra: int = 1) -> int:
            return pair.left + Pair(extra).left
        pair = Pair(4)
        return gl.eq_principle.strict_eq(read)
        """,
        top="import dataclasses",
    )
    assert c.run() == 5


@pytest.mark.parametrize(
    ("top", "text"),
    [
        ("t'{1}'", "SyntaxError"),
        ("try: pass\nexcept KeyError, ValueError: pass", "SyntaxError"),
        ("import annotationlib", "No module named"),
    ],
)
def test_what_came_after_the_chains_python_is_refused(contract, top, text):
    with pytest.raises(InvalidContractError, match=text):
        contract("pass", top=top)
