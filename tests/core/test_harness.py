"""The one `load_fixture`, on a chain that is only a number. tests/conformance has the real ones."""

import threading
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from chainjig import InputError
from chainjig.core.harness import Harness, detached
from chainjig.core.run import notice
from chainjig.substrate import Block


class Number(Harness):
    chain, fixtures = "Number", ["number"]

    def __init__(self):
        super().__init__()
        self.value, self.is_gone = 0, False

    def calls(self):
        return []

    def fingerprint(self):
        return self.value

    def save(self):
        value = self.value
        return lambda: setattr(self, "value", value)

    def save_setup(self, name):
        restore = self.save()
        return lambda again: not self.is_gone and restore() is None

    def end_test(self):
        super().end_test()
        self.value = 0


@pytest.fixture
def number(run):
    return Number()


@pytest.fixture
def add_ten():
    def add_ten(number):
        add_ten.runs += 1
        number.value += 10
        notice("assumed")
        return number.value

    add_ten.runs = 0
    return add_ten


def test_a_set_up_runs_once_and_each_user_gets_its_notices(number, add_ten, run):
    for _ in range(3):
        assert (number.load_fixture(add_ten, number), number.value) == (10, 10)
        assert run.take_notices() == {"assumed": 1}
        number.value += 1
        number.end_test()
    assert add_ten.runs == 1


def test_it_runs_again_from_another_state_and_when_its_state_is_gone(number, add_ten):
    number.load_fixture(add_ten, number)
    number.end_test()
    number.value = 5
    assert number.load_fixture(add_ten, number) == 15
    number.end_test()
    number.is_gone = True
    assert (number.load_fixture(add_ten, number), add_ten.runs) == (10, 3)


def test_a_checkpoint_forgets_what_was_loaded_after_it(number, add_ten):
    restore = number.checkpoint()
    number.load_fixture(add_ten, number)
    restore()
    number.value = 1
    assert number.load_fixture(add_ten, number) == 11


def test_a_set_up_that_fails_is_not_kept_and_its_notices_are(number, run):
    def fails():
        notice("assumed")
        raise KeyError

    for _ in range(2):
        with pytest.raises(KeyError):
            number.load_fixture(fails)
    assert run.take_notices() == {"assumed": 2}


@pytest.mark.parametrize("setup", [5, lambda: (yield)])
def test_only_a_plain_function_is_a_set_up(number, setup):
    with pytest.raises(InputError, match="load_fixture takes"):
        number.load_fixture(setup)


def test_a_result_is_copied_down_to_its_handles():
    @dataclass(frozen=True)
    class Deal:
        parts: object

    handle, pair = object(), namedtuple("pair", "left right")
    result = Deal(SimpleNamespace(both=pair([handle], defaultdict(list, a=[1]))))
    left, right = detached(result).parts.both
    assert left.pop() is handle
    right["a"].append(right["b"])
    assert result.parts.both == ([handle], {"a": [1]})


def test_a_copy_has_the_shape_of_its_original():
    @dataclass(frozen=True, slots=True)
    class Deal:
        parts: object

    parts = []
    result = {"deal": Deal(parts), "queue": deque([parts])}
    result["whole"] = result
    made = detached(result)
    assert made["whole"] is made is not result
    assert made["deal"].parts is made["queue"][0] is not parts


def test_a_block_is_not_copied_with_all_before_it():
    block = None
    for number in range(2000):
        block = Block(number, "", b"", (), block)
    assert detached([block])[0] is block


def test_set_ups_on_two_threads_take_turns(run):
    first_ended, second_began, scope = threading.Event(), threading.Event(), run.scope

    def second():
        second_began.set()
        first_ended.wait()
        notice("second")

    def first():
        thread.start()
        second_began.wait(0.2)
        notice("first")

    thread = threading.Thread(target=Number().load_fixture, args=[second])
    Number().load_fixture(first)
    first_ended.set()
    thread.join()
    assert (run.scope, run.take_notices()) == (scope, {"first": 1, "second": 1})
