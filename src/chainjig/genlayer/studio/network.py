"""A transaction's life: its consensus, its messages, appeals against it, and its finality."""

import datetime
import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterator

from chainjig.core.errors import ChainjigError, InputError
from chainjig.core.run import Scope, notice
from chainjig.core.threads import check_stop
from chainjig.genlayer.answers.redaction import redact
from chainjig.genlayer.errors import TimeLimitError, UnfundedAccountError
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.clock import format_time
from chainjig.genlayer.sdk.wire import VM_ERROR, Call, Message, Outcome
from chainjig.genlayer.studio import records
from chainjig.genlayer.studio.consensus import consensus_report, decide, failure_of, poll, title_of
from chainjig.genlayer.studio.records import Proposal, Record, Round, Terms, tally
from chainjig.genlayer.studio.state import State
from chainjig.genlayer.studio.validators import NO_CONTRACT_SEAT, Context, Pool
from chainjig.genlayer.vm.program import Program
from chainjig.genlayer.vm.transaction import Request
from chainjig.genlayer.vm.votes import LEADER_MATTERS
from chainjig.genlayer.vm.world import MAX_MESSAGES, no_contract

#: The seconds of a finality window, as in Studio's sample configuration.
_STUDIO_WINDOW = 30.0
#: Studio's default chain id, which is what contracts see.
CHAIN_ID = 61127


class FinalityWindows:
    """The finality windows, in which transactions can be appealed.

    Only the time between requests counts, so a slow LLM does not change what a test sees. A window
    stops when its test ends: what one test left open does not disturb the next.
    """

    def __init__(self, state: State) -> None:
        self.seconds = _STUDIO_WINDOW
        self._state = state
        self._clock = 0.0
        self._idle_since = time.monotonic()
        #: The open windows are a queue, from "head" to "tail", in tables that the journal covers.
        self._ends: dict[str, int] = {}
        self._opened: dict[int, tuple[float, Scope, str, int]] = {}

    def request_begins(self) -> None:
        """Add the time since the last request to the windows' clock."""
        self._clock += time.monotonic() - self._idle_since

    def request_ends(self) -> None:
        """Note the moment from which time counts again."""
        self._idle_since = time.monotonic()

    def open(self, record: Record) -> None:
        """Start the window of a transaction's latest decision."""
        state = self._state
        window = self._clock, state.run.scope, record.hash, len(record.rounds)
        state.journal.set(self._opened, state.add(self._ends, "tail", 1), window)

    def ended(self) -> Iterator[Record]:
        """Give each transaction whose window has run out, oldest first, and forget the window."""
        state = self._state
        while (head := self._ends.get("head", 0)) < self._ends.get("tail", 0):
            since, scope, hash, rounds = self._opened[head]
            running = scope is state.run.scope
            if running and self._clock < since + self.seconds:
                return
            state.add(self._ends, "head", 1)
            # An appeal adds a round, and opens a new window.
            if running and len(state.records[hash].rounds) == rounds:
                yield state.records[hash]


