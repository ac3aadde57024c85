"""The plain values that pass between the SDK and the engine."""

import enum
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from chainjig.genlayer.sdk.address import Address


class Call(NamedTuple):
    """A method and its arguments. A deploy or a plain transfer has no method."""

    method: str | None
    args: list[object]
    kwargs: dict[str, object]

    def as_calldata(self, method_key: str = "method") -> dict[str, object]:
        """Give the call as its calldata map, which leaves out the empty parts."""
        parts = {"args": self.args, "kwargs": self.kwargs, method_key: self.method}
        return {key: part for key, part in parts.items() if part}


class ResultCode(enum.IntEnum):
    """The number that tells how a VM ended."""

    RETURN = 0
    USER_ERROR = 1
    VM_ERROR = 2


RETURN, USER_ERROR, VM_ERROR = ResultCode
MessageKind = Literal["call", "transfer", "deploy", "evm"]


class Outcome(NamedTuple):
    """How a VM ended. `value` is all that the chain reports; `error` is kept for the test."""

    code: ResultCode
    value: Any
    error: BaseException | None = None


@dataclass(frozen=True)
class Message:
    """A transaction that a contract asked for: a call, a transfer, a deploy or an EVM send."""

    kind: MessageKind
    sender: Address
    to: Address | None
    value: int
    on: str = "finalized"
    method: str | None = None
    args: list[Any] = field(default_factory=list)
    kwargs: dict[str, Any] = field(default_factory=dict)
    #: The code of a deploy, or the ABI-encoded call of an EVM send.
    data: bytes = field(default=b"", repr=False)
    #: The salt of a deploy, or 0 if it has none.
    salt_nonce: int = field(default=0, repr=False)

    @property
    def call(self) -> Call:
        """The method and the arguments that the message carries."""
        return Call(self.method, self.args, self.kwargs)


@dataclass(frozen=True)
class EmittedEvent:
    """An event. `blob` holds every field, the indexed ones too; a raw event has no name."""

    address: Address
    name: str | None
    blob: dict[str, Any]
    topics: list[bytes] = field(repr=False)


class WebRequest(NamedTuple):
    """A contract's request for a URL, by plain HTTP or through a browser."""

    url: str
    method: str
    headers: dict[str, bytes]
    body: bytes | None
    #: The browser's mode ("text", "html" or "screenshot"), or None for a plain request.
    render: str | None = None
    #: Whether the browser is to give the page's scripts time.
    waits: bool = False
    #: Whether the node is to sign it in the contract's name.
    is_signed: bool = False


class WebAnswer(NamedTuple):
    """What a web server, a mock or a recording gives for a request."""

    status: int
    headers: dict[str, bytes]
    body: bytes


class Prompt(NamedTuple):
    """A contract's question to its LLM. `response_format` is "text" or "json"."""

    text: str
    response_format: str
    images: list[bytes]
    #: What a real LLM is told beforehand. Mocks do not see it.
    instructions: str = ""


class Embedding(NamedTuple):
    """A contract's question to its embeddings model: which vector stands for this text?"""

    model: str
    text: str


class Judgement(NamedTuple):
    """A validator's question to its LLM: does the leader's answer hold under this rule?"""

    rule: str
    leader_answer: str
    #: The validator's own answer, or for the non-comparative principle its own input.
    evidence: str
    comparative: bool = True

    @property
    def texts(self) -> tuple[str, str, str]:
        """The rule, the leader's answer and the evidence."""
        return self.rule, self.leader_answer, self.evidence


#: A question whose answer comes from a mock, a recording or a live service.
Asked = Prompt | Judgement | WebRequest | Embedding
#: How many numbers the chain's embeddings model gives for a text.
VECTOR_SIZE = 384
