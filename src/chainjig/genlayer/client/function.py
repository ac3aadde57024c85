"""A call of a contract's method, built and waiting to be made."""

from __future__ import annotations

import base64
import math
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, NoReturn

from chainjig.core.errors import InputError, UnsupportedError, place, shown
from chainjig.core.run import current_run
from chainjig.core.trace import TraceNode
from chainjig.genlayer.client.analysis import MethodStatsSummary, analyze
from chainjig.genlayer.client.receipts import (
    FailedReceipt,
    Receipt,
    ballots_in,
    checked_status,
    summarize,
    tx_execution_failed,
    tx_execution_succeeded,
)
from chainjig.genlayer.client.session import session
from chainjig.genlayer.client.validators import Context, sim_config_for
from chainjig.genlayer.errors import UnsentWriteError
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.calldata import CalldataEncodable

if TYPE_CHECKING:
    from eth_account.signers.local import LocalAccount

    from chainjig.genlayer.client.connection import Client
    from chainjig.genlayer.client.contracts import Contract

Arguments = Sequence[object] | None
Keywords = Mapping[str, object] | None

#: How much of a value the history keeps. A report shortens it once its secrets are hidden.
_KEPT = 5000


def _slip(text: str) -> InputError:
    """Make the error for a miswritten call, which a broad `except` must not take for a revert."""
    error = InputError(text)
    current_run().must_be_named(error)
    return error


def checked_arguments(
    target: str, args: Arguments, kwargs: Keywords
) -> tuple[list[object], dict[str, object]]:
    """Give a call's arguments as a list and a dict, or raise InputError."""
    if not isinstance(args, list | tuple | None) or not isinstance(kwargs, Mapping | None):
        raise _slip(f"{target} takes its arguments as args=[...] and kwargs={{...}}.")
    return list(args or ()), dict(kwargs or {})


def with_addresses(value: object) -> Any:
    """Put genlayer-py's address in the place of each contract or SDK address in an argument."""
    if isinstance(value, list | tuple):
        return list(map(with_addresses, value))
    if isinstance(value, dict):
        return {key: with_addresses(item) for key, item in value.items()}
    if isinstance(value, CalldataEncodable):
        return with_addresses(value.__to_calldata__())
    if isinstance(value, Address):
        from genlayer_py.types import CalldataAddress

        return CalldataAddress(value.as_bytes)
    return value


def return_value(receipt: Receipt) -> Any:
    """Give what the method of a write returned, in the types that a view's `.call()` gives."""
    if not tx_execution_succeeded(receipt):
        raise InputError(f"The transaction returned nothing. It is {summarize(receipt)}")
    active = session()
    if not active.config.network.is_studio:
        raise UnsupportedError(f"The receipts of {active.config.network.name} hold no result.")
    # genlayer-py's receipt has only a text for people to read, so the result is fetched again.
    whole = active.client.provider.call("eth_getTransactionByHash", receipt["hash"])
    if not tx_execution_succeeded(whole):
        raise InputError("An appeal has overturned this transaction. Use the appeal's receipt.")
    from genlayer_py.abi import calldata

    result = base64.b64decode(whole["consensus_data"]["leader_receipt"][0]["result"])
    return calldata.decode(result[1:])


def show_call(target: str, args: list[object], kwargs: dict[str, object]) -> str:
    """Write a call for the test's history, as it would look in Python."""
    texts = [shown(value, _KEPT) for value in args]
    texts += (f"{name}={shown(value, _KEPT)}" for name, value in kwargs.items())
    return f"{target}({', '.join(texts)})"


class Method:
    """A contract's method. Calling it builds a call, which is then made or sent."""

    def __init__(self, contract: Contract, name: str, *, read_only: bool) -> None:
        self._contract, self._target = contract, f"{contract._name}.{name}"
        self._read_only = read_only

    def __call__(
        self,
        args: Arguments = None,
        *more: object,
        kwargs: Keywords = None,
        account: LocalAccount | None = None,
        **others: object,
    ) -> ContractFunction:
        """Build a call with these arguments, from `account` or else the contract's own."""
        contract, target = self._contract, self._target
        if more or others:
            raise _slip(
                f"{target} takes args=[...], kwargs={{...}} and account=, not "
                f"{', '.join(others) or 'several values'}. Options such as value= go to "
                ".transact()."
            )
        sender = checked_account(account) or contract.account
        return ContractFunction(
            contract.address, sender, target, args, kwargs, read_only=self._read_only
        )

    def _refuse_as_result(self, *other: object) -> NoReturn:
        """Fail a check such as `assert contract.is_open`, which would always pass."""
        verb = "call" if self._read_only else "transact"
        raise InputError(f"{self} is a method, not its result. Write {self}(...).{verb}().")

    __bool__ = __ne__ = _refuse_as_result

    def __repr__(self) -> str:
        return self._target


