import io
from types import SimpleNamespace

import pytest

from chainjig.core import progress

pytestmark = pytest.mark.usefixtures("run")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    return clock


@pytest.fixture
def terminal(monkeypatch, run):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    run.terminal = Terminal()
    return run.terminal


def test_a_log_gets_one_line_for_a_wait(capsys):
    with progress.waiting("Compiling"):
        assert capsys.readouterr() == ("", "chainjig: Compiling...\n")


def test_a_log_gets_a_line_now_and_then_but_none_at_first(clock, capsys):
    with progress.progress_bar("fuzz") as update:
        for clock.now in range(10):
            update(clock.now / 10, f"{clock.now} runs")
    lines = "\nchainjig: fuzz: 10%, 1 runs\nchainjig: fuzz: 60%, 6 runs\n"
    assert capsys.readouterr() == ("", lines)


def test_a_terminal_gets_a_live_display_with_the_text_as_it_is(clock, terminal):
    with progress.waiting("Compiling [bold]"):
        pass
    with progress.progress_bar("test[/x]") as update:
        clock.now = 2
        update(0.5, "7 runs")
    shown = terminal.getvalue()
    assert [t for t in ("Compiling [bold]", "test[/x]: 7 runs", "50%") if t not in shown] == []


def test_an_interrupt_gives_the_cursor_back(terminal):
    with pytest.raises(KeyboardInterrupt), progress.waiting("Compiling"):
        raise KeyboardInterrupt
    assert terminal.getvalue().rindex("\x1b[?25h") > terminal.getvalue().rindex("\x1b[?25l")
