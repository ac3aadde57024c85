"""Why a WebAssembly program cannot be hosted, or stopped."""


class UnknownLayoutError(Exception):
    """A build that is not laid out as those that we know."""


class AbortError(Exception):
    """The program gave up."""


class TooDeepError(AbortError):
    """The program ran out of stack."""


class TooSlowError(AbortError):
    """The program ran past its time limit."""
