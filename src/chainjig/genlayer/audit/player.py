"""Plays a tape on a chain of its own, with one thing changed."""

import dis
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from chainjig.core.errors import ChainjigError
from chainjig.core.tracebacks import entries
from chainjig.genlayer.audit.tape import Edit, Observed, Tape, blocks_from, storage_of
from chainjig.genlayer.audit.values import APPENDED, DEFAULT, MISSING, Attribute
from chainjig.genlayer.direct.ledger import Ledger, revert_of
from chainjig.genlayer.direct.mocks import Kind, Mock, Mocks
from chainjig.genlayer.errors import ConsensusError, MockNotFoundError
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.results import UserError, UserErrorV03
from chainjig.genlayer.sdk.storage.cells import Checkpoint
from chainjig.genlayer.sdk.wire import Judgement, Outcome, Prompt, WebAnswer, WebRequest
from chainjig.genlayer.vm.dispatch import bind
from chainjig.genlayer.vm.execution import ENGINE_LOCK
from chainjig.genlayer.vm.isolation.imports import BUILTINS
from chainjig.genlayer.vm.program import program_for
from chainjig.genlayer.vm.transaction import Block, Request
from chainjig.genlayer.vm.votes import Vote, vote

#: The seconds that a changed call may take. A forged number may be the count of a loop.
_TIME_LIMIT = 1.0
#: "unknown" means that a question had no answer, or that a limit was reached.
Status = Literal["ok", "refused", "crash", "consensus", "unknown"]


class Change(NamedTuple):
    """The things that a probe changes in one step."""

    #: What the leader proposes, by the position of the block in the step.
    forged: Mapping[int, Outcome] = {}
    #: The mocks that take the place of some of the step's.
    mocks: Mapping[Mock, Mock] = {}
    request: Request | None = None


class Asked(NamedTuple):
    """A prompt or a request of the leader's."""

    #: The position of its block in the step.
    block: int
    question: Prompt | WebRequest
    mock: Mock | None


class Played(NamedTuple):
    """The result of playing one step."""

    status: Status
    error: Exception | None
    result: object
    blocks: list[Block]
    asked: list[Asked]
    #: Whether it sent a message. One that failed may be why the step did.
    has_sent: bool


class Ending(NamedTuple):
    """The state in which a replay ends."""

    played: list[Played]
    #: What the contracts have sent to each address.
    paid: Counter[Address]
    #: A tree of the contracts' storage, the messages and the steps' results.
    state: dict[object, object]


class TapedAnswers(Mocks):
    """The answers on a tape. A question with no mock ends the step, and goes nowhere else."""

    def __init__(self) -> None:
        super().__init__()
        #: Whether a judge agrees with anything, as no model is here to read a changed answer.
        self.is_lenient = False
        #: How many questions have had no answer.
        self.unanswered = 0
        self.begin((), {})

    def begin(self, mocks: tuple[Mock, ...], forged: Mapping[int, Outcome]) -> None:
        """Start on a step or a vote."""
        self.registered, self._forged, self.voters = mocks, forged, 1
        self.asked: list[Asked] = []
        #: The principles by which an LLM was to judge the leader's result.
        self.judged_by: list[str] = []
        #: The prompts and URLs that validators have asked for.
        self.looked_at: list[str] = []
        self._blocks, self._is_leading = 0, False

    def lead(self, run: Callable[[], Outcome]) -> Outcome:
        """Give the block's forged outcome if it has one, or else run the leader."""
        self._is_leading = True
        try:
            return self._forged.get(self._blocks) or run()
        finally:
            self._blocks, self._is_leading = self._blocks + 1, False

    def match(self, kind: Kind, text: str, method: str | None = None) -> Mock | None:
        """Give the mock for a question. A prompt, page or embedding with none raises an error."""
        mock = super().match(kind, text, method)
        if mock is None and kind in ("llm", "web", "embedding"):
            self.unanswered += 1
            raise MockNotFoundError(f"the test has no answer for a new {kind} question")
        return mock

    def ask(self, prompt: Prompt) -> str:
        """Answer a prompt from the tape, and note that it was asked."""
        self._note(prompt, prompt.text, self.find("llm", prompt.text))
        return super().ask(prompt)

    def fetch(self, request: WebRequest) -> WebAnswer:
        """Answer a web request from the tape, and note that it was made."""
        self._note(request, request.url, self.find("web", request.url, request.method))
        return super().fetch(request)

    def judge(self, judgement: Judgement) -> bool | None:
        """Give a judge's verdict, and note its principle. Under a probe, it always agrees."""
        self.judged_by.append(judgement.rule)
        return self.is_lenient or self.mocked_verdict(judgement)

    def _note(self, question: Prompt | WebRequest, text: str, mock: Mock | None) -> None:
        if self._is_leading:
            self.asked.append(Asked(self._blocks, question, mock))
        else:
            self.looked_at.append(text)