class Network:
    """The course of transactions through consensus.

    `log` is told of those that nobody else would see.
    """

    def __init__(self, state: State, log: Callable[[str], None]) -> None:
        self.state, self.windows = state, FinalityWindows(state)
        self._log = log
        self._triggered: deque[Record] = deque()

    def pool_for(self, context: Context) -> Pool:
        """Give a transaction's validators: its context's, or else the network's."""
        return Pool(context.validators or tuple(self.state.validators.values()))

    def request(
        self,
        sender: Address,
        to: Address | None,
        call: Call,
        value: int,
        context: Context,
        deploys: Program | None = None,
    ) -> Request:
        """Build a request at the context's time, or now. With no `to`, it gets a new address."""
        now = context.time or format_time(datetime.datetime.now(datetime.UTC))
        recipient = to or self.state.new_address()
        return Request(recipient, call, sender, sender, value, now, CHAIN_ID, deploys=deploys)

    def submit(self, hash: str, kind: int, request: Request, nonce: int, terms: Terms) -> None:
        """Run a transaction, and those that it triggers before it is final."""
        self.require_funds(request.sender, request.value)
        self.state.credit(request.sender, -request.value)
        self._triggered.clear()
        pool = self.pool_for(terms.context)
        self._start(Record(hash, kind, request, nonce, terms, pool, time.time()))
        self._run_triggered()

    def require_funds(self, sender: Address, value: int) -> None:
        """Raise UnfundedAccountError unless the sender has this value."""
        if value > (balance := self.state.balance_of(sender)):
            raise UnfundedAccountError(
                f"Insufficient funds: {sender.as_hex} sends {value} and has {balance}. Fund it "
                "first, with the client's fund_account(address, amount) or sim_fundAccount."
            )

    def finalize(self, record: Record, *, cancel_faults: bool = False) -> None:
        """End a transaction's window now, and those of its contract's earlier ones."""
        self._triggered.clear()
        if not record.is_final:
            self._finalize_through(record.request.to, record.position)
            self._run_triggered(cancel_faults=cancel_faults)

    # Running

    def _start(self, record: Record) -> None:
        check_stop()
        state, request = self.state, record.request
        if record.kind == records.SEND:
            state.credit(request.to, request.value)
            state.save(record._replace(decision=records.ACCEPTED, is_final=True))
            return
        committee = record.pool.draw(0, record.terms.validators)
        if record.kind == records.CALL and request.to.as_bytes not in state.accounts:
            problem = no_contract(request.to, request.call.method, request.value)
            absent = Proposal(NO_CONTRACT_SEAT, Outcome(VM_ERROR, problem))
            rounds = (Round("Accepted", absent, ()),)
            record = record._replace(decision=records.ACCEPTED, rounds=rounds, is_final=True)
            self._report_failure(state.save(record))
            return
        # Whatever becomes of the transaction, Studio refunds nothing.
        state.credit(request.to, request.value)
        record = state.save(state.enqueue(record._replace(drawn=len(committee))))
        self._conclude(decide(state, record, committee))
        self._finalize_through(request.to, -1)

    def _conclude(self, record: Record) -> None:
        state = self.state
        state.add(state.promised, record.request.to.as_bytes, record.due_at_finality)
        state.save(self._send(record, on_finality=False))
        is_unanimous = all(ballot.vote == records.AGREE for ballot in record.rounds[-1].ballots)
        if record.decision == records.ACCEPTED and not is_unanimous:
            notice(LEADER_MATTERS)
        self._report_failure(record)
        self.windows.open(record)

    def _report_failure(self, record: Record) -> None:
        if record.decision != records.ACCEPTED:
            self._log(consensus_report(self.state, record))
        if record.triggered_by and not record.succeeded:
            title = title_of(self.state, record)
            notice(f"a triggered transaction failed, {title}: {failure_of(record)}")

    def _finalize_through(self, address: Address, position: int) -> None:
        """Make a contract's transactions final, in order, up to a position.

        Leader-only ones that come next follow, as they have no window to wait out.
        """
        state = self.state
        for record in state.open_records(address):
            if record.position > position and not record.terms.leader_only:
                return
            state.add(state.promised, address.as_bytes, -record.due_at_finality)
            state.close(self._send(record, on_finality=True))

    # Messages

    def _send(self, record: Record, *, on_finality: bool) -> Record:
        for message in record.messages(on_finality=on_finality):
            child = self._child(record, message)
            self.state.credit(message.sender, -message.value)
            self._triggered.append(child)
            record = record._replace(triggered=(*record.triggered, child.hash))
        return record

    def _child(self, parent: Record, message: Message) -> Record:
        state = self.state
        sender = state.accounts[message.sender.as_bytes].program
        kind, program = records.CALL, None
        if message.kind == "deploy":
            kind, program = records.DEPLOY, state.program_of(message.data, sender.source)
        elif state.is_payment(message):
            kind = records.SEND
        request = self.request(
            message.sender, message.to, message.call, message.value, parent.terms.context, program
        )
        seed = f"{parent.hash} {len(parent.triggered)}"
        return Record(
            f"0x{hashlib.sha256(seed.encode()).hexdigest()}",
            kind,
            request._replace(origin=parent.request.origin),
            state.add(state.nonces, message.sender.as_bytes, 1),
            parent.terms,
            parent.pool,
            time.time(),
            triggered_by=parent.hash,
            triggered_on="finalized" if message.on == "finalized" else "accepted",
        )

    def _run_triggered(self, *, cancel_faults: bool = False) -> None:
        """Run the queued messages.

        With `cancel_faults`, one that lacks an answer is canceled and not raised, as no client is
        there to be told.
        """
        delivered = 0
        while self._triggered:
            record, delivered = self._triggered.popleft(), delivered + 1
            mark = len(self.state.journal.entries)
            try:
                if delivered > MAX_MESSAGES:
                    raise TimeLimitError(
                        f"The transaction set off more than {MAX_MESSAGES:,} others, and they do "
                        f"not end. The next is {title_of(self.state, record)}."
                    )
                self._start(record)
            except ChainjigError as fault:
                if not cancel_faults:
                    raise
                self.state.journal.undo_to(mark)
                self._cancel(record, redact(str(fault)))

    def _cancel(self, record: Record, problem: str) -> None:
        self.state.credit(record.request.sender, record.request.value)
        self.state.save(record._replace(decision=records.CANCELED, is_final=True, problem=problem))
        self._log(f"Canceled {title_of(self.state, record)}: {problem}")

    # Appeals

    def appeal(self, record: Record) -> None:
        """Appeal a transaction's decision. A final one, or a used-up pool, raises InputError."""
        if record.is_final:
            raise InputError(
                f"Transaction {record.hash} is {record.status}, so it cannot be appealed. Appeal "
                "before its finality window ends; a leader-only transaction has none."
            )
        if not record.pool.draw(record.drawn, 1):
            raise InputError(
                f"Studio drops this appeal, as all {record.drawn} of the transaction's validators "
                "have voted on it. List more of them: an appeal against five takes seven more."
            )
        self._triggered.clear()
        if record.decision in (records.ACCEPTED, records.VALIDATORS_TIMEOUT):
            self._review(record)
        else:
            self._retry(record)
        self._run_triggered()

    def _review(self, record: Record) -> None:
        """Have new validators vote on the same proposal: n + 2 at first, then n + 1 and 2n more."""
        size = len(record.committee)
        wanted = (size + 2, size + 1, 2 * size)[min(record.failed_appeals, 2)]
        fresh = record.pool.draw(record.drawn, wanted)
        reviewers, proposal = record.reviewers + fresh, record.rounds[-1].proposal
        since = self.state.open_records(record.request.to, record.position)
        changes = [change for each in since for change in each.changes]
        ballots = poll(self.state, proposal, reviewers, changes)
        accepted = record.decision == records.ACCEPTED
        stands = tally(ballots) == (
            records.MAJORITY_AGREE if accepted else records.MAJORITY_TIMEOUT
        )
        if accepted:
            name = "Validator Appeal Failed" if stands else "Validator Appeal Successful"
        elif stands:
            name = "Validators Timeout Appeal Failed"
        else:
            name = "Validator Timeout Appeal Successful"
        rounds = (*record.rounds, Round(name, proposal, ballots, reviews=True))
        record = record._replace(rounds=rounds, drawn=record.drawn + len(fresh))
        if stands:
            failed = record.failed_appeals + 1
            self.state.save(record._replace(reviewers=reviewers, failed_appeals=failed))
            self.windows.open(record)
            return
        later = self._roll_back(record)
        # Studio shuffles them all. A reviewer leads here, as it is they who overturned it.
        self._replay([record._replace(committee=reviewers + record.committee[1:]), *later])

    def _retry(self, record: Record) -> None:
        """Have another leader try, with n + 2 more validators if the last ones could not agree."""
        state = self.state
        wanted = len(record.committee) + 2 if record.decision == records.UNDETERMINED else 1
        fresh = record.pool.draw(record.drawn, wanted)
        record = record._replace(drawn=record.drawn + len(fresh))
        mark = len(state.journal.entries)
        later = self._roll_back(record)
        name = (
            "Leader Appeal" if record.decision == records.UNDETERMINED else "Leader Timeout Appeal"
        )
        record = decide(state, record, fresh + record.committee[1:])
        won = record.decision == records.ACCEPTED
        last = record.rounds[-1]._replace(name=f"{name} {'Successful' if won else 'Failed'}")
        record = record._replace(rounds=(*record.rounds[:-1], last))
        if not won:
            state.journal.undo_to(mark)
            self._conclude(record._replace(failed_appeals=record.failed_appeals + 1))
            return
        self._conclude(record._replace(failed_appeals=0))
        self._replay(later)

    def _roll_back(self, record: Record) -> list[Record]:
        """Undo a transaction and its contract's later ones, and give those.

        Messages that were sent stay out, as in Studio.
        """
        state = self.state
        undone = list(state.open_records(record.request.to, record.position))
        state.take_back(undone)
        for each in undone:
            state.add(state.promised, record.request.to.as_bytes, -each.due_at_finality)
            state.save(each._replace(decision=records.PENDING, changes=()))
        return undone[1:]

    def _replay(self, later: list[Record]) -> None:
        for record in later:
            self._conclude(decide(self.state, record._replace(failed_appeals=0), record.committee))
