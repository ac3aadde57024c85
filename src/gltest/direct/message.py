"""`gl.message_raw` between calls, which suites write to as another way of setting the VM."""

from collections.abc import Callable
from typing import Any


class PendingMessage(dict[str, Any]):
    def __init__(self, fields: dict[str, Any], on_change: Callable[[str, Any], None]) -> None:
        super().__init__(fields)
        self._on_change = on_change

    def __setitem__(self, key: str, value: Any) -> None:
        if self.get(key) != value:
            self._on_change(key, value)
        super().__setitem__(key, value)

    def update(self, *mappings: Any, **fields: Any) -> None:
        for key, value in dict(*mappings, **fields).items():
            self[key] = value
