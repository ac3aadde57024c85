from typing import Any, TypeAlias

from genlayer import _shared
from genlayer._values import Image as Image
from genlayer.nondet import web as web

JSONValue: TypeAlias = Any
exec_prompt: _shared.Prompt

class NondetException(Exception):
    causes: list[str]
    ctx: dict[str, Any]
    def __init__(self, causes: list[str], ctx: dict[str, Any]) -> None: ...
