"""Triggered transactions that our networks have run, and that the test has not waited for.

A real Studio runs them some seconds after their parent's receipt, so a read would come too early.
"""

from collections.abc import Mapping
from typing import Any

from chainjig.core.run import notice

READ_TOO_EARLY = (
    "a test read what a triggered transaction changes without waiting for it, and a real Studio "
    "runs those later: add wait_triggered_transactions=True, or wait for its receipt"
)


class Unawaited:
    def __init__(self, provider: Any) -> None:
        self._provider = provider
        #: In lower case, by the transaction's hash.
        self._recipients: dict[str, str] = {}
        self._seen: set[str] = set()

    def clear(self) -> None:
        self._recipients.clear()
        self._seen.clear()

    def waited_for(self, receipt: Mapping[str, Any]) -> None:
        if (
            self._recipients.pop(receipt["hash"], None) is None
            and receipt["hash"] not in self._seen
        ):
            # A contract's transactions run in order, so those before a new one are done too.
            recipient = receipt["recipient"].lower()
            self._recipients = {h: to for h, to in self._recipients.items() if to != recipient}
        self._seen.add(receipt["hash"])
        pending = list(receipt.get("triggered_transactions", ()))
        while pending:
            if (hash := pending.pop()) not in self._seen:
                self._seen.add(hash)
                child = self._provider.make_request("eth_getTransactionByHash", [hash])["result"]
                self._recipients[hash] = child["recipient"].lower()
                pending += child["triggered_transactions"]

    def reading(self, address: Any) -> None:
        if str(address).lower() in self._recipients.values():
            notice(READ_TOO_EARLY)
