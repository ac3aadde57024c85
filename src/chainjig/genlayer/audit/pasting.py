"""Writes a finding as a test that needs only `direct_vm`, and fails until it is mended."""

import dataclasses
import itertools
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from chainjig.core.files import relative_path
from chainjig.explore.script import attribute, is_name, keywords
from chainjig.genlayer.audit import values
from chainjig.genlayer.audit.answers import ViewResults, answer_of
from chainjig.genlayer.audit.cases import Case, Effect
from chainjig.genlayer.audit.player import Change, Played
from chainjig.genlayer.audit.sources import Project
from chainjig.genlayer.audit.tape import Edit
from chainjig.genlayer.audit.values import APPENDED, DEFAULT, MISSING, OPENED, Attribute
from chainjig.genlayer.direct.ledger import revert_of
from chainjig.genlayer.direct.mocks import Mock
from chainjig.genlayer.direct.settings import NAMES
from chainjig.genlayer.originals import lines_of
from chainjig.genlayer.sdk.address import Address
from chainjig.genlayer.sdk.clock import read_time
from chainjig.genlayer.sdk.wire import RETURN, USER_ERROR, Outcome, WebAnswer
from chainjig.genlayer.vm.dispatch import RECEIVE
from chainjig.genlayer.vm.source import Source
from chainjig.genlayer.vm.transaction import Request

#: The name that a test has until it is given one. See `named`.
_UNNAMED = "def test("
_LONGEST_REASON = 60


def named(test: str, words: str) -> str:
    """Name a test by some words, which may be any text."""
    name = "_".join(re.findall("[a-z0-9]+", words.lower()))
    return test.replace(_UNNAMED, f"def test_{name}(", 1)


class Paster:
    """Writes the test for each kind of finding."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def for_leader(self, case: Case, outcome: Outcome, used: Collection[Mock]) -> str:
        """Write a test that the validator rejects an outcome. Its vote needs the mocks `used`."""
        test = _Test(self._project, case)
        test.play_before(case.at)
        test.play(case.at, extra=[mock for mock in case.step.spare_mocks if mock in used])
        forged = test.spell(outcome.value)
        if outcome.code not in (RETURN, USER_ERROR):
            test.imports.add("from genlayer.gl.vm import VMError")
            forged = f"VMError({forged})"
        option = "leader_result" if outcome.code is RETURN else "leader_error"
        index = case.index - len(case.played.blocks)
        position = "" if index == -1 else f", index={index}"
        test.lines.append(f"forged = {forged}")
        return test.ending(f"assert not direct_vm.run_validator({option}=forged{position})")

    def for_variation(self, case: Case, change: Change, effect: Effect) -> str:
        """Write a test that the chain ends as it does with the test's own answer."""
        test = _Test(self._project, case)
        test.play_before(case.at)
        played = effect.ending.played
        if effect.rank in ("crash", "consensus") or played[0].status != case.played.status:
            test.play(case.at, change)
            return test.ending()
        path = () if effect.gains else effect.decided[0].path
        for at in range(case.at, case.at + len(played)):
            has_result = path[:2] == ("results", at)
            test.play(at, change if at == case.at else Change(), keeps_result=has_result)
        if not effect.gains:
            return test.ending(test.assertion(effect.decided[0]))
        address, gain = effect.gains[0]
        sent = f"sent.value for sent in direct_vm.messages if sent.to == {test.spell(address)}"
        return test.ending(
            f"paid = sum({sent})", f"assert paid == {effect.ending.paid[address] - gain}"
        )

    def for_injection(self, case: Case, at: int, change: Change, payload: str) -> str:
        """Write a test that a payload, which a change brings in at a step, reaches no prompt."""
        test = _Test(self._project, case)
        for earlier in range(case.at):
            test.play(earlier, change if earlier == at else Change())
        test.lines += [
            "prompts = []",
            "",
            "def answer(text):",
            "    return lambda prompt: prompts.append(prompt) or text",
            "",
        ]
        attacked = case.player.steps(at, case.at + 1, change)[-1]
        played = attacked if attacked.status == "refused" else case.played
        test.play(case.at, change if at == case.at else Change(), watched=played)
        return test.ending(f"assert not any({payload!r} in prompt for prompt in prompts)")


