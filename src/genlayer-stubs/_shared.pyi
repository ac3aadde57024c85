# The proxies and the calls that wait, which both generations have.
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, overload

from genlayer._values import Address, Image, Lazy, T
from typing_extensions import TypeVar

ViewT = TypeVar("ViewT", covariant=True, default=Any)
WriteT = TypeVar("WriteT", covariant=True, default=Any)

# Other contracts

class Declaration(Protocol[ViewT, WriteT]):
    @property
    def View(self) -> type[ViewT]: ...
    @property
    def Write(self) -> type[WriteT]: ...

class EvmProxy(Generic[ViewT, WriteT]):
    address: Address
    @property
    def balance(self) -> int: ...
    def view(self) -> ViewT: ...
    def emit(self, *, value: int = 0, on: str = ...) -> WriteT: ...
    def emit_transfer(self, value: int, *, on: str = ...) -> None: ...

# Calls that wait. Each is an object, so that it can have a `lazy` form.

class Waiting:
    lazy: Callable[..., Lazy[Any]]

class Prompt(Waiting):
    @overload
    def __call__(
        self,
        prompt: str,
        *,
        response_format: Literal["text"] = "text",
        images: Iterable[bytes | Image] | None = None,
    ) -> str: ...
    @overload
    def __call__(
        self,
        prompt: str,
        *,
        response_format: Literal["json"],
        images: Iterable[bytes | Image] | None = None,
    ) -> Any: ...

@dataclass
class Response:
    status: int
    headers: dict[str, bytes]
    body: bytes

class Get(Waiting):
    def __call__(
        self, url: str, *, headers: Mapping[str, str | bytes] | None = ..., sign: bool = False
    ) -> Response: ...

class Post(Waiting):
    def __call__(
        self,
        url: str,
        *,
        body: str | bytes | None = None,
        headers: Mapping[str, str | bytes] | None = ...,
        sign: bool = False,
    ) -> Response: ...

class Request(Waiting):
    def __call__(
        self,
        url: str,
        *,
        method: str,
        body: str | bytes | None = None,
        headers: Mapping[str, str | bytes] | None = ...,
        sign: bool = False,
    ) -> Response: ...

class Render(Waiting):
    @overload
    def __call__(
        self,
        url: str,
        *,
        mode: Literal["text", "html"] = "text",
        wait_after_loaded: str | None = None,
    ) -> str: ...
    @overload
    def __call__(
        self, url: str, *, mode: Literal["screenshot"], wait_after_loaded: str | None = None
    ) -> Image: ...

class Strict(Waiting):
    def __call__(self, fn: Callable[[], T]) -> T: ...

class Comparative(Waiting):
    def __call__(self, fn: Callable[[], T], principle: str) -> T: ...

class NonComparative(Waiting):
    def __call__(self, fn: Callable[[], str], *, task: str, criteria: str) -> str: ...
