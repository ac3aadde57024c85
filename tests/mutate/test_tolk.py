"""Whole runs of `--mutate` on Tolk."""

import pytest

COUNTER = """
contract Counter { storage: Storage, incomingMessages: Add }
struct Storage { count: uint32 }
struct (0x1) Add { by: uint32 }

fun onInternalMessage(in: InMessage) {
    if (in.body.isEmpty()) { return; } // pragma: no mutate
    var storage = Storage.fromCell(contract.getData());
    val by = Add.fromSlice(in.body).by;
    assert (by < 9) throw 400; // pragma: no mutate (boundary)
    storage.count += by; // pragma: no mutate (arithmetic)
    contract.setData(storage.toCell()); // pragma: no mutate
}
"""
ADDS = """
def added(ton):
    counter = ton.deploy("contracts/counter.tolk", {"count": 0})
    ton.treasury("alice").send(counter, counter.messages.Add(by=2))
    return counter

def test_loads(ton):
    ton.load_fixture(added)

def test_adds(ton):
    assert ton.load_fixture(added).storage.count == 2
"""


@pytest.fixture
def counter(write, own_cache):
    return write("contracts/counter.tolk", COUNTER)


def test_a_test_that_any_change_breaks_kills_nothing(mutate, counter, cache_with_no_builds, ton):
    pinned = f"""
def test_hash(ton):
    assert added(ton).code.hash.hex() == "{ton.compile(counter).code.hash.hex()}"
"""
    entries = set(cache_with_no_builds.rglob("*"))
    run = mutate(pinned + ADDS)

    assert run.statuses == {(9, "guard"): "survived", (10, "store"): "killed"}
    assert "test_hash kills no mutant here, as a harmless change breaks it too" in run.text
    assert set(cache_with_no_builds.rglob("*")) == entries
    alone = mutate(None, "-k", "hash")
    assert "No mutation score: any change breaks every test that runs contracts/" in alone.text


def test_code_that_was_compiled_at_import_gives_no_score(mutate, counter):
    compiled = (
        "from chainjig.ton import Sandbox\nCODE = Sandbox().compile('contracts/counter.tolk')"
    )
    run = mutate(compiled + ADDS.replace('"contracts/counter.tolk"', "CODE"))
    assert "runs a build of contracts/counter.tolk that was made earlier" in run.text
    assert run.summary.score is None


def test_tolk_tests_judge_the_files_that_they_import(mutate, write, own_cache, pytester):
    library = """
        @noinline
        fun double(n: int): int { return n + n; }
        @noinline
        fun known(n: int?): int {
            assert (n != null) throw 7; // pragma: no mutate (equality)
            return n;
        }
        fun unused(n: int) { return n == 1; }
    """
    tests = """
        import "@chainjig/testing"
        import "../contracts/library"
        get fun testFuzz_double(n: uint8) { Assert.equal(double(known(n)), 2 * n); }
    """
    write("contracts/library.tolk", library)
    write("tests/library_test.tolk", tests)
    run = mutate()

    assert run.statuses == {
        (2, "arithmetic"): "killed",
        (5, "guard"): "invalid",
        (8, "equality"): "not covered",
    }
    assert run.summary.score == 50
    assert not (pytester.path / ".chainjig").exists()


def test_mutants_reach_a_sandbox_in_a_wide_fixture(mutate, counter):
    run = mutate("""
        import pytest
        from chainjig.ton import Sandbox

        @pytest.fixture(scope="session")
        def counter():
            with Sandbox() as ton:
                counter = ton.deploy("contracts/counter.tolk", {"count": 0})
                yield counter, ton.treasury("alice")

        def test_adds(counter):
            counter, alice = counter
            alice.send(counter, counter.messages.Add(by=2))

        def test_it_was_added(counter):
            assert counter[0].storage.count == 2
    """)
    assert run.statuses == {(9, "guard"): "survived", (10, "store"): "killed"}
