"""The notices that both modes give."""

from chainjig.core.run import notice
from chainjig.genlayer.sdk.nondet import without_fence

ASSUMED_VERDICT = (
    "assumed LLM judge verdicts: with no mock_judge, a judge agrees when both answers are equal"
)
NOT_AN_OBJECT = "a JSON prompt was answered with no JSON object, which a node may never deliver"


def notice_unless_object(answer: str) -> None:
    bare = without_fence(answer).strip()
    if not (bare.startswith("{") and bare.endswith("}")):
        notice(NOT_AN_OBJECT)


def notice_fault(fault: Exception) -> None:
    """`pytest.raises(Exception)` takes our own errors for the revert that the test meant."""
    text = f"a passing test caught {type(fault).__name__}, which is not a revert"
    notice(text, only_if_passed=True)
