"""`genlayer_embeddings`, and numpy in storage."""

import math
import random
import sys
from pathlib import Path

import pytest

from chainjig import InputError, UnsupportedError
from chainjig.genlayer import InvalidContractError, MissingExtraError, MockNotFoundError
from chainjig.genlayer.answers import embedder
from gltest import get_contract_factory, get_validator_factory

RUNNER = '{ "Depends": "py-genlayer:1jb45aa8ynh2a9c9xn3b7qqh8sm5q93hwfp7jqmwsfhh8jpz09h6" }'
HEADER = f'# {{ "Seq": [{{ "Depends": "py-lib-genlayer-embeddings:test" }}, {RUNNER}] }}\n'
INDEX = """
import numpy as np
from genlayer import *
import genlayer_embeddings as gle
from typing import Literal

@allow_storage
class FirstAxis(gle.Distance):
    def __call__(self, a, b): return abs(a[0] - b[0])

embed = gle.SentenceTransformer("all-MiniLM-L6-v2")

class Index(gl.Contract):
    store: gle.VecDB[np.float32, Literal[384], str{metric}]

    def __init__(self): pass

    @gl.public.write
    def add(self, text):
        added = self.store.insert(embed(text), text)
        assert text != "bad"
        return added

    @gl.public.write
    def drop(self, id): self.store.get_by_id(id).remove()

    @gl.public.write
    def rename(self, id, text): self.store.get_by_id(id).value = text

    @gl.public.view
    def all(self): return [len(self.store), [[entry.id, entry.value] for entry in self.store]]

    @gl.public.view
    def near(self, text, k):
        return [[entry.value, str(entry.distance)] for entry in self.store.knn(embed(text), k)]
"""


@pytest.fixture(autouse=True)
def numpy():
    return pytest.importorskip("numpy")


@pytest.fixture
def write(project):
    def write(metric=""):
        return project("contracts/index.py", HEADER + INDEX.format(metric=metric and f", {metric}"))

    return write


def cosine(a, b):
    return 1 - sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)


def gaps(a, b):
    return [abs(x - y) for x, y in zip(a, b, strict=True)]


@pytest.mark.parametrize(
    ("metric", "measure"),
    [
        ("", cosine),
        ("gle.EuclideanDistance", math.dist),
        ("gle.EuclideanDistanceSquared", lambda a, b: math.dist(a, b) ** 2),
        ("gle.ManhattanDistance", lambda a, b: sum(gaps(a, b))),
        ("gle.ChebyshevDistance", lambda a, b: max(gaps(a, b))),
        ("FirstAxis", lambda a, b: gaps(a, b)[0]),
    ],
)
def test_the_nearest_entries(direct_vm, write, metric, measure):
    chance = random.Random(1)
    points = {f"p{n}": [chance.uniform(-1, 1) for _ in range(3)] for n in range(21)}
    direct_vm.mock_embedding("p", points.get)
    index, others = direct_vm.deploy(write(metric)), list(points)[1:]
    for name in others:
        index.add(name)
    expected = sorted((measure(points[name], points["p0"]), name) for name in others)[:5]
    found = index.near("p0", 5)
    assert [name for name, _ in found] == [name for _, name in expected]
    assert [float(gap) for _, gap in found] == pytest.approx([gap for gap, _ in expected], 1e-3)


def test_entries_are_storage(direct_vm, write):
    direct_vm.mock_embedding("", [1, 2])
    index = direct_vm.deploy(write())
    assert [index.add(text) for text in "abc"] == [0, 1, 2]
    saved = direct_vm.snapshot()
    index.drop(2), index.drop(0), index.rename(1, "B")
    with pytest.raises(KeyError, match="no element with id 0"):
        index.drop(0)
    with direct_vm.expect_revert():
        index.add("bad")
    assert (index.add("d"), index.all()) == (0, [2, [[0, "d"], [1, "B"]]])
    assert ([name for name, _ in index.near("?", 9)], index.near("?", -1)) == (["d", "B"], [])
    direct_vm.revert(saved)
    assert index.all() == [3, [[0, "a"], [1, "b"], [2, "c"]]]


