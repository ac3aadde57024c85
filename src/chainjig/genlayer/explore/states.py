"""States of a direct-mode chain that can be restored in any order, as its snapshots cannot."""

from typing import Any

from chainjig.genlayer.direct.ledger import Ledger
from chainjig.genlayer.direct.settings import Settings
from chainjig.genlayer.sdk.storage.cells import ABSENT


class State:
    def __init__(self, parent: "State | None", ledger: Ledger, settings: Settings) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.mark, self.draws = len(ledger.world.journal.entries), ledger.world.draws
        self.blocks = len(ledger.blocks)
        self.events, self.messages = ledger.events[:], ledger.messages[:]
        self.settings, self.mocks = vars(settings).copy(), ledger.mocks.registered
        #: What leads here from the parent. Known once it has been undone.
        self.changes: list[tuple[Any, Any, Any]] | None = None


class States:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger, self._settings, self._journal = ledger, settings, ledger.world.journal
        ledger.keep_journal = True
        #: The last that was saved or restored. The journal leads through it and its parents.
        self._current: State | None = None

    def save(self) -> State:
        self._current = State(self._current, self._ledger, self._settings)
        return self._current

    def restore(self, wanted: State) -> None:
        here, ledger = self._current, self._ledger
        assert here is not None
        if len(self._journal.entries) > here.mark:
            self._journal.undo_to(here.mark)
        if here is not wanted:
            self._travel(here, wanted)
            self._current = wanted
        if ledger.events or ledger.messages or ledger.blocks or wanted.events or wanted.messages:
            ledger.events[:], ledger.messages[:] = wanted.events, wanted.messages
            del ledger.blocks[wanted.blocks :]
        ledger.world.draws, ledger.mocks.registered = wanted.draws, wanted.mocks
        vars(self._settings).update(wanted.settings)

    def _travel(self, here: Any, wanted: Any) -> None:
        journal, down = self._journal, []
        while here is not wanted:
            if wanted.depth >= here.depth:
                down.append(wanted)
                wanted = wanted.parent
                continue
            if here.changes is None:
                here.changes = changes = []
                for _ in range(here.mark - here.parent.mark):
                    table, key, before = journal.entries.pop()
                    changes.append((table, key, table.get(key, ABSENT)))
                    if before is ABSENT:
                        del table[key]
                    else:
                        table[key] = before
                changes.reverse()
            else:
                journal.undo_to(here.parent.mark)
            here = here.parent
        for state in reversed(down):
            for change in state.changes:
                journal.set(*change)