class _Test:
    """The lines of one test."""

    def __init__(self, project: Project, case: Case) -> None:
        self._project, self._case, self._steps = project, case, case.player.tape.steps
        self.lines: list[str] = []
        self.imports: set[str] = set()
        self._fixtures = ["direct_vm"]
        self._accounts: list[str] = []
        self._names: dict[Address, str] = {}
        self._contracts: set[Address] = set()
        #: What the cheatcodes have been set to, by their line's start.
        self._settings: dict[str, str] = {"origin": "None", "_chain_id": "1", "value": "0"}
        self._time = ""
        self._mocks: list[str] = []

    def ending(self, *lines: str) -> str:
        """Give the whole test, which ends with these lines."""
        opening = [*sorted(self.imports, key=lambda line: (line.startswith("from"), line)), ""]
        body = [*(opening if self.imports else []), *self._accounts, *self.lines, *lines]
        indented = (f"    {line}" if line else "" for line in body)
        return "\n".join([f"{_UNNAMED}{', '.join(self._fixtures)}):", *indented])

    def play_before(self, at: int) -> None:
        """Add the steps that lead to one."""
        for earlier in range(at):
            self.play(earlier)

    def play(
        self,
        at: int,
        change: Change = Change(),  # noqa: B008
        *,
        extra: Iterable[Mock] = (),
        keeps_result: bool = False,
        watched: Played | None = None,
    ) -> None:
        """Add a step, and what the test did before it.

        If its prompts are to be collected, `watched` says how it ends.
        """
        step, played = self._steps[at], watched or self._case.player.honest[at]
        is_watched = watched is not None
        request = change.request or step.request
        for holder, amount in step.dealt.items():
            self.lines.append(f"direct_vm.deal({self.spell(Address(holder))}, {amount})")
        self.lines += map(self._edit, step.edits)
        is_idle = played.status != "ok" and not (request.value or played.has_sent)
        if is_idle and at != self._case.at:
            return
        mocks = [change.mocks.get(mock, mock) for mock in (*step.mocks, *extra)]
        prompts = [mock for mock in mocks if mock.kind == "llm"]
        if is_watched and prompts:
            # The payload may change the very text that a pattern looks for.
            mocks[mocks.index(prompts[-1])] = dataclasses.replace(
                prompts[-1], pattern=re.compile("")
            )
        self._set_mocks([self._mock(mock, is_watched=is_watched) for mock in mocks])
        self._set_message(request)
        call = self._call(request, step.source)
        if step.source is not None and played.status == "ok":
            call = f"{self._name_contract(request.to)} = {call}"
        elif keeps_result:
            call = f"result = {call}"
        if played.status == "consensus":
            self.imports |= {"import pytest", "from chainjig.genlayer import ConsensusError"}
            self.lines += ["with pytest.raises(ConsensusError):", f"    {call}"]
        elif played.status != "ok":
            revert = revert_of(played.error) if played.error else None
            reason = revert.reported[:_LONGEST_REASON] if revert else None
            self.lines += [f"with direct_vm.expect_revert({reason!r}):", f"    {call}"]
        else:
            self.lines.append(call)

    def assertion(self, difference: values.Difference) -> str:
        """Assert that a stored value, a message or a result is the honest one."""
        path, old, _ = difference
        if old is not MISSING:
            return f"assert {self._reach(path)} == {self.spell(old)}"
        self.imports.add("import pytest")
        return f"pytest.raises((LookupError, ValueError), lambda: {self._reach(path)})"

    def _set_mocks(self, mocks: list[str]) -> None:
        if mocks and mocks != self._mocks:
            self.lines += ["direct_vm.clear_mocks()", *mocks] if self._mocks else mocks
            self._mocks = mocks

    def _set_message(self, request: Request) -> None:
        if request.time != self._time:
            is_usual = read_time(request.time) == request.time
            line = "direct_vm.warp({!r})" if is_usual else "direct_vm._datetime = {!r}"
            self.lines.append(line.format(request.time))
            self._time = request.time
        settings = {
            "sender": self.spell(request.sender),
            "origin": self.spell(None if request.origin == request.sender else request.origin),
            "_chain_id": str(request.chain_id),
            "value": str(request.value),
        }
        for name, value in settings.items():
            if self._settings.get(name) != value or (name == "value" and request.value):
                self.lines.append(f"direct_vm.{name} = {value}")
        self._settings = settings

    def _call(self, request: Request, source: Source | None) -> str:
        method, args, kwargs = request.call
        spelt = keywords({name: self.spell(value) for name, value in kwargs.items()})
        arguments = [*map(self.spell, args), *spelt]
        if source is not None:
            return f"direct_vm.deploy({', '.join([self._file(source), *arguments])})"
        return f"{attribute(self._contract(request.to), method or RECEIVE)}({', '.join(arguments)})"

    def _file(self, source: Source) -> str:
        """Spell a contract's path. A file that the test made is made again."""
        file = source.files[0]
        if self._project.has(file) or file.shown != source.location:
            return repr(relative_path(source.location, Path.cwd()))
        lines, original = lines_of(file.content), self._project.original(file)
        if original is None:
            self.lines.append(f"lines = {lines!r}")
        else:
            self.imports.add("from pathlib import Path")
            name = relative_path(original.path, Path.cwd())
            self.lines.append(f"lines = Path({name!r}).read_text('utf-8').split('\\n')")
            for old, new, is_same in reversed(original.stretches):
                if not is_same:
                    edited = lines[new.start : new.stop]
                    self.lines.append(f"lines[{old.start}:{old.stop}] = {edited!r}")
        self._fixtures[1:] = ["tmp_path"]
        path = f"tmp_path / {Path(file.shown).name!r}"
        self.lines.append(f"({path}).write_text('\\n'.join(lines), 'utf-8')")
        return path

    def _edit(self, edit: Edit) -> str:
        *way, key = edit.path
        if edit.value is MISSING:
            return f"del {self._reach(edit.path)}"
        if edit.value is DEFAULT:
            return f"{self._reach(tuple(way))}.get_or_insert_default({self.spell(key)})"
        if edit.value is APPENDED:
            return f"{self._reach(tuple(way))}.append_new_get()"
        return f"{self._reach(edit.path)} = {self.spell(edit.value)}"

    def _reach(self, path: values.Path) -> str:
        root, *keys = path
        if isinstance(root, Address):
            text = self._contract(root)
        elif root == "results":
            text, keys = "result", keys[1:]
        else:
            text = "direct_vm.messages"
        for key in keys:
            if key is OPENED:
                self.imports.add("import json")
                text = f"json.loads({text})"
            elif isinstance(key, Attribute):
                text = attribute(text, str(key))
            else:
                text = f"{text}[{self.spell(key)}]"
        return text

    def _mock(self, mock: Mock, *, is_watched: bool) -> str:
        if mock.kind == "view":
            return f"direct_vm.mock_view({self._view(mock)})"
        pattern = repr(mock.pattern.pattern)
        if mock.pattern.flags != re.compile(mock.pattern.pattern).flags:
            self.imports.add("import re")
            pattern = f"re.compile({pattern}, {mock.pattern.flags})"
        if is_watched and mock.kind == "llm":
            answer = f"answer({answer_of(mock)!r})"
        elif mock.nodes and mock.kind in ("llm", "web"):
            leader, *validators = map(self._answer, mock.nodes)
            answer = f"leader={leader}, validators=[{', '.join(validators)}]"
        else:
            answer = self._answer(mock.nodes[-1] if mock.nodes else mock)
        return f"direct_vm.mock_{mock.kind}({pattern}, {answer})"

    def _answer(self, mock: Mock) -> str:
        answer = mock.answer
        if mock.error is not None:
            return f"Exception({mock.error!r})"
        if isinstance(answer, WebAnswer):
            body = answer.body.decode() if answer.body.isascii() else answer.body
            page = {"method": mock.method or "GET", "status": answer.status, "body": body}
            return repr(page | {"headers": answer.headers} if answer.headers else page)
        if isinstance(answer, list):
            # A mock's vector is padded with zeros.
            kept = list(itertools.dropwhile(lambda number: not number, reversed(answer)))
            return repr(kept[::-1] or [0.0])
        return repr(answer)

    def _view(self, mock: Mock) -> str:
        address = self.spell(Address(bytes.fromhex(mock.pattern.pattern)))
        if isinstance(mock.given, ViewResults):
            results = self.spell(dict(mock.given))
            answer = f"lambda *args, **kwargs: {results}[repr((args, kwargs))]"
        else:
            outcome = answer_of(mock)
            assert isinstance(outcome, Outcome)
            answer = self.spell(outcome.value)
            answer = answer if outcome.code is RETURN else f"error={answer}"
        return f"{address}, {mock.method!r}, {answer}"

    def spell(self, value: object) -> str:
        """Write a value. A contract's address depends on where the project lies, so has a name."""
        if isinstance(value, Address):
            return self._names.get(value) or self._name_account(value)
        if isinstance(value, dict):
            pairs = (f"{self.spell(key)}: {self.spell(item)}" for key, item in dict.items(value))
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, list):
            return f"[{', '.join(map(self.spell, value))}]"
        for address in self._contracts:
            forms = {".as_hex": address.as_hex, ".as_hex.lower()": address.as_hex.lower()}
            for form, written in (*forms.items(), (".as_bytes", address.as_bytes)):
                if value == written:
                    return f"{self._names[address]}{form}"
        return repr(value)

    def _contract(self, address: Address) -> str:
        if address not in self._contracts:
            # Another contract has deployed it.
            self._case.player.steps(0, len(self._case.player.honest), Change())
            messages = self._case.player.world.messages.items()
            positions = (position for position, sent in messages if sent.to == address)
            position = next(positions, None)
            where = (
                self.spell(address) if position is None else f"direct_vm.messages[{position}].to"
            )
            self.lines.append(f"{self._name_contract(address)} = direct_vm.contract_at({where})")
        return self._names[address]

    def _name_contract(self, address: Address) -> str:
        self._contracts.add(address)
        return self._name(address, "contract")

    def _name_account(self, address: Address) -> str:
        name = self._name(address, NAMES.get(address.as_bytes, "account"))
        self.imports.add("from chainjig.genlayer import Address")
        self._accounts.append(f"{name} = Address({address.as_hex!r})")
        return name

    def _name(self, address: Address, wanted: str) -> str:
        wanted = wanted if is_name(wanted) else "account"
        names = itertools.chain([wanted], (f"{wanted}{number}" for number in itertools.count(2)))
        self._names[address] = next(name for name in names if name not in self._names.values())
        return self._names[address]