class ContractFunction:
    """A call that has been built. Using it as a result fails, where that would pass unseen."""

    __slots__ = ("_call", "_key", "_session", "_shown", "_unmade", "method_name", "read_only")

    def __init__(
        self,
        address: str,
        account: LocalAccount | None,
        target: str,
        args: Arguments,
        kwargs: Keywords,
        *,
        read_only: bool,
    ) -> None:
        self._key, self._session = object(), session()
        self.method_name, self.read_only = target.rpartition(".")[2], read_only
        args, kwargs = checked_arguments(target, args, kwargs)
        self._shown = show_call(target, args, kwargs)
        self._call: dict[str, Any] = {"address": address, "function_name": self.method_name}
        self._call |= {"account": account, **with_addresses({"args": args, "kwargs": kwargs})}
        frame = sys._getframe(2)
        advice = "called. Add .call() to it." if read_only else "sent. Add .transact() to it."
        where = place(frame.f_code.co_filename, frame.f_lineno)
        self._unmade = f"{where}: {target} was built and never {advice}"
        self._session.unmade[self._key] = self._unmade

    def call(
        self, transaction_hash_variant: str | None = None, transaction_context: Context = None
    ) -> Any:
        """Run the view, and give its value.

        `transaction_hash_variant` chooses the state: "latest-nonfinal", the default, or
        "latest-final". `transaction_context` sets the validators and the time.
        """
        self._use("call", reads=True)
        client = self._session.client
        from genlayer_py.types import TransactionHashVariant

        variant = one_of(
            TransactionHashVariant,
            transaction_hash_variant or "latest-nonfinal",
            "hash variant. Use latest-nonfinal or latest-final",
        )
        sim_config, result = sim_config_for(transaction_context), "raised"
        try:
            value = client.read_contract(
                **self._call, transaction_hash_variant=variant, sim_config=sim_config
            )
            result = f"= {shown(value, _KEPT)}"
        finally:
            self._session.history.append(TraceNode(f"view {self._shown}", result))
        return value

    def transact(
        self,
        value: int = 0,
        consensus_max_rotations: int | None = None,
        wait_transaction_status: str = "ACCEPTED",
        wait_interval: int | None = None,
        wait_retries: int | None = None,
        wait_triggered_transactions: bool = False,
        wait_triggered_transactions_status: str = "ACCEPTED",
        transaction_context: Context = None,
        *,
        wait_until: str | None = None,
        fees: Keywords = None,
        fee_value: int | None = None,
    ) -> Receipt:
        """Send the write through consensus, and give its receipt whatever came of it.

        `value` is in wei. `consensus_max_rotations` limits how often the leader is replaced.
        `transaction_context` sets the validators and the time.

        It waits for `wait_transaction_status`, or for `wait_until` ("decided" or "finalized") if
        that is given. A real network is polled every `wait_interval` milliseconds, up to
        `wait_retries` times. With `wait_triggered_transactions`, it also waits for the transactions
        that this one sent, until `wait_triggered_transactions_status`.

        `fees` is a dict as from `estimate_transaction_fees`, and `fee_value` replaces its deposit.
        """
        self._use("transact", reads=False)
        options = {
            "value": checked_number(value, "The value") or 0,
            "consensus_max_rotations": checked_number(consensus_max_rotations, "The rotations"),
            "fees": fees_with(fees, fee_value),
            "leader_only": leader_only(),
            "sim_config": sim_config_for(transaction_context),
        }
        return send_and_wait(
            self._shown + (f" with value {value}" if value else ""),
            self._call["account"],
            lambda client: client.write_contract(**self._call, **options),
            checked_status(wait_transaction_status, wait_until),
            wait_interval,
            wait_retries,
            wait_triggered_transactions_status if wait_triggered_transactions else None,
        )

    def analyze(
        self,
        provider: str | None = None,
        model: str | None = None,
        config: dict[str, object] | None = None,
        plugin: str | None = None,
        plugin_config: dict[str, object] | None = None,
        runs: int = 100,
        genvm_datetime: str | None = None,
        transaction_context: Context = None,
    ) -> MethodStatsSummary:
        """Try the write `runs` times on one node, changing nothing, and compare the outcomes.

        `provider`, `model`, `config`, `plugin` and `plugin_config` describe that node's validator.
        In their place, the validators of `transaction_context` take turns. `genvm_datetime` is the
        time that the contract sees, in ISO 8601.
        """
        self._use("analyze", reads=False)
        fields = {"provider": provider, "model": model, "config": config, "plugin": plugin}
        fields["plugin_config"] = plugin_config
        context = dict(transaction_context or {})
        if validator := {name: value for name, value in fields.items() if value is not None}:
            if context.get("validators"):
                raise InputError("analyze takes a provider or a context's validators, not both.")
            context["validators"] = [validator]
        if genvm_datetime is not None:
            context["genvm_datetime"] = genvm_datetime
        return analyze(self._call, context, runs)

    def _use(self, verb: str, *, reads: bool) -> None:
        self._session.unmade.pop(self._key, None)
        if reads != self.read_only:
            kind, meant = ("a view", "call") if self.read_only else ("a write", "transact")
            raise _slip(f"{self.method_name} is {kind}: use .{meant}(), not .{verb}().")

    def refuse_as_result(self, *_: object) -> NoReturn:
        """Fail the test, as this call was used as a result without having been made."""
        self._session.unmade.pop(self._key, None)
        refusal = (InputError if self.read_only else UnsentWriteError)(self._unmade)
        self._session.run.must_be_named(refusal)
        raise refusal

    __bool__ = __eq__ = __ne__ = __getitem__ = refuse_as_result
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<unmade call of {self.method_name}>"

    def __del__(self) -> None:
        # Under pytest the plugin fails the test. A script has only this.
        if self._session.run.root is None and self._session.unmade.pop(self._key, ""):
            warnings.warn(self._unmade, RuntimeWarning, stacklevel=2)


