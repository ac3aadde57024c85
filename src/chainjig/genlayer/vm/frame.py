"""One VM, as the SDK sees it: the host calls, each held to the VM's limits."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from chainjig.core.errors import ChainjigError, UnsupportedError
from chainjig.genlayer.errors import PicklingError
from chainjig.genlayer.sdk.calldata import encode
from chainjig.genlayer.sdk.generation import V02
from chainjig.genlayer.sdk.host import forbidden, out_of_balance
from chainjig.genlayer.sdk.message import MessageType
from chainjig.genlayer.sdk.nondet import nondet_failure
from chainjig.genlayer.sdk.storage.root import Root
from chainjig.genlayer.sdk.wire import VM_ERROR, Outcome
from chainjig.genlayer.vm import limits, urls
from chainjig.genlayer.vm.contract_line import contract_line
from chainjig.genlayer.vm.dispatch import dispatch
from chainjig.genlayer.vm.lifecycle import CONSENSUS_STAGE, MAIN, MISSING_MOCK, SANDBOX, Lifecycle
from chainjig.genlayer.vm.sandbox.entropy import Entropy
from chainjig.genlayer.vm.transaction import Block, OutageError, View

if TYPE_CHECKING:
    from collections.abc import Callable

    from chainjig.genlayer.sdk import wire
    from chainjig.genlayer.sdk.address import Address
    from chainjig.genlayer.sdk.storage.resolve import LayoutTable
    from chainjig.genlayer.vm.closures import Parcel
    from chainjig.genlayer.vm.program import Program
    from chainjig.genlayer.vm.transaction import Request, Transaction

T = TypeVar("T")

_MAX_VIEW_DEPTH = 32


class Frame(Lifecycle):
    _message: MessageType | None = None
    _raw: dict[str, Any] | None = None
    _entropy: Entropy | None = None

    def note_refusal(self, text: str) -> None:
        self.transaction.refusals[text] = contract_line(sys._getframe())

    def _require(self, refusal: str | None) -> None:
        self._used_host = True
        if refusal:
            raise forbidden(refusal)

    # The module

    @property
    def layouts(self) -> LayoutTable:
        return self.instance.layouts

    def declare_contract(self, cls: type) -> None:
        self.instance.declare_contract(cls)

    def about_to_patch(self, sdk_names: dict[str, Any], name: str) -> None:
        """The SDK's modules are shared, so a contract's change to one must end with its VM."""
        self.program.reusable = False
        self.instance.displace(sdk_names, name)

    # The transaction

    def message(self) -> MessageType:
        if self._message is None:
            self._used_host = True
            sent = self.request
            self._message = MessageType(
                sent.to, sent.sender, sent.origin, sent.value, sent.chain_id
            )
        return self._message

    def message_raw(self) -> dict[str, Any]:
        if self._raw is None:
            sent = self.request
            call = sent.call.as_calldata("method" if self.generation is V02 else "")
            self._raw = self.message()._asdict() | {
                "stack": list(sent.stack),
                "datetime": sent.time,
                "is_init": sent.deploys is not None,
                "entry_kind": self.entry_kind,
                "entry_data": encode(call) if self.entry_kind == MAIN else b"",
                "entry_stage_data": None,
            }
        return self._raw

    @property
    def entropy(self) -> Entropy:
        if self._entropy is None:
            self._used_host = True
            if self.limits.no_io is None:
                self._entropy = Entropy(self.transaction.world.nondet_entropy())
            elif self.generation is V02:
                self._entropy = Entropy(None)
            else:
                self._entropy = Entropy.seeded(encode(self.message_raw()))
        return self._entropy

    def root(self) -> Root:
        self._require(self.limits.no_read)
        transaction, sent = self.transaction, self.request
        account = transaction.world.accounts[sent.to.as_bytes]
        if sent is transaction.request and transaction.root is not None:
            return transaction.root
        root = Root(account.root, sent.sender, deploying=sent.deploys is not None)
        if sent is transaction.request:
            transaction.root = root
        return root

    def balance_of(self, address: Address) -> int:
        self._used_host = True
        return self.transaction.world.balance_of(address)

    def own_balance(self) -> int:
        if self.limits.no_io is None:
            raise forbidden("a contract cannot read its own balance inside a nondet block")
        spent = self.transaction.spent if self.request is self.transaction.request else 0
        return self.balance_of(self.request.to) - spent

    # Other contracts

    def send(self, message: wire.Message) -> None:
        self._require(self.limits.no_send)
        if message.value > self.own_balance():
            raise out_of_balance(
                f"insufficient balance: the contract sends {message.value} and has "
                f"{self.own_balance()}"
            )
        self.transaction.spent += message.value
        self.transaction.messages.append(message)

    def emit(self, event: wire.EmittedEvent) -> None:
        self._require(self.limits.no_write)
        self.transaction.events.append(event)

    def view(self, address: Address, call: wire.Call, state: int) -> Outcome:
        self._require(self.limits.no_view)
        transaction = self.transaction
        stack = (*self.request.stack, self.request.to)
        if len(stack) > _MAX_VIEW_DEPTH:
            self.abort(UnsupportedError(f"Views are nested more than {_MAX_VIEW_DEPTH} deep."))
        request = self.request._replace(
            to=address, call=call, value=0, readonly=True, deploys=None, stack=stack
        )
        outcome = self._outside(transaction.surroundings.stand_in_for_view, address, call, state)
        if outcome is None:
            # A view sees committed state only, and only one contract can have any other.
            world, writer = transaction.world, address == transaction.request.to
            with (
                world.journal.rewound_to(transaction.mark) if writer else nullcontext(),
                world.viewed(address, state),
            ):
                outcome = run_request(transaction, request)
        transaction.views.append(View(request, outcome))
        return outcome

    # Other VMs

    def run_block(self, leader: Callable[[], Any], validator: Callable[[Outcome], Any]) -> Outcome:
        parcels = self._pack(leader), self._pack(validator)
        self._require(self.limits.no_block)
        outcome = run_parcel(self.transaction, self.program, self.request, parcels[0])
        block = Block(self.program, self.request, *parcels, outcome, contract_line(sys._getframe()))
        self.transaction.blocks.append(block)
        return outcome

    def run_sandbox(self, function: Callable[[], Any], *, write: bool, send: bool) -> Outcome:
        self._used_host = True
        parcel = self._pack(function)
        bounds = limits.sandboxed(self.limits, write=write, send=send)
        frame = Frame(self.transaction, self.program, self.request, bounds, SANDBOX)
        return frame.run(lambda instance: parcel.open(instance)())

    def _pack(self, function: object) -> Parcel:
        # Loading cloudpickle costs more than a test, and many contracts have no block.
        from chainjig.genlayer.vm.closures import Parcel

        try:
            return Parcel(function)
        except Exception as error:
            if self.transaction.world.check_pickling:
                self.abort(
                    PicklingError(
                        f"{contract_line(sys._getframe())}: the function for this block cannot be "
                        f"pickled ({error}). Create that object inside the function."
                    )
                )
            raise

    def report_own_answer(self, answer: Outcome) -> None:
        self.transaction.own_answer = answer

    # The world outside

    def _outside(self, ask: Callable[..., T], *question: Any) -> T:
        try:
            return ask(*question)
        except ChainjigError as fault:
            self.abort(fault)

    def fetch(self, request: wire.WebRequest) -> wire.WebAnswer:
        self._require(self.limits.no_io)
        if cause := urls.refusal(request.url):
            raise nondet_failure(cause, url=request.url)
        try:
            return self._outside(self.transaction.surroundings.fetch, request)
        except OutageError as outage:
            cause = "WEBPAGE_LOAD_FAILED" if request.render else "SENDING_REQUEST"
            failure = nondet_failure(cause, url=request.url, error=str(outage))
            if outage.missing_mock is not None:
                setattr(failure, MISSING_MOCK, outage.missing_mock)
                self.transaction.unmocked.append(outage.missing_mock)
        raise failure

    def ask(self, prompt: wire.Prompt) -> str:
        self._require(self.limits.no_io)
        return self._outside(self.transaction.surroundings.ask, prompt)

    def judge(self, judgement: wire.Judgement) -> bool | None:
        return self._outside(self.transaction.surroundings.judge, judgement)


def run_request(transaction: Transaction, request: Request) -> Outcome:
    """Call a method of the contract at `request.to`, in a VM of its own."""
    account = transaction.world.accounts.get(request.to.as_bytes)
    if account is None:
        absent = LookupError(
            f"invalid_contract: there is no contract at {request.to.as_hex}. Deploy it in this "
            "test and pass on its .address"
        )
        return Outcome(VM_ERROR, "invalid_contract", absent)
    frame = Frame(
        transaction, account.program, request, limits.READ if request.readonly else limits.WRITE
    )
    return frame.run(partial(dispatch, account, request))


def run_parcel(
    transaction: Transaction, program: Program, request: Request, parcel: Parcel, *args: Any
) -> Outcome:
    """Run one side of a nondet block, in a VM of its own."""
    frame = Frame(transaction, program, request, limits.NONDET, CONSENSUS_STAGE)
    return frame.run(lambda instance: parcel.open(instance)(*args))
