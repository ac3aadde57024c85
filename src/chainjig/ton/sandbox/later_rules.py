"""Applies or refuses the rules for transactions that mainnet has and the emulator lacks.

They are those of versions 13 to 15 (doc/GlobalVersions.md and crypto/block/transaction.cpp in the
ton repository). A rule counts only if the config asks for its version.
"""

import base64
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from chainjig.ton.cells.boc import from_base64
from chainjig.ton.cells.headers import Header, read_header
from chainjig.ton.cells.raw import CellError, RawCell, Reader
from chainjig.ton.sandbox import bounces
from chainjig.ton.sandbox.layouts import (
    MASTERCHAIN,
    SEND_ACTION,
    AccountState,
    Envelope,
    Outcome,
    read_transaction,
)
from chainjig.ton.sandbox.state import Libraries, State
from chainjig.ton.tvm import instructions
from chainjig.ton.tvm.config import Config, message_prices, stopped_early
from chainjig.ton.tvm.emulator import (
    GAS_INSPECTED,
    LOG,
    LOG_WITH_STACKS,
    LONGEST_LOG,
    Emulator,
    Job,
    JobResult,
)
from chainjig.ton.tvm.instructions import refusal

_LIBRARY_ACTION = 0x26FA1DD4
_INVALID_ACTION, _INVALID_SOURCE, _STATE_TOO_LARGE = 34, 35, 50
_IGNORE_ERRORS = 2
#: The longest plain log that still fits in a transaction's log once it has its stacks.
_LONGEST_WITH_STACKS = 30_000
#: The gas whose log fits in what the emulator keeps: one with stacks, and one without.
_GAS_OF_A_WINDOW, _GAS_OF_A_PLAIN_WINDOW = 10_000, 75_000
#: The most bytes that the gas of one window adds to a plain log.
_LOG_OF_A_WINDOW = 2**17
#: The text that base64 has wherever a cell holds the key zero or the identity, at any offset.
_A_WEAK_KEY = "A" * 38


class _Action(NamedTuple):
    tag: int
    mode: int
    #: The message, if the action sends one.
    message: RawCell | None


def with_lost_start(emulator: Emulator, job: Job, log: str) -> str:
    """Give a log that has all that the checks look for, even if the emulator has cut `log`."""
    if len(log) < LONGEST_LOG:
        return log
    brief = [emulator.run_transaction(job, LOG, brief=True).log]
    if len(brief[0]) >= LONGEST_LOG:
        earlier = _stopped_early(emulator, job, _GAS_OF_A_PLAIN_WINDOW)
        brief[:0] = (emulator.run_transaction(each, LOG, brief=True).log for each in earlier)
    return "".join([*brief, log])


def _stopped_early(emulator: Emulator, job: Job, step: int) -> Iterator[Job]:
    transaction = emulator.run_transaction(job, LOG, brief=True).transaction
    gas_used = read_transaction(transaction).gas_used if transaction else 0
    return stopped_early(job, step, min(gas_used, GAS_INSPECTED))


def needs_whole_log(brief_log: str, config: Config) -> bool:
    """Tell whether a brief log shows something that `check_instructions` must look into."""
    return config.lacks_instructions and bool(instructions.suspects(brief_log))


def check_instructions(emulator: Emulator, job: Job, log: str, config: Config) -> None:
    """Raise UnsupportedError if an instruction in a transaction's log met a later rule."""
    if not config.lacks_instructions or not (found := instructions.suspects(log)):
        return
    # Wallets check a signature in every order. The key is then in an input, or is a constant that
    # the log shows. So a path that was cleared stays so while no input holds a weak key.
    inputs, path = (job.account, job.message, job.libraries), None
    only_signatures = all(suspect[1] == "CHKSIGN" for suspect in found)
    shows_constants = len(log) < LONGEST_LOG
    if only_signatures and shows_constants and not any(_A_WEAK_KEY in boc for boc in inputs):
        path = hash((config.tvm_version, log[: found[-1].end()]))
    if path not in emulator.cleared_paths:
        inspection = instructions.Inspection(config.tvm_version, inputs, emulator.is_point)
        for window in _logs_with_stacks(emulator, job, log, len(found)):
            inspection.check(window)
        if path is not None:
            emulator.cleared_paths.add(path)