def send_and_wait(
    action: str,
    account: LocalAccount | None,
    send: Callable[[Client], str],
    status: str,
    interval: int | None,
    retries: int | None,
    triggered_status: str | None = None,
) -> Receipt:
    """Send a transaction, wait for its status, add it to the history and give its receipt.

    `send` takes the client and gives a hash. With a `triggered_status`, the transactions that it
    triggers are waited for too.
    """
    active = session()
    client, network = active.client, active.config.network
    interval = network.wait_interval if interval is None else interval
    retries = network.wait_retries if retries is None else retries
    # These are checked before sending, so that a refusal changes nothing. Our own networks use
    # neither number, and a real one would trip over them.
    if type(interval) not in (int, float) or not 0 <= interval < math.inf:
        raise InputError(f"wait_interval must be a number of milliseconds, not {shown(interval)}.")
    if type(retries) is not int or retries < 1:
        raise InputError(f"wait_retries must be a whole number from 1 up, not {shown(retries)}.")
    triggered_status = triggered_status and checked_status(triggered_status)
    action = f"{active.name_of(checked_account(account))} -> {action}"
    try:
        receipt = client.await_receipt(send(client), status, interval, retries)
        children = [
            client.await_receipt(child, triggered_status, interval, retries)
            for child in receipt.get("triggered_transactions") or ()
            if triggered_status
        ]
    except Exception as error:
        active.history.append(TraceNode(action, f"raised {type(error).__name__}", failed=True))
        raise
    triggered = (_node(f"triggered {child.get('recipient')}", child) for child in children)
    node = _node(action, receipt, *triggered)
    active.history.append(node)
    if node.failed and tx_execution_failed(receipt):
        receipt = FailedReceipt(receipt)
        active.failures.append(receipt)
    return receipt


def _node(action: str, receipt: Receipt, *children: TraceNode) -> TraceNode:
    first, *more = summarize(receipt).splitlines()
    below = (*(TraceNode(line) for line in more[-12:]), *children)
    failed = not first.endswith(", ok")
    return TraceNode(action, first, below, failed=failed, ballots=ballots_in(receipt))


def one_of(choices: type[Enum], given: object, wanted: str) -> Enum:
    """Give an enum's member for a value, or raise an InputError that says what was `wanted`."""
    try:
        return choices(given)
    except ValueError:
        raise InputError(f"{shown(given)} is no {wanted}.") from None


def checked_account(account: LocalAccount | None) -> LocalAccount | None:
    """Give back None or an account that can sign, or raise InputError."""
    if account is not None and not hasattr(account, "sign_transaction"):
        # It may be a private key, so it is not shown.
        raise InputError(
            f"An account must be one from get_accounts() or create_account(), not a "
            f"{type(account).__name__}."
        )
    return account


def checked_number(value: int | None, role: str) -> int | None:
    """Give back None or a u256, or raise an InputError that names its `role`."""
    if value is not None and (type(value) is not int or not 0 <= value < 1 << 256):
        raise InputError(f"{role} must be a whole number from 0 to 2**256 - 1, not {shown(value)}.")
    return value


def fees_with(fees: Keywords, fee_value: int | None) -> Keywords:
    """Give the fees to send, with `fee_value` as their `feeValue` if it is given."""
    if not isinstance(fees, Mapping | None):
        raise InputError(f"fees must be a dict, as from estimate_transaction_fees: {shown(fees)}.")
    if checked_number(fee_value, "fee_value") is None:
        return fees
    return {**(fees or {}), "feeValue": fee_value}


def leader_only() -> bool:
    """Tell whether transactions are to skip the votes, which only a Studio allows."""
    network = session().config.network
    return network.leader_only and network.is_studio
