"""Random operations on the containers, against dicts and lists, with reverts and snapshots."""

import copy
import random

import pytest

from chainjig.genlayer.sdk.storage import tree_map

RUN = """
    operation, fail = arg
    result = eval(operation, {"it": self.it})
    if fail:
        raise gl.vm.UserError("undo")
    return result
"""


def map_operation(rng, key):
    value = rng.randrange(1000)
    return rng.choice(
        [
            *[f"it.__setitem__({key!r}, {value})"] * 6,
            *[f"it.__delitem__({key!r})"] * 2,
            f"it[{key!r}]",
            f"it.get({key!r}, -1)",
            f"{key!r} in it",
            f"it.pop({key!r}, None)",
            f"it.setdefault({key!r}, {value})",
            "it.clear()" if rng.random() < 0.1 else "len(it)",
        ]
    )


def array_operation(rng, v03, length):
    index, value = rng.randrange(-8, 9), rng.randrange(5)
    values = [rng.randrange(5) for _ in range(rng.randrange(4))]
    bounds = f"{rng.choice([None, index])}, {rng.choice([None, rng.randrange(-8, 9)])}"
    stepped = f"slice({bounds}, {rng.choice([1, 2, -1, -3])})"
    return rng.choice(
        [
            *[f"it.append({value})", f"it.extend({values})"] * 3,
            f"it[{index}]",
            f"it[{stepped}]",
            f"it.__setitem__({index}, {value})",
            f"it.__setitem__(slice({bounds}), {values})",
            f"it.__delitem__({index})",
            f"it.__delitem__({stepped})",
            f"it.remove({value})",
            f"[it.count({value}), {value} in it, list(reversed(it))]",
            "it.reverse()",
            f"it.insert({index}, {value})" if v03 or -length <= index < length else "len(it)",
            f"it.pop({index})" if v03 else "it.pop() and None or None" if length else "it.clear()",
        ]
    )


def follow_model(c, vm, rng, model, next_operation, contents):
    snapshots = []
    for _ in range(400):
        operation, fail = next_operation(model), rng.random() < 0.15
        changed = copy.copy(model)
        try:
            expected = eval(operation, {"it": changed})
        except (LookupError, ValueError) as error:
            with pytest.raises(type(error)):
                c.run([operation, fail])
        else:
            if fail:
                with vm.expect_revert("undo"):
                    c.run([operation, fail])
            else:
                assert c.run([operation, fail]) == expected, operation
                model = changed
        if rng.random() < 0.05:
            snapshots.append((vm.snapshot(), model))
        elif snapshots and rng.random() < 0.02:
            del snapshots[rng.randrange(len(snapshots)) + 1 :]
            vm.revert(snapshots[-1][0])
            model = snapshots[-1][1]
        stored = c.it.items() if isinstance(model, dict) else c.it
        assert (list(stored), len(c.it)) == (contents(model), len(model)), operation


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("key_type", "make_key"), [("i16", int), ("str", str)])
def test_a_tree_map_is_a_sorted_dict(contract, direct_vm, monkeypatch, seed, key_type, make_key):
    # Small pages, so that they split and empty all the time.
    monkeypatch.setattr(tree_map, "_PAGE_SIZE", 4)
    rng = random.Random(seed)
    follow_model(
        contract(RUN, f"it: TreeMap[{key_type}, u32]"),
        direct_vm,
        rng,
        {},
        lambda _: map_operation(rng, make_key(rng.randrange(-20, 20))),
        lambda model: sorted(model.items()),
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("v03", [False, True])
def test_a_dyn_array_is_a_list(contract, direct_vm, seed, v03):
    rng = random.Random(seed)
    c = contract(RUN, "it: gl.storage.DynArray[gl.u8]", v03=v03)
    follow_model(c, direct_vm, rng, [], lambda model: array_operation(rng, v03, len(model)), list)


@pytest.mark.parametrize("seed", range(2))
def test_an_array_is_a_list_of_one_length(contract, direct_vm, seed):
    rng = random.Random(seed)

    def operation(_):
        index = rng.randrange(-7, 7)
        write = f"it.__setitem__({index}, {rng.randrange(256)})"
        return rng.choice([write, f"it[{index}]", f"list(it[{index}:])"])

    c = contract(RUN, "it: Array[u8, Literal[5]]", "from typing import Literal")
    follow_model(c, direct_vm, rng, [0] * 5, operation, list)
