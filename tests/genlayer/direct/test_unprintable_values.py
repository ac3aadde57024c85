"""Values that Python cannot print must break neither a trace nor an error."""

import pytest

from chainjig.core.errors import InputError
from chainjig.genlayer import ConsensusError

TOP = """
    HUGE = 10**5000

    class Broken(Exception):
        def __repr__(self): raise RuntimeError("no repr")
        __str__ = __repr__

    def nested(depth):
        value = []
        for _ in range(depth):
            value = [value]
        return value

    def cycle():
        value = []
        value.append(value)
        return value
"""


def shown_trace(vm):
    """The trace, which must be short and fit for any terminal."""
    trace = vm.trace()
    assert len(trace.encode()) < 3000
    assert trace.replace("\n", "").isprintable()
    return trace


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("HUGE", "16,610 bits"),
        ("{'a': [-HUGE]}", "16,610 bits"),
        ("nested(300)", "[[["),
        ("'x' * 10**6", "xxx"),
        ("[b'x' * 10**6] * 1000", "xxx"),
        ("'\\x1b[2J'", "\\x1b[2J"),
    ],
)
def test_arguments_results_and_events(contract, direct_vm, value, text):
    body = f"""
        value = gl.eq_principle.strict_eq(lambda: {value})
        gl.advanced.emit_raw_event([], {{"value": value}})
        return value
    """
    c = contract(body, top=TOP)
    result = c.run()
    assert text in shown_trace(direct_vm)
    contract("pass").run(result)
    assert text in direct_vm.trace().splitlines()[-1]


@pytest.mark.parametrize("v03", [False, True])
@pytest.mark.parametrize(
    "statement",
    [
        "raise Broken()",
        "raise ValueError(HUGE)",
        "raise KeyError(nested(5000))",
        "raise ValueError('\\ud800')",
        "raise ValueError('x' * 10**6)",
        "raise gl.vm.UserError('\\ud800')",
        "raise gl.vm.UserError(HUGE)",
        "raise gl.vm.UserError(cycle())",
        "raise gl.vm.UserError(Broken())",
        "exit(HUGE)",
        "exit(Broken())",
        "return Broken()",
        "return {HUGE: 1}",
        "return cycle()",
        "return '\\ud800'",
        "self.text = HUGE",
        "gl.eq_principle.strict_eq(lambda: Broken())",
    ],
)
def test_each_is_a_plain_revert(contract, direct_vm, statement, v03):
    c = contract(f"self.text = 'changed'\n{statement}", "text: str", TOP, v03=v03)
    with direct_vm.expect_revert():
        c.run()
    with pytest.raises(AssertionError, match="Expected revert with message 'other'") as caught:
        revert_with(direct_vm, "other", c.run)
    assert len(str(caught.value)) < 3000
    assert "Exceeds the limit" not in str(caught.value)
    assert (c.text, "raised" in shown_trace(direct_vm)) == ("", True)


def revert_with(vm, text, call):
    with vm.expect_revert(text):
        call()


@pytest.mark.parametrize("vote", ["HUGE", "exec('raise Broken()')", "[HUGE] == leader.calldata"])
def test_a_lost_vote_is_still_explained(contract, vote):
    c = contract(f"gl.vm.run_nondet_unsafe(lambda: HUGE, lambda leader: {vote})", top=TOP)
    with pytest.raises(ConsensusError, match=r"leader: +<an int of 16,610 bits>"):
        c.run()


@pytest.mark.parametrize(
    "misuse",
    [
        lambda vm, value: setattr(vm, "value", value),
        lambda vm, value: setattr(vm, "sender", value),
        lambda vm, value: vm.skip(value),
        lambda vm, value: vm.warp(value),
        lambda vm, value: vm.revert(value),
        lambda vm, value: vm.deploy(value),
        lambda vm, value: vm.expect_revert(value),
    ],
)
def test_a_cheatcode_names_what_it_refuses(direct_vm, misuse):
    with pytest.raises(InputError, match="16,610 bits"):
        misuse(direct_vm, 10**5000)
