"""One node's run of one request, and what it gave."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager

    from chainjig.core.errors import ChainjigError
    from chainjig.genlayer.errors import MockNotFoundError
    from chainjig.genlayer.sdk import wire
    from chainjig.genlayer.sdk.address import Address
    from chainjig.genlayer.sdk.storage.cells import Change
    from chainjig.genlayer.sdk.storage.root import Root
    from chainjig.genlayer.vm.closures import PickledFunction
    from chainjig.genlayer.vm.program import Program
    from chainjig.genlayer.vm.world import World


#: How many nodes vote on a transaction by default, the leader included.
COMMITTEE = 5


class Request(NamedTuple):
    to: Address
    call: wire.Call
    sender: Address
    origin: Address
    value: int
    #: As `message_raw` has it.
    time: str
    chain_id: int
    #: Read-only is a property of the call on the chain, not of the method.
    readonly: bool = False
    #: The code, when this is a deploy.
    deploys: Program | None = None
    #: The contracts whose views led here.
    stack: tuple[Address, ...] = ()


class OutageError(Exception):
    """A URL cannot be reached: on purpose, or for want of a mock."""

    def __init__(self, reason: str, missing_mock: MockNotFoundError | None = None) -> None:
        super().__init__(reason)
        self.missing_mock = missing_mock


class AnswerSource(Protocol):
    """What a node sees outside the chain. A ChainjigError from any of these fails the test."""

    #: How many prompts and judgements it has been asked, and how many requests.
    llm_calls: int
    web_requests: int
    #: Whether it has asked a real model or fetched a real page.
    is_live: bool

    def repeating(self) -> AbstractContextManager[None]:
        """Give each question the real answer that it got last, so that a vote can be run again."""

    def lead(self, run: Callable[[], wire.Outcome]) -> wire.Outcome:
        """Give what the leader proposes for a block. An honest one gives `run()`."""

    def fetch(self, request: wire.WebRequest) -> wire.WebAnswer:
        """May raise OutageError."""

    def ask(self, prompt: wire.Prompt) -> str: ...

    def embed(self, asked: wire.Embedding) -> list[float]: ...

    def judge(self, judgement: wire.Judgement) -> bool | None:
        """None leaves the verdict to a comparison of the two answers."""

    def stand_in_for_view(
        self, address: Address, call: wire.Call, state: int
    ) -> wire.Outcome | None:
        """None leaves the view to the contract at that address."""


class Block(NamedTuple):
    """A nondet block as the leader ran it: all that a validator needs."""

    program: Program
    request: Request
    leader: PickledFunction
    validator: PickledFunction
    outcome: wire.Outcome
    #: The contract's file and line.
    place: str
    #: Whether the leader drew random bytes.
    drew: bool
    #: Undoing these turns the storage from before the transaction into what the block saw. It is
    #: None for a block that cannot reach storage.
    storage: list[Change] | None


class View(NamedTuple):
    request: Request
    outcome: wire.Outcome


class Transaction:
    # Defaults live on the class, as most transactions never set these.
    outcome: wire.Outcome | None = None
    #: Set when the test must fail, whatever the contract makes of it.
    fault: ChainjigError | None = None
    root: Root | None = None
    #: The value of the messages sent so far.
    spent = 0
    #: How many of its nondet VMs have drawn random bytes.
    draws = 0
    #: A rule of the chain that applied to it, and that may be why it fails.
    hint: str | None = None
    #: How many characters it has printed.
    printed = 0
    #: What a validator made of the leader's task, if it performed it.
    own_answer: wire.Outcome | None = None
    #: In direct mode, how many nodes voted on it, and the own answer of each that disagreed.
    voters = 0
    dissent: dict[int, wire.Outcome | None] | None = None
    #: An unmocked URL whose outage ended a VM.
    fatal_outage: MockNotFoundError | None = None

    def __init__(self, world: World, request: Request, answers: AnswerSource) -> None:
        self.world = world
        self.request = request
        self.answers = answers
        #: The journal's length before this transaction's first change.
        self.mark = len(world.journal.entries)
        self.messages: list[wire.Message] = []
        self.events: list[wire.EmittedEvent] = []
        self.blocks: list[Block] = []
        self.views: list[View] = []
        #: What the host refused and where, which a contract's `except` may hide.
        self.refusals: dict[str, str] = {}
        self.unmocked: list[MockNotFoundError] = []