def _logs_with_stacks(emulator: Emulator, job: Job, log: str, count: int) -> Iterator[str]:
    """Give logs with stacks that together show the `count` suspects of a transaction."""
    if len(log) < _LONGEST_WITH_STACKS or "code cell hash" in log[:100]:
        whole = emulator.run_transaction(job, LOG_WITH_STACKS).log
        yield whole
        if len(whole) < LONGEST_LOG:
            return
    seen, earlier = 0, _stopped_early(emulator, job, _GAS_OF_A_WINDOW)
    for limited in itertools.chain(earlier, [job]):
        start = emulator.run_transaction(limited, LOG).log
        has_ended = "out-of-gas" not in start[-200:]
        reached = len(instructions.suspects(start if has_ended else start.rpartition("execute")[0]))
        # The count of a log that was cut tells nothing, so its last window is searched.
        is_cut = len(start) >= LONGEST_LOG
        if reached > seen or (is_cut and instructions.suspects(start[-_LOG_OF_A_WINDOW:])):
            yield emulator.run_transaction(limited, LOG_WITH_STACKS).log
        if has_ended or reached >= count:
            return
        seen = reached


def check_libraries(
    emulator: Emulator, job: Job, log: str, message: Envelope, state: State
) -> None:
    """Refuse a transaction that used libraries as mainnet no longer allows."""
    config = state.config
    if config.lacks(15) and message.init and message.init.libraries and log:
        raise refusal(
            15, "A message carries libraries, which on mainnet deploy nothing and are not used"
        )
    most = config.library_loads
    if most is None or not config.lacks(14) or len(state.libraries.cells) <= most:
        return
    candidates = _libraries_in_reach(job, log, message, state.libraries)
    if len(candidates) <= most:
        return
    # The log does not show a load. A library was loaded if the run goes otherwise without it.
    usual, loaded = emulator.run_transaction(job, LOG).log, 0
    for name in candidates:
        others = {key: cell for key, cell in state.libraries.cells.items() if key != name}
        without = job._replace(libraries=Libraries().publishing(None, others).boc)
        if emulator.run_transaction(without, LOG).log != usual:
            loaded += 1
        if loaded > most:
            raise refusal(14, f"The code loads more libraries than the {most} that mainnet allows")


def _libraries_in_reach(job: Job, log: str, message: Envelope, libraries: Libraries) -> set[int]:
    """Give the libraries that a library cell names, but not the contract's whole code.

    Loading that one is free.
    """
    inputs = base64.b64decode(job.account) + base64.b64decode(job.message)
    names = set(libraries.cells)
    if "ENDXC" not in log:
        inputs += base64.b64decode(job.libraries)
        names = {name for name in names if b"\x08\x42\x02" + name.to_bytes(32) in inputs}
    init = AccountState.of(job.account).init or message.init if names else None
    return names - {init.code.library_hash} if init and init.code else names


def settle_actions(
    job: Job, result: JobResult, outcome: Outcome, message: Envelope, config: Config
) -> str | None:
    """Change `outcome` to mainnet's for an action phase. Give the account, if that differs.

    Raises UnsupportedError where we cannot.
    """
    if config.lacks(15):
        _check_limits(result, outcome, config)
    if not outcome.action_code:
        return None
    actions = _actions(result)
    if config.lacks_instructions and outcome.failed_action < len(actions):
        _check_ignorable(actions[outcome.failed_action], outcome.action_code)
    fine = _fine_for_unsent(actions, outcome, message, config) if config.lacks(15) else 0
    if fine or (outcome.bounce_lost and config.lacks(14)):
        return _settled(job, result, outcome, message, config, fine)
    return None


def _actions(result: JobResult) -> list[_Action]:
    """Read the list in register c5, the first action first. A malformed list has none."""
    actions, node = [], from_base64(result.actions) if result.actions else RawCell()
    while node.refs:
        try:
            reader = Reader(node)
            tag, mode = reader.load(32), reader.load(min(reader.left, 8))
        except CellError:
            tag = mode = 0
        sends = tag == SEND_ACTION and len(node.refs) == 2
        actions.append(_Action(tag, mode, node.refs[1] if sends else None))
        node = node.refs[0]
    return actions[::-1]


def _is_special(outcome: Outcome) -> bool:
    """Tell whether the account is one of the config's own, which pay for no gas."""
    return not outcome.gas_fee


