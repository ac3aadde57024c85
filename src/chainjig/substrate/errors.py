"""What goes wrong with values, nodes and runtimes."""

from chainjig.core.errors import ChainjigError, InputError, UnsupportedError, printable


class CodecError(InputError):
    """A value or bytes that do not fit a type."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        #: The way from the outermost value to the field, such as `System.Account.data.free`.
        self.path = ""

    def under(self, step: str) -> "CodecError":
        """Put a step before the error's path, and give the error."""
        self.path = step + self.path
        return self

    def __str__(self) -> str:
        # Nesting that is too deep makes a path that is too long to read.
        path = self.path if len(self.path) <= 200 else f"{self.path[:120]} ... {self.path[-60:]}"
        return printable(f"{path}: {self.problem}" if path else self.problem)


class UnknownNameError(InputError):
    """A pallet, item, call or runtime API that the chain does not have."""


class NotSeededError(UnsupportedError):
    """A request to a fake for something that only a test can tell it."""

    @classmethod
    def for_method(cls, api: str, method: str) -> "NotSeededError":
        """Make the error for a runtime API's method that has no seeded result."""
        seed = f'seed_runtime("{api}", "{method}", result)'
        return cls(printable(f"{api}.{method} has no result: give it one with {seed}."))


class NodeError(ChainjigError):
    """A node that is silent, unreachable or refuses a request."""


class RuntimeCallError(ChainjigError):
    """A call into the runtime that trapped, panicked or did not return."""


class MissingExportError(RuntimeCallError):
    """A runtime API that this runtime does not have."""

    def __init__(self, name: str) -> None:
        # Clients look for these words of a node.
        super().__init__(f"Exported method {name} is not found")


class ProgramError(AssertionError):
    """A launched program that crashed, lost a thread, or stopped the clock."""


class InvalidTransactionError(Exception):
    """An extrinsic that the chain refused, so that no block has it and it paid no fee."""

    def __init__(self, name: str, reason: str, *, is_known: bool = True) -> None:
        super().__init__(f"{name}: {reason}")
        #: The variant of `InvalidTransaction`, such as `Stale` or `BadProof`.
        self.name, self.reason = name, reason
        #: Whether it is known to be invalid. For an `UnknownTransaction` it is False.
        self.is_known = is_known
