"""The notice that both modes give for a caught error."""

from chainjig.core.run import notice


def notice_fault(fault: Exception) -> None:
    """`pytest.raises(Exception)` takes our own errors for the revert that the test meant."""
    text = f"a passing test caught {type(fault).__name__}, which is not a revert"
    notice(text, only_if_passed=True)