def _check_limits(result: JobResult, outcome: Outcome, config: Config) -> None:
    most_cells, most_bits = config.total_message_cells, config.total_message_bits
    if outcome.message_cells > most_cells or outcome.message_bits > most_bits:
        raise refusal(
            15,
            f"One transaction's messages have {outcome.message_cells:,} cells and "
            f"{outcome.message_bits:,} bits, where mainnet allows {most_cells:,} and {most_bits:,}",
        )
    if not (outcome.special_actions or outcome.action_code):
        return
    if _LIBRARY_ACTION.to_bytes(4) not in base64.b64decode(result.actions or ""):
        return
    actions = _actions(result)
    if outcome.action_code not in (0, _STATE_TOO_LARGE):
        actions = actions[: outcome.failed_action + 1]
    for action in actions:
        # The action's mode has 7 bits, of which 16 only asks for a bounce.
        is_private = action.mode >> 1 & ~16 == 1
        if action.tag == _LIBRARY_ACTION and (is_private or not _is_special(outcome)):
            raise refusal(
                15,
                "The code changes a library. On mainnet its action phase fails with code 46, as "
                "only governance contracts may, and only for public libraries",
            )


def _check_ignorable(failed: _Action, code: int) -> None:
    if failed.message is None or not failed.mode & _IGNORE_ERRORS:
        return
    mode = failed.mode & ~16
    is_valid_mode = not mode & ~0xE3 and mode & 0xC0 != 0xC0
    # A mode that only an internal message may have still fails an external one.
    still_fails = is_valid_mode and mode > 3 and Reader(failed.message).starts_with(1, 1)
    if code == _INVALID_SOURCE or (code == _INVALID_ACTION and not still_fails):
        raise refusal(
            13,
            f"A message in mode {failed.mode} failed the action phase with code {code}, where "
            "mainnet passes over it for the flag 2",
        )


def _fine_for_unsent(
    actions: list[_Action], outcome: Outcome, message: Envelope, config: Config
) -> int:
    """Give the fine for the messages that were ready before the action phase failed."""
    cells = outcome.message_cells - outcome.messages_created
    if not cells or _is_special(outcome):
        return 0
    if outcome.action_code != _STATE_TOO_LARGE:
        actions = actions[: outcome.failed_action]
    headers = [read_header(action.message) for action in actions if action.message]
    price_lists = {_pays_masterchain(message.to, header and header.to) for header in headers}
    if len(price_lists) > 1:
        raise refusal(
            15,
            "An action phase failed after messages to both the masterchain and the basechain, "
            "and mainnet takes a fine for each",
        )
    return cells * message_prices(config.slim_boc, masterchain=price_lists.pop()).fine_for_a_cell


def _pays_masterchain(*ends: int | None) -> bool:
    return any(end is not None and end >> 256 == MASTERCHAIN for end in ends)


def _settled(
    job: Job, result: JobResult, outcome: Outcome, message: Envelope, config: Config, fine: int
) -> str:
    """Take the further fine, bounce all that is left of the value, and give the account."""
    assert result.account is not None
    assert message.to is not None
    account = AccountState.of(result.account)
    balance, end = account.balance, outcome.logical_time + 1
    is_masterchain = _pays_masterchain(message.to, message.sender)
    collected = message_prices(config.slim_boc, masterchain=is_masterchain).first_part(
        outcome.bounce_fee
    )
    if outcome.sent:
        # The only message of a failed action phase is its bounce, which we take back.
        balance += outcome.sent.pop().value + outcome.bounce_fee
        outcome.fees -= collected
    fine = min(fine, balance)
    balance -= fine
    outcome.fees += fine
    if outcome.bounce_due and (header := read_header(message.cell)) and message.sender is not None:
        left = message.value - outcome.gas_fee - outcome.action_fees - fine
        outcome.bounce_lost = left < outcome.bounce_fee
        if not outcome.bounce_lost:
            code = outcome.action_code or 0
            cause = bounces.Cause(bounces.ACTION_PHASE, code, outcome.gas_used, outcome.steps)
            back = Header(
                to=message.sender,
                value=left - outcome.bounce_fee,
                extra_flags=header.extra_flags,
                forward_fee=outcome.bounce_fee - collected,
                logical_time=outcome.logical_time + 1,
                time=job.time,
            )
            body = bounces.body(message.body, header, cause)
            outcome.sent.append(bounces.message(message.to, back, body))
            balance -= left
            end += 1
            outcome.fees += collected
    return account._replace(balance=balance, end_of_last_transaction=end).to_boc(message.to)
