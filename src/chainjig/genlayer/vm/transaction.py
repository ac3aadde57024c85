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
    """A call or a deploy, with all that its contract can learn from `gl.message_raw`."""

    to: Address
    call: wire.Call
    sender: Address
    origin: Address
    value: int
    #: The time in ISO 8601, as `message_raw` has it.
    time: str
    chain_id: int
    #: Whether writes are refused. On the chain this belongs to the call, and not to the method.
    readonly: bool = False
    #: The code, when this is a deploy.
    deploys: Program | None = None
    #: The contracts whose views led here.
    stack: tuple[Address, ...] = ()


class OutageError(Exception):
    """The error for a URL that cannot be reached: on purpose, or for want of a mock."""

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
        """Give the answer to a web request, or raise OutageError."""

    def ask(self, prompt: wire.Prompt) -> str:
        """Give the LLM's answer to a prompt."""

    def embed(self, asked: wire.Embedding) -> list[float]:
        """Give a text's vector."""

    def judge(self, judgement: wire.Judgement) -> bool | None:
        """Give the LLM's verdict, or None to leave it to a comparison of the two answers."""

    def stand_in_for_view(
        self, address: Address, call: wire.Call, state: int
    ) -> wire.Outcome | None:
        """Give a mock's outcome for a view, or None to leave it to the contract there."""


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
    #: The changes whose undoing turns the storage from before the transaction into what the block
    #: saw. It is None for a block that cannot reach storage.
    storage: list[Change] | None


class View(NamedTuple):
    """A read-only call that one contract made to another, and how it ended."""

    request: Request
    outcome: wire.Outcome


class Transaction:
    """One node's run of a request, which gathers its messages, events, blocks and views."""

    # Defaults live on the class, as most transactions never set these.
    outcome: wire.Outcome | None = None
    #: The error with which the test must fail, whatever the contract makes of it.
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
