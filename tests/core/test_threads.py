import subprocess
import sys

SCRIPT = """
import atexit, threading
atexit.register(lambda: print(threading.active_count()))
from chainjig.core.threads import pause, start_thread

start_thread("sleeper", lambda: pause(1000))
print(threading.active_count())
"""


def test_no_thread_of_ours_is_left_when_the_interpreter_shuts_down():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT]).split() == [b"2", b"1"]