class Player:
    """Goes to any step of a tape, and plays on from there."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self._ledger = Ledger()
        self.answers = self._ledger.mocks = TapedAnswers()
        self.world = self._ledger.world
        #: How each step went in the honest replay. It ends before one that went otherwise.
        self.honest: list[Played] = []
        #: Why the honest replay ends early, if it does.
        self.problem: str | None = None
        #: The state just before each step's transaction.
        self._before: list[Checkpoint] = []
        with ENGINE_LOCK:
            self._play_honestly()
        self.answers.is_lenient, self.world.time_limit = True, _TIME_LIMIT

    def _play_honestly(self) -> None:
        for at, step in enumerate(self.tape.steps):
            name = step.request.call.method or "a deploy"
            if not self._prepare(at):
                self.problem = f"what it did to storage before {name} cannot be done again"
                return
            self._before.append(self.world.journal.checkpoint())
            played = self._step(at, Change())
            if Observed.of(played.status != "ok", played.result, played.blocks) != step.observed:
                self.problem = f"{name} ends otherwise when it is replayed"
                return
            self.honest.append(played)

    def play(self, at: int, until: int, change: Change) -> Ending:
        """Play some steps, and copy the state that they leave."""
        played = self.steps(at, until, change)
        paid: Counter[Address] = Counter()
        messages = []
        for sent in self.world.messages.values():
            assert sent.to is not None
            paid[sent.to] += sent.value
            messages.append({Attribute("method"): sent.method, Attribute("args"): sent.args})
        results = {position: run.result for position, run in enumerate(played, at)}
        state: dict[object, object] = {"messages": messages, "results": results}
        state.update(storage_of(self.world).items())
        return Ending(played, paid, state)

    def steps(self, at: int, until: int, change: Change) -> list[Played]:
        """Play the steps from `at` up to `until`, with a change in the first."""
        with ENGINE_LOCK:
            self.world.journal.restore(self._before[at])
            played = [self._step(at, change)]
            for later in range(at + 1, until):
                self._prepare(later)
                played.append(self._step(later, Change()))
            return played

    def vote(self, at: int, block: Block, change: Change) -> Vote | None:
        """Have the first validator vote on a step's block. Give None if it lacks an answer."""
        with ENGINE_LOCK, self.answers.asked_by(1):
            self.world.journal.restore(self._before[at])
            self._begin(at, change)
            try:
                return vote(self.world, block._replace(drew=False), self.answers)
            except ChainjigError:
                return None

    def _begin(self, at: int, change: Change) -> None:
        step = self.tape.steps[at]
        mocks = tuple(change.mocks.get(mock, mock) for mock in step.mocks)
        self.answers.begin(mocks + step.spare_mocks, change.forged)
        self.world.draws = step.draws

    def _prepare(self, at: int) -> bool:
        """Do what the test did before a step, and tell whether all of it could be done."""
        step = self.tape.steps[at]
        for holder, amount in step.dealt.items():
            self.world.set_balance(Address(holder), amount)
        try:
            for edit in step.edits:
                self._edit(edit)
        except (LookupError, TypeError, ValueError, AttributeError, AssertionError):
            return False
        return True

    def _edit(self, edit: Edit) -> None:
        address, *way, key = edit.path
        assert isinstance(address, Address)
        account = self.world.accounts[address.as_bytes]
        assert account.program.contract_class is not None
        holder: Any = bind(account, account.program.contract_class)
        for part in way:
            holder = getattr(holder, part) if isinstance(part, Attribute) else holder[part]
        if edit.value is MISSING:
            del holder[key]
        elif edit.value is APPENDED:
            holder.append_new_get()
        elif edit.value is DEFAULT:
            holder.get_or_insert_default(key)
        elif isinstance(key, Attribute):
            setattr(holder, key, edit.value)
        else:
            holder[key] = edit.value

    def _step(self, at: int, change: Change) -> Played:
        step, first_block = self.tape.steps[at], len(self.world.blocks)
        request = change.request or step.request
        if step.source is not None:
            request = request._replace(deploys=program_for(step.source))
        self._begin(at, change)
        sent = len(self.world.messages)
        result = error = None
        try:
            result = self._ledger.submit(request)
        except Exception as failure:
            error = failure
        blocks, has_sent = blocks_from(self.world, first_block), len(self.world.messages) > sent
        return Played(_status(error), error, result, blocks, self.answers.asked, has_sent)


def _status(error: Exception | None) -> Status:
    if error is None:
        return "ok"
    if isinstance(error, ConsensusError):
        return "consensus"
    if revert_of(error) is None:
        return "unknown"
    return "refused" if _is_deliberate(error) else "crash"


def _is_deliberate(error: Exception) -> bool:
    """Tell whether a contract raised an error itself, with `raise` or `assert`."""
    if isinstance(error, UserError | UserErrorV03):
        return True
    trail = entries(error.__traceback__)
    if not trail or trail[-1].tb_frame.f_builtins is not BUILTINS:
        return False
    last = trail[-1]
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
