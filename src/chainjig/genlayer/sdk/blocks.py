"""Nondet blocks, sandboxes and the equivalence principles.

A validator is handed to another VM, so each is a `partial` of a function in this module.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from chainjig.genlayer.sdk.calldata import detach
from chainjig.genlayer.sdk.host import current, invalid, running_v03, unsupported
from chainjig.genlayer.sdk.nondet import checked_text
from chainjig.genlayer.sdk.results import (
    Lazy,
    Return,
    as_result,
    positional_in_v03,
    unpack_outcome,
    with_lazy_form,
)
from chainjig.genlayer.sdk.wire import RETURN, USER_ERROR, Judgement, Outcome, Prompt

Task = Callable[[], object]
#: A contract's validator function. It and `Compare` take a Return, a UserError or a VMError.
Check = Callable[[object], object]
Compare = Callable[[object, object], object]

_TASK_INSTRUCTIONS = (
    "You get a task, then criteria, then an input. Perform the task on the input so that the "
    "result meets the criteria, and reply with the result alone."
)


def _block(
    leader: Task, validator: Callable[[Outcome], object], *, catch_vm_error: bool = False
) -> Lazy[object]:
    outcome = current().run_block(leader, validator)
    return Lazy(lambda: unpack_outcome(outcome, catch_vm_error=catch_vm_error))


def _refuse_runners(custom_runners: object) -> None:
    if custom_runners:
        unsupported("chainjig runs a block or a sandbox on the contract's own runner only.")


def _sandbox(fn: Task, *, write: bool = False, send: bool = False) -> Lazy[object]:
    outcome = current().run_sandbox(fn, write=write, send=send)
    return Lazy(lambda: as_result(outcome))


@with_lazy_form
def spawn_sandbox(fn: Task, *, allow_write_ops: bool = False) -> Lazy[object]:
    """Run `fn` in a VM of its own, and give how it ended: a Return, a UserError or a VMError.

    With `allow_write_ops` it may write storage and send messages.
    """
    return _sandbox(fn, write=allow_write_ops, send=allow_write_ops)


@with_lazy_form
def spawn_sandbox_v03(
    fn: Task,
    *,
    runner: str = "contract",
    allow_write_storage: bool = False,
    allow_send_messages: bool = False,
    allow_register_runners: bool = False,
    custom_runners: list[str] | None = None,
    changes_on_error: str = "inherit",
) -> Lazy[object]:
    """Run `fn` in a VM of its own, with v0.3's separate permissions, and give how it ended."""
    _refuse_runners(runner != "contract" or allow_register_runners or custom_runners)
    if changes_on_error != "inherit":
        raise invalid(f"changes_on_error must be 'inherit', not {changes_on_error!r}")
    return _sandbox(fn, write=allow_write_storage, send=allow_send_messages)


@with_lazy_form
def run_nondet_unsafe(leader_fn: Task, validator_fn: Check, /) -> Lazy[object]:
    """Run a nondet block whose validator is given the leader's result, and returns its vote.

    An exception in the validator is a vote against.
    """
    return _block(leader_fn, partial(_plain_vote, validator_fn))


@with_lazy_form
def run_nondet_v03(
    leader_fn: Task,
    validator_fn: Check,
    /,
    *,
    custom_runners: list[str] | None = None,
    catch_vm_error: bool = False,
) -> Lazy[object]:
    """Run a block in the form that v0.2 calls unsafe."""
    _refuse_runners(custom_runners)
    return _block(leader_fn, partial(_plain_vote, validator_fn), catch_vm_error=catch_vm_error)


def _plain_vote(check: Check, leader: Outcome) -> object:
    return check(as_result(leader))


@with_lazy_form
def run_nondet(
    leader_fn: Task,
    validator_fn: Check,
    /,
    *,
    compare_user_errors: Compare | None = None,
    compare_vm_errors: Compare | None = None,
) -> Lazy[object]:
    """Run a nondet block whose validator function runs in a sandbox.

    The validator must end the way the leader did, so one that returns cannot agree with a leader
    that failed. Two errors agree if their payloads are equal, or if the `compare_` function for
    their kind says so.
    """
    vote = partial(_like_for_like_vote, validator_fn, compare_user_errors, compare_vm_errors)
    return _block(leader_fn, vote)


