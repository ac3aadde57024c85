import random

import pytest

from chainjig.substrate.state import trie
from chainjig.substrate.state.state import CHILD_ROOTS, Overlay, State


def random_key(rng):
    return bytes(rng.choices(b"\0\1\x10\x1f\xff", k=rng.choice((0, 1, 2, 3, 4, 40, 170))))


def random_value(rng):
    return rng.randbytes(rng.choice((0, 1, 31, 32, 33, 80)))


def state_of(entries, version=1):
    return State().updated({None: entries}, version)


# From smoldot's trie, by way of Chopsticks' `calculateStateRoot`.
@pytest.mark.parametrize(
    ("version", "root"),
    [
        (0, "d21361376aeb98084e2fb18045aa4bdcf7eb71485055aaa46ed2a575cd21abe2"),
        (1, "e98a15047a47d9188e6cd1a32d55bd9f7a151430f78dd60afcb6212fe9806662"),
    ],
)
def test_roots_equal_those_of_another_implementation(version, root):
    entries = {
        bytes([n % 5]) * (n % 7) + bytes([n]) * (n * n % 171): bytes([n]) * (n % 40)
        for n in range(200)
    }
    assert state_of(entries, version).root().hex() == root


@pytest.mark.parametrize("seed", range(10))
def test_updates_match_a_dict_and_leave_earlier_states_alone(seed):
    rng, state, model, history = random.Random(seed), State(), {}, []
    for _ in range(40):
        keys = [random_key(rng) for _ in range(4)] + rng.sample(list(model), min(len(model), 3))
        changes = {key: rng.choice((None, random_value(rng))) for key in keys}
        state = state.updated({None: changes}, seed % 2)
        model = {key: value for key, value in (model | changes).items() if value is not None}
        history.append((state, model))
        state.root()
    for state, model in history:
        assert state.root() == state_of(model, seed % 2).root()
        assert {key: state.get(key) for key in state.keys()} == model  # noqa: SIM118
        prefix, after = random_key(rng)[:2], rng.choice((None, random_key(rng), *model))
        later = [k for k in sorted(model) if k.startswith(prefix) and (after is None or k > after)]
        assert list(state.keys(prefix, after)) == later
        other, others = rng.choice(history)
        differing = {key for key in model | others if model.get(key) != others.get(key)}
        assert set(state.changed_keys(other, 1000)) == differing
        assert state.changed_keys(state_of(others), 1000) is None


def test_a_new_state_version_holds_only_for_what_is_written():
    entries = {b"a": bytes(40), b"b": bytes(40)}
    old = state_of(entries, version=0)
    half = old.updated({None: {b"a": bytes(40)}}, 1)
    assert len({old.root(), half.root(), state_of(entries).root()}) == 3
    assert half.updated({None: {b"b": bytes(40)}}, 1).root() == state_of(entries).root()


def test_a_child_trie_shows_in_the_main_one_until_it_is_empty():
    overlay = Overlay(State())
    overlay.child(b"kid").set(b"key", b"value")
    state = overlay.settle(1)
    assert state.get(CHILD_ROOTS + b"kid") == state_of({b"key": b"value"}).root()
    assert (state.get(b"key", b"kid"), state.get(b"key")) == (b"value", None)
    overlay = Overlay(state)
    overlay.top.set(CHILD_ROOTS + b"kid", b"forged")
    assert overlay.top.clear_prefix(b":child", None) == (False, 0)
    assert overlay.settle(1).root() == state.root()
    overlay.child(b"kid").clear_prefix(b"", None)
    assert overlay.settle(1).root() == trie.root(None)


@pytest.mark.parametrize("seed", range(10))
def test_an_overlay_matches_a_stack_of_dicts(seed):
    rng = random.Random(seed)
    stack = [{random_key(rng): random_value(rng) for _ in range(20)}]
    overlay = Overlay(state_of(stack[0]))
    for _ in range(400):
        key, step = random_key(rng)[:3], rng.random()
        if step < 0.1:
            overlay.begin()
            stack.append(dict(stack[-1]))
        elif step < 0.2 and len(stack) > 1:
            if step < 0.15:
                overlay.commit()
                stack[-2:] = stack[-1:]
            else:
                overlay.rollback()
                stack.pop()
        elif step < 0.25:
            assert overlay.settle(1).root() == state_of(stack[-1]).root()
        elif step < 0.28 and key:
            overlay.top.clear_prefix(key, None)
            stack[-1] = {k: v for k, v in stack[-1].items() if not k.startswith(key)}
        else:
            value = rng.choice((None, random_value(rng), random_value(rng)))
            overlay.top.set(key, value)
            stack[-1] = {k: v for k, v in (stack[-1] | {key: value}).items() if v is not None}
        key = random_key(rng)[:3]
        assert overlay.top.get(key) == stack[-1].get(key)
        assert overlay.top.next_key(key) == min((k for k in stack[-1] if k > key), default=None)


def test_a_limit_counts_only_stored_keys_and_counts_them_again():
    top = Overlay(state_of({b"a%d" % n: b"old" for n in range(5)} | {b"b": b"other"})).top
    top.set(b"a9", b"new")
    top.set(b"a3", b"changed")
    for _ in range(2):
        assert top.clear_prefix(b"a", 2) == (True, 2)
        assert [key for key in (b"a0", b"a1", b"a2", b"a3", b"a4", b"a9") if top.get(key)] == [
            b"a2",
            b"a4",
        ]
    assert top.clear_prefix(b"a", 0) == (True, 0)
    assert (top.clear_prefix(b"a", 5), top.get(b"b")) == ((False, 5), b"other")


def test_append_counts_its_items():
    top = Overlay(state_of({b"bad": b"\3"})).top
    for _ in range(64):
        top.append(b"list", b"x")
    top.append(b"bad", b"x")
    assert (top.get(b"list"), top.get(b"bad")) == (b"\1\1" + b"x" * 64, b"\4x")
