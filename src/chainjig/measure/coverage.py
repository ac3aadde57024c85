"""What ran of code that coverage.py cannot trace, until it is added to coverage.py's data."""

#: As coverage.py has them: from a line to a line, or to a negative number that is no line.
#: A line that ran has one to itself.
Arc = tuple[int, int]


class Cover:
    def __init__(self) -> None:
        #: Whether coverage is being measured. A chain looks at this before any other work.
        self.on = False
        #: By file, since they were last taken. A file that never ran has none.
        self.arcs: dict[str, set[Arc]] = {}
        #: Files that ran and could not be measured, each with the reason.
        self.unmeasured: dict[str, str] = {}

    def take(self) -> dict[str, set[Arc]]:
        taken, self.arcs = self.arcs, {}
        return taken


COVER = Cover()
