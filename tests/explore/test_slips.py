"""Searches that would check nothing, and the table's words."""

import pytest

from chainjig.core.errors import InputError
from chainjig.explore.campaign import _invariants
from chainjig.report.campaigns import Counts, Summary


@pytest.mark.parametrize("check", ["1 in held", "held is None", "all(n > 0 for n in held)"])
def test_a_check_with_no_assert_is_refused(check):
    names = {}
    exec(f"def idle():\n    {check}\ndef sound():\n    print({check})\n    assert {check}", names)
    with pytest.raises(InputError, match=r":2: idle compares, .* Add `assert`"):
        _invariants(names["idle"])
    assert _invariants(names["sound"]) == [names["sound"]]


def test_steps_cannot_be_given_to_no_call(explore):
    with pytest.raises(InputError, match="`call` must be"):
        explore.replay([], call=0)


def test_a_crash_keeps_its_line_in_the_table():
    crash, counts = f"later, ZeroDivisionError: {'long_' * 8}name.py:120", Counts(calls=1)
    counts.note(crash, None, [crash], ignored=False)
    lines = str(Summary({"C.run": counts}, seeds=[1], calls=1)).splitlines()
    assert lines[0].startswith("1 call in ")
    assert lines[-1] == f"    crash: 1 x {crash}"