@with_lazy_form
def run_nondet_default(
    leader_fn: Task,
    validator_fn: Check,
    /,
    *,
    compare_user_errors: Compare | None = None,
    compare_vm_errors: Compare | None = None,
    custom_runners: list[str] | None = None,
    catch_vm_error: bool = False,
) -> Lazy[object]:
    """Run a block as v0.2's `run_nondet` does, with the options of v0.3."""
    _refuse_runners(custom_runners)
    vote = partial(_like_for_like_vote, validator_fn, compare_user_errors, compare_vm_errors)
    return _block(leader_fn, vote, catch_vm_error=catch_vm_error)


def _like_for_like_vote(
    check: Check, same_user_error: Compare | None, same_vm_error: Compare | None, leader: Outcome
) -> object:
    own = current().run_sandbox(partial(check, as_result(leader)), write=False, send=False)
    if own.code is not RETURN:
        current().report_own_answer(own)
    if own.code is not leader.code:
        return False
    if own.code is RETURN:
        return own.value
    compare = same_user_error if own.code is USER_ERROR else same_vm_error
    return compare(as_result(leader), as_result(own)) if compare else own.value == leader.value


@with_lazy_form
@positional_in_v03("fn")
def strict_eq(fn: Task) -> Lazy[object]:
    """Run `fn` as a nondet block. A validator agrees only if its own run ends just the same."""
    return _block(fn, partial(_strict_vote, fn))


def _strict_vote(fn: Task, leader: Outcome) -> bool:
    own = current().run_sandbox(fn, write=False, send=False)
    current().report_own_answer(own)
    return own.code is leader.code and bool(own.value == leader.value)


@with_lazy_form
@positional_in_v03("fn", "principle")
def prompt_comparative(fn: Task, principle: str) -> Any:
    """Run `fn` as a nondet block. Each validator's LLM compares the two answers by `principle`."""
    return run_nondet.lazy(fn, partial(_comparative_check, fn, principle))


def _comparative_check(fn: Task, principle: str, leader: object) -> bool:
    own = fn()
    current().report_own_answer(Outcome(RETURN, own))
    if not isinstance(leader, Return):
        return False
    verdict = current().judge(
        Judgement(checked_text("principle", principle), format(leader.calldata), format(own))
    )
    return bool(detach(own) == leader.calldata) if verdict is None else verdict


@with_lazy_form
@positional_in_v03("fn")
def prompt_non_comparative(fn: Task, *, task: str, criteria: str) -> Any:
    """Have the leader's LLM perform `task` on the text that `fn` gives, as a nondet block.

    Each validator's LLM judges the result by `criteria`.
    """
    return run_nondet.lazy(
        partial(_perform_task, fn, task, criteria),
        partial(_non_comparative_check, fn, task, criteria),
    )


def _perform_task(fn: Task, task: str, criteria: str) -> str:
    return _ask_for_task(_as_input(fn()), task, criteria)


def _as_input(source: object) -> str:
    if not isinstance(source, str):
        wrong_type = TypeError if running_v03() else AssertionError
        raise wrong_type(f"prompt_non_comparative needs a function that gives str, not {source!r}")
    return source


def _ask_for_task(source: str, task: str, criteria: str) -> str:
    parts = checked_text("task", task), checked_text("criteria", criteria), source
    return current().ask(Prompt("\n".join(parts), "text", [], _TASK_INSTRUCTIONS))


def _non_comparative_check(fn: Task, task: str, criteria: str, leader: object) -> bool:
    source = fn()
    if not isinstance(leader, Return):
        return False
    rule, source = f"{task}\n{criteria}", _as_input(source)
    verdict = current().judge(Judgement(rule, format(leader.calldata), source, comparative=False))
    if verdict is not None:
        return verdict
    own = _ask_for_task(source, task, criteria)
    current().report_own_answer(Outcome(RETURN, own))
    return bool(own == leader.calldata)
