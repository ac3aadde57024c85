"""Makes a failing input simpler while it fails in the same way."""

import itertools
import time

from chainjig.fuzz.campaign import Check, Finding
from chainjig.fuzz.generators import Generator, V

_SECONDS = 10.0
_BATCH = 128


def shrink(generator: Generator[V], check: Check, finding: Finding) -> V:
    deadline = time.monotonic() + _SECONDS
    best: V = finding.value
    tried = set()
    candidates = generator.simpler(best)
    while batch := list(itertools.islice((one for one in candidates if one not in tried), _BATCH)):
        for value, outcome in zip(batch, check(batch), strict=True):
            tried.add(value)
            if same := outcome == finding.failure:
                best, candidates = value, generator.simpler(value)
            if time.monotonic() > deadline:
                return best
            if same:
                break
    return best
