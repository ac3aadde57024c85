"""The decorators that make a contract's methods callable from outside."""

from typing import NamedTuple, TypeVar

F = TypeVar("F")

_ACCESS = "__gl_access__"


class Access(NamedTuple):
    readonly: bool
    payable: bool = False
    #: (leader, validator)
    min_gas: tuple[int, int] | None = None


def access_of(method: object) -> Access | None:
    """None for a private method."""
    return getattr(method, _ACCESS, None)


def _mark(method: F, access: Access) -> F:
    # Stacked decorators add up: none of them takes `payable` away.
    earlier = access_of(method)
    setattr(
        method, _ACCESS, access._replace(payable=True) if earlier and earlier.payable else access
    )
    return method


class _Write:
    def __init__(self, access: Access) -> None:
        self._access = access

    def __call__(self, method: F) -> F:
        return _mark(method, self._access)

    def payable(self, method: F) -> F:
        return _mark(method, self._access._replace(payable=True))

    def min_gas(self, *, leader: int, validator: int) -> "_Write":
        return _Write(self._access._replace(min_gas=(leader, validator)))


class public:  # noqa: N801 - the SDK's name
    write = _Write(Access(readonly=False))

    @staticmethod
    def view(method: F) -> F:
        return _mark(method, Access(readonly=True))


def private(method: F) -> F:
    """Methods are private unless marked public, so this only documents the fact."""
    return method
