"""Tells `--mutate` which code the sandbox has run, and what came of it."""

from typing import TYPE_CHECKING

from chainjig.core.run import current_run
from chainjig.mutate.differences import Opaque, Roughly
from chainjig.mutate.stage import Stage
from chainjig.ton.cells.bridge import hash_of
from chainjig.ton.sandbox.execution import Execution
from chainjig.ton.sandbox.layouts import AccountState
from chainjig.ton.sandbox.transactions import Delivery, Transaction
from chainjig.ton.tolk.mutation import TolkSide

if TYPE_CHECKING:
    from chainjig.ton.sandbox.getters import GetCall

#: The most by which a message's value moves because other code costs other fees.
_FEES = 10_000_000


def note_delivery(delivery: Delivery, account: str | None) -> None:
    """Take note of a message that a contract was given, and the account that this left."""
    if (name := _note(delivery)) is None:
        return
    sent = delivery._outcome.sent if isinstance(delivery, Transaction) else []
    init = AccountState.of(account).init if account else None
    messages = [
        {"value": Roughly(message.value, _FEES), "bounce": message.bounce} for message in sent
    ]
    current_run().part(Stage).results += (
        (f"the exit code of {name}", delivery.exit_code),
        (f"the action code of {name}", delivery.action_code),
        (f"the number of messages that {name} sent", len(sent)),
        (f"{name}'s messages", messages),
        (f"the storage of {name}", Opaque(init and init.data and init.data.to_boc())),
    )


def note_get_call(call: "GetCall") -> None:
    """Take note of a call of a get-method, and of its result."""
    if (name := _note(call)) is not None:
        result = Opaque((call.exit_code, call._stack))
        current_run().part(Stage).results.append((f"{name}.get.{call._getter._name}()", result))


def _note(execution: Execution) -> str | None:
    """Give the name of the code that ran, if its results are wanted."""
    run, cell = current_run(), execution._cells()[0]
    is_wanted = run.part(Stage).note_call()
    if cell is None or not run.trial:
        return None
    side, code = run.part(TolkSide), execution._directory.running(cell)
    if code is None:
        side.note_run(cell.library_hash or hash_of(cell), None)
        return "a contract" if is_wanted else None
    side.note_run(code.hash, code.compiled)
    if code.compiled is None and not code.is_bare:
        side.note_other(code.name)
    return code.name if is_wanted else None
