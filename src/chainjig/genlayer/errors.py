"""Errors that fail a GenLayer test. None is a revert, so `expect_revert` accepts none."""

from chainjig.core.errors import ChainjigError, UnsupportedError


class ConsensusError(ChainjigError):
    """No majority of validators agreed with the leader, so storage did not change."""


class MockNotFoundError(ChainjigError):
    """A contract asked for a prompt or URL that no mock answers."""


class UnusedMockError(ChainjigError, AssertionError):
    """`strict_mocks` is on and a mock never matched."""


class PicklingError(ChainjigError):
    """`check_pickling` is on and a function handed to another VM cannot be pickled."""


class TimeLimitError(ChainjigError):
    """A call, or the messages that it set off, did not come to an end."""


class MemoryLimitError(UnsupportedError):
    """A call used more memory than chainjig lets it."""


class InvalidContractError(ChainjigError):
    """A source that the chain could not load as a contract."""


class ProviderError(ChainjigError):
    """An LLM provider gave no answer."""


class UnusableAnswerError(ProviderError):
    """A model was asked for a JSON object, and gave something else."""


class NetworkError(ChainjigError):
    """The chosen network cannot be reached, or does not speak JSON-RPC."""


class UnfundedAccountError(ChainjigError):
    """A sender has less than it would spend."""


class NonceError(ChainjigError):
    """A transaction is not its sender's next."""


class UnsentWriteError(ChainjigError, AssertionError):
    """A test built a write and never sent it."""


class MissingExtraError(ChainjigError, ImportError):
    """The `studio` extra is not installed."""


class ContractNotFoundError(ChainjigError, FileNotFoundError):
    """There is no contract at a path or an address."""
