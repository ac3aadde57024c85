"""A transaction and its rounds. A record never changes; the journal swaps it for a newer one."""

from typing import NamedTuple

from chainjig.genlayer.answers.pipeline import LoggedAnswer
from chainjig.genlayer.sdk.storage.cells import Change
from chainjig.genlayer.sdk.wire import RETURN, Message, Outcome
from chainjig.genlayer.studio.validators import Context, Pool, Seat
from chainjig.genlayer.vm.transaction import COMMITTEE, Block, Request
from chainjig.genlayer.vm.votes import is_majority

SEND, DEPLOY, CALL, UPGRADE = range(4)

PENDING, ACCEPTED, FINALIZED, CANCELED = "PENDING", "ACCEPTED", "FINALIZED", "CANCELED"
UNDETERMINED, LEADER_TIMEOUT = "UNDETERMINED", "LEADER_TIMEOUT"
VALIDATORS_TIMEOUT = "VALIDATORS_TIMEOUT"

AGREE, DISAGREE, TIMEOUT, IDLE = "agree", "disagree", "timeout", "idle"
MAJORITY_AGREE, MAJORITY_DISAGREE = "MAJORITY_AGREE", "MAJORITY_DISAGREE"
MAJORITY_TIMEOUT, NO_MAJORITY = "TIMEOUT", "NO_MAJORITY"


class Proposal(NamedTuple):
    """The leader's run."""

    seat: Seat
    outcome: Outcome
    stdout: str = ""
    stderr: str = ""
    answers: tuple[LoggedAnswer, ...] = ()
    blocks: tuple[Block, ...] = ()
    messages: tuple[Message, ...] = ()
    timed_out: bool = False


class Ballot(NamedTuple):
    """One node's vote on a proposal, with what it printed and was told."""

    seat: Seat
    vote: str
    stdout: str = ""
    stderr: str = ""
    answers: tuple[LoggedAnswer, ...] = ()
    #: The index of the block that it rejected.
    rejected: int | None = None
    #: Why it did not agree.
    reason: str = ""


class Round(NamedTuple):
    """One proposal, and the votes on it."""

    #: The name in Studio's history, such as "Leader Rotation".
    name: str
    proposal: Proposal
    #: The votes. The leader's comes first, unless this is an appeal against an earlier proposal.
    ballots: tuple[Ballot, ...]
    #: Whether this is an appeal, in which new validators vote on an earlier proposal.
    reviews: bool = False


def tally(ballots: tuple[Ballot, ...]) -> str:
    """Give the result of some votes, such as MAJORITY_AGREE. An idle node counts as against."""
    votes, voters = [ballot.vote for ballot in ballots], len(ballots)
    if is_majority(votes.count(AGREE), voters):
        return MAJORITY_AGREE
    if is_majority(votes.count(DISAGREE) + votes.count(IDLE), voters):
        return MAJORITY_DISAGREE
    return MAJORITY_TIMEOUT if is_majority(votes.count(TIMEOUT), voters) else NO_MAJORITY


class Terms(NamedTuple):
    """How a transaction is to be run. Those that it triggers inherit these."""

    context: Context = Context()
    validators: int = COMMITTEE
    max_rotations: int = 3
    leader_only: bool = False


class Record(NamedTuple):
    """A transaction, and how far it has come."""

    hash: str
    kind: int
    request: Request
    nonce: int
    terms: Terms
    pool: Pool
    #: When it was made, in seconds since the epoch.
    created: float
    triggered_by: str | None = None
    triggered_on: str | None = None
    triggered: tuple[str, ...] = ()
    #: Its place among its contract's transactions.
    position: int = 0
    #: What consensus made of it, which finality does not change.
    decision: str = PENDING
    is_final: bool = False
    rounds: tuple[Round, ...] = ()
    #: The nodes that voted in the latest round that had a leader, the leader first.
    committee: tuple[Seat, ...] = ()
    #: The nodes that heard the latest of the failed appeals against it.
    reviewers: tuple[Seat, ...] = ()
    failed_appeals: int = 0
    #: How many of the pool's validators have been drawn for it.
    drawn: int = 0
    #: The journal's entries for what it did to its contract.
    changes: tuple[Change, ...] = ()
    #: Why it was canceled.
    problem: str | None = None

    @property
    def status(self) -> str:
        """The status that clients see: FINALIZED once final, unless canceled, or the decision."""
        return FINALIZED if self.is_final and self.decision != CANCELED else self.decision

    @property
    def succeeded(self) -> bool:
        """Whether it was accepted and its contract returned."""
        return self.decision == ACCEPTED and self.rounds[-1].proposal.outcome.code is RETURN

    def messages(self, *, on_finality: bool) -> list[Message]:
        """Give the messages that it sends when it is final, or those when it is accepted."""
        sent = self.rounds[-1].proposal.messages if self.succeeded else ()
        return [message for message in sent if (message.on == "finalized") == on_finality]

    @property
    def due_at_finality(self) -> int:
        """The value that its messages will take from its contract when it is final."""
        return sum(message.value for message in self.messages(on_finality=True))

    @property
    def ballots(self) -> tuple[Ballot, ...]:
        """Every vote on the standing proposal, one for each node."""
        cast: dict[int, Ballot] = {}
        for held in self.rounds:
            cast = cast if held.reviews else {}
            cast |= {ballot.seat.number: ballot for ballot in held.ballots}
        return tuple(cast.values())
