"""The votes on one transaction in direct mode, from no more nodes than it takes."""

from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.direct.mocks import Mocks
from chainjig.genlayer.errors import ConsensusError, MockNotFoundError
from chainjig.genlayer.vm.frame import MISSING_MOCK
from chainjig.genlayer.vm.transaction import Block, Transaction
from chainjig.genlayer.vm.votes import Vote, explain, is_majority, lead_again, vote
from chainjig.genlayer.vm.world import World


def checked_vote(world: World, block: Block, mocks: Mocks) -> Vote:
    """Cast a vote. A validator that falls over a URL which only it needed has not really voted."""
    cast = vote(world, block, mocks)
    missing = cast.run.fatal_outage
    leader_too = hasattr(block.outcome.error, MISSING_MOCK)
    if missing and not cast.agrees and not leader_too:
        raise MockNotFoundError(f"{missing}\nThe validator of {block.place} asked for it.")
    return cast


class Poll:
    """One round of votes. As on the chain, the leader votes too, and is the first to do so."""

    def __init__(self, leader: Transaction, mocks: Mocks) -> None:
        self._leader, self._mocks = leader, mocks
        #: For each node that disagreed, its vote on the first block that it rejected.
        self.against: dict[int, Vote] = {}
        self._voters = 0
        # A validator's own question may show that more nodes must vote.
        while self._voters < mocks.voters:
            with mocks.asked_by(self._voters):
                for block in leader.blocks:
                    if not (cast := checked_vote(leader.world, block, mocks)).agrees:
                        self.against[self._voters] = cast
                        break
            self._voters += 1
        leader.voters = self._voters
        if self.against:
            leader.dissent = {node: cast.run.own_answer for node, cast in self.against.items()}
        self.is_carried = is_majority(self._voters - len(self.against), self._voters)

    def depends_on_leader(self) -> bool:
        """Tell whether a node that disagreed would have got another result, had it led."""
        for node, cast in self.against.items():
            if self._voters > 1 or cast.luck:
                with self._mocks.asked_by(node), self._mocks.repeating():
                    own = cast.run.own_answer or lead_again(cast.run.world, cast.block, self._mocks)
                if (own.code, own.value) != (cast.block.outcome.code, cast.block.outcome.value):
                    return True
        return False

    def failure(self) -> ConsensusError:
        """Give the error for a round without a majority, which explains the first vote against."""
        node, cast = next(iter(self.against.items()))
        with self._mocks.asked_by(node), self._mocks.repeating():
            explanation = redact(explain(cast))
        who = f"{len(self.against)} of {self._voters} validators"
        if self._voters == 1:
            who = "a validator with the same mocks and recordings"
        missed = dict.fromkeys(map(str, self._leader.unmocked + cast.run.unmocked))
        heading = (
            f"No consensus on the nondet block at {cast.block.place}: {who} disagreed with the "
            "leader, so storage did not change."
        )
        return ConsensusError("\n".join([heading, explanation, *missed]))
