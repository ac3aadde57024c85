import gc
import random
import weakref

import pytest

from chainjig.genlayer.sdk.storage.cells import Journal
from chainjig.genlayer.sdk.storage.tree_map import KeyIndex


@pytest.mark.parametrize("seed", range(10))
def test_checkpoints_restore_in_any_order(seed):
    draw, journal, table, index = random.Random(seed), Journal(), {}, KeyIndex()
    saved = [(journal.checkpoint(), {}, [])]
    for _ in range(500):
        action, key = draw.random(), draw.randrange(8)
        if action < 0.1:
            saved.append((journal.checkpoint(), dict(table), list(index)))
        elif action < 0.25:
            checkpoint, *expected = draw.choice(saved)
            journal.restore(checkpoint)
            assert [table, list(index)] == expected
        elif action < 0.3 and len(saved) > 1:
            del saved[draw.randrange(len(saved))]
        elif action < 0.6:
            journal.set(table, key, draw.random())
        elif index.get(key, None) is None:
            journal.set(index, key, draw.randrange(100))
        else:
            journal.delete(index, key)
        journal.trim()


def test_a_branch_that_nobody_holds_is_freed():
    journal, table = Journal(), {}
    start = journal.checkpoint()
    journal.set(table, "key", 1)
    branch = weakref.ref(journal.checkpoint())
    journal.restore(start)
    gc.collect()
    assert (branch(), table) == (None, {})


def test_changes_are_kept_only_while_a_checkpoint_is():
    journal, table = Journal(), {}
    checkpoint = journal.checkpoint()
    assert journal.checkpoint() is checkpoint
    journal.set(table, "key", 1)
    journal.trim()
    assert len(journal.entries) == 1
    del checkpoint
    journal.trim()
    assert journal.entries == []
