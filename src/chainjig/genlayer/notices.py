"""What a passing test took on trust. The plugin prints these after the run."""

from collections import Counter

from chainjig.genlayer.sdk.nondet import without_fence

_PENDING: Counter[str] = Counter()
_IF_PASSED: Counter[str] = Counter()

ASSUMED_VERDICT = (
    "assumed LLM judge verdicts: with no mock_judge, a judge agrees when both answers are equal"
)
NOT_AN_OBJECT = "a JSON prompt was answered with no JSON object, which a node may never deliver"


def notice(text: str) -> None:
    _PENDING[text] += 1


def notice_unless_object(answer: str) -> None:
    bare = without_fence(answer).strip()
    if not (bare.startswith("{") and bare.endswith("}")):
        notice(NOT_AN_OBJECT)


def notice_fault(fault: Exception) -> None:
    """`pytest.raises(Exception)` takes our own errors for the revert that the test meant."""
    _IF_PASSED[f"a passing test caught {type(fault).__name__}, which is not a revert"] += 1


def take_notices(*, passed: bool = False) -> dict[str, int]:
    taken = dict(_PENDING + _IF_PASSED if passed else _PENDING)
    _PENDING.clear()
    _IF_PASSED.clear()
    return taken