def test_a_text_needs_a_mock_and_a_mock_needs_numbers(direct_vm, write):
    with pytest.raises(MockNotFoundError, match=r"(?s)embedding.*mango.*mock_embedding"):
        direct_vm.deploy(write()).add("mango")
    for vector in "12", [], [math.nan], [0] * 385, [None], 3:
        with pytest.raises(InputError, match="1 to 384 finite numbers"):
            direct_vm.mock_embedding("a", vector)


def test_record_then_replay(direct_vm, write, start_run, monkeypatch):
    asked = []
    monkeypatch.setattr(embedder, "embed", lambda text: asked.append(text) or [0.1] * 384)
    index, run = direct_vm.deploy(write("gle.ChebyshevDistance")), start_run(nondet="record")
    index.add("mango")
    run.options["nondet"] = "replay"
    direct_vm.mock_embedding("zero", [0])
    index.add("mango")
    assert [float(gap) for _, gap in index.near("zero", 2)] == pytest.approx([0.1, 0.1])
    assert asked == [("all-MiniLM-L6-v2", "mango")]
    (path,) = Path("tests/recordings").glob("embedding-mango-*.json")
    path.write_text(path.read_text().replace("0.1 ", "x ", 1))
    with pytest.raises(InputError, match="an answer is malformed"):
        index.add("mango")


def test_the_real_model_gives_the_chains_distances(direct_vm, write, start_run):
    """genlayer-studio's tests of its log indexer have these ranges, from real nodes."""
    pytest.importorskip("tokenizers", reason="it needs the embeddings extra, and Hugging Face")
    start_run(nondet="live")
    index = direct_vm.deploy(write("gle.EuclideanDistanceSquared"))
    index.add("I like mango"), index.add("I like carrots")
    near, far = (float(gap) for _, gap in index.near("I like to eat mango", 2))
    assert 0.19 < near < 0.20
    assert 1.17 < far < 1.18


def test_the_real_model_names_its_extra(direct_vm, write, start_run, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    start_run(nondet="live")
    with pytest.raises(MissingExtraError, match=r"chainjig\[embeddings\]"):
        direct_vm.deploy(write()).add("mango")


def test_validators_have_mocks_too(embedded, write):
    write("gle.ManhattanDistance")
    index = get_contract_factory("Index").deploy()
    validator = get_validator_factory().create_mock_validator(embeddings={"": [1], "far": [4]})
    context = {"validators": validator.batch_clone(5)}
    index.add(args=["far off"]).transact(transaction_context=context)
    assert index.near(args=["?", 1]).call(transaction_context=context) == [["far off", "3.0"]]
    with pytest.raises(MockNotFoundError, match="answers this embedding"):
        index.near(args=["?", 1]).call()


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        (HEADER, f"# {RUNNER}\n", InvalidContractError, "py-lib-genlayer-embeddings"),
        ("import numpy as np", "import genlayer, numpy as np", InvalidContractError, "before"),
        ("all-MiniLM", "other", InvalidContractError, "only model"),
        ("Literal[384]", "384", InvalidContractError, r"Literal\[n\]"),
        ("gle.SentenceTransformer", "gle.get_model", UnsupportedError, "get_model"),
    ],
)
def test_what_the_chain_refuses(direct_vm, write, old, new, error, message):
    path = Path(write())
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(error, match=message):
        direct_vm.deploy(path)


def test_numpy_fields(direct_vm, project):
    text = f"""# {RUNNER}
import numpy as np, typing
from genlayer import *

class C(gl.Contract):
    small: np.int8
    grid: np.ndarray[tuple[typing.Literal[2], typing.Literal[1]], np.dtype[np.uint8]]

    def __init__(self): pass

    @gl.public.write
    def run(self, items, kind):
        self.small += 1
        self.grid = np.array(items, kind)
        self.grid[0] = 9
        return [int(self.small), self.grid.tolist()]
"""
    fields = direct_vm.deploy(project("c.py", text))
    assert fields.run([1, 2], "uint8") == [1, [[1], [2]]]
    for arguments in ([1, 2], "int8"), ([1], "uint8"):
        with pytest.raises(AssertionError, match="cannot store"):
            fields.run(*arguments)
