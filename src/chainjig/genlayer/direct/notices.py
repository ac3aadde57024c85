"""What a passing test took on trust. The plugin prints these after the run."""

from collections import Counter

_PENDING: Counter[str] = Counter()

ASSUMED_VERDICT = (
    "assumed LLM judge verdicts: with no mock_judge, a judge agrees when both answers are equal"
)


def notice(text: str) -> None:
    _PENDING[text] += 1


def take_notices() -> dict[str, int]:
    taken = dict(_PENDING)
    _PENDING.clear()
    return taken
