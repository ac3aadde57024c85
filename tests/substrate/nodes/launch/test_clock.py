"""Launched programs share the chain's virtual clock, however they wait."""

import http.server
import json
import threading
import time

import pytest

from chainjig.substrate import FakeNode


def lines(program):
    return program.output.splitlines()


def test_each_way_to_wait_takes_virtual_time(node, launch):
    program = launch("""
        import asyncio, concurrent.futures, contextlib, queue, select, socket, threading

        def contend():
            lock = threading.RLock()
            def hold():
                with lock:
                    time.sleep(100)
            threading.Thread(target=hold).start()
            time.sleep(0.001)
            with lock:
                pass

        def wait_on_condition():
            with (condition := threading.Condition()):
                condition.wait(100)

        def join():
            (thread := threading.Thread(target=threading.Event().wait, daemon=True)).start()
            thread.join(100)

        def receive():
            first, second = socket.socketpair()
            first.settimeout(100)
            first.recv(1)

        def spin():
            end = time.monotonic() + 99.6
            while time.monotonic() < end:
                pass

        async def in_a_loop():
            await asyncio.sleep(40)
            await asyncio.to_thread(time.sleep, 30)
            await asyncio.wait_for(asyncio.Event().wait(), 30)

        for wait in [
            lambda: time.sleep(100),
            lambda: [time.sleep(0.25) for _ in range(400)],
            lambda: threading.Event().wait(100),
            lambda: threading.Semaphore(0).acquire(timeout=100),
            lambda: queue.Queue().get(timeout=100),
            lambda: queue.SimpleQueue().get(timeout=100),
            lambda: concurrent.futures.ThreadPoolExecutor().submit(time.sleep, 100).result(),
            lambda: select.select(list(socket.socketpair()), [], [], 100),
            lambda: asyncio.run(in_a_loop()),
            contend, wait_on_condition, join, receive, spin,
        ]:
            before = time.perf_counter()
            with contextlib.suppress(queue.Empty, TimeoutError):
                wait()
            print(round(time.perf_counter() - before, -1))
    """)
    node.advance(120)
    assert (lines(program), program.is_running) == (["100.0"] * 14, False)


@pytest.mark.parametrize("kind", ["real", "fake"])
def test_every_clock_tells_the_chains_time(node, script, kind):
    path = script("""
        import datetime
        from datetime import UTC
        time.sleep(24)
        moment = datetime.datetime.now(UTC)
        assert type(moment) is datetime.datetime
        print(int(time.time()), time.time_ns() // 10**9, int(moment.timestamp()), end=" ")
        print(datetime.datetime.utcnow().strftime("%F/%T"), time.strftime("%F/%T", time.gmtime()))
    """)
    with node if kind == "real" else FakeNode(node.metadata) as chain:
        program = chain.launch(path)
        chain.advance(3)
        seconds = str(chain.query("Timestamp", "Now", block=2) // 1000)
    assert program.output.split() == [seconds] * 3 + ["2026-01-01/00:00:24"] * 2


def test_an_extrinsic_takes_a_block_and_its_finality_two_more(node, launch, signed):
    program = launch(
        """
        socket = connect()
        time.sleep(5)
        ask(socket, "author_submitAndWatchExtrinsic", sys.argv[2])
        for _ in range(3):
            status = json.loads(socket.recv())["params"]["result"]
            say(status if isinstance(status, str) else next(iter(status)))
        socket.close()
        """,
        signed(node),
    )
    node.advance(4)
    assert lines(program) == ["5 ready", "12 inBlock", "36 finalized"]


def test_a_loop_that_never_sleeps_sees_each_block_and_meets_no_time_out(node, launch):
    program = launch("""
        socket, last = connect(), 0
        while True:
            if (number := height(socket, timeout=5)) != last:
                say(last := number)
    """)
    node.advance(3)
    assert lines(program) == ["12 1", "24 2", "36 3"]


def test_tasks_that_ask_the_same_together_are_no_polling_loop(node, launch):
    program = launch("""
        socket = connect()
        for number in range(100):
            socket.send(json.dumps({"jsonrpc": "2.0", "id": number, "method": "chain_getHead"}))
        say(len([socket.recv() for _ in range(100)]))
        time.sleep(100)
    """)
    assert lines(program) == ["0 100"]


def test_programs_that_talk_to_each_other_keep_exact_time(node, launch):
    server = launch(
        """
        import http.server

        class Slow(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                time.sleep(float(self.path[1:]))
                self.send_error(404)

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Slow)
        server.handle_error = lambda *request: None
        print(server.server_port)
        server.serve_forever()
        """,
        name="server.py",
    )
    client = launch(
        """
        import http.client
        for delay in 0, 0.7, 25, 40:
            connection = http.client.HTTPConnection("127.0.0.1", sys.argv[2], timeout=30)
            before = time.time()
            try:
                connection.request("GET", f"/{delay}")
                outcome = connection.getresponse().status
            except TimeoutError:
                outcome = "late"
            print(outcome, round(time.time() - before, 2))
        """,
        server.output.strip(),
    )
    node.advance(5)
    assert lines(client) == ["404 0.0", "404 0.7", "404 25.0", "late 30.0"]


def test_the_clock_does_not_run_away_from_what_is_outside(node, launch):
    class Slow(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(0.2)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        program = launch(
            """
            import http.client, subprocess
            connection = http.client.HTTPConnection("127.0.0.1", sys.argv[2], timeout=20)
            connection.request("GET", "/")
            print(connection.getresponse().status)
            command = [sys.executable, "-Sc", "print(7)"]
            print(subprocess.check_output(command, timeout=20, text=True))
            """,
            str(server.server_port),
        )
        node.advance(4)
    assert program.output.split() == ["404", "7"]


def test_a_finaliser_may_wait_for_another_thread(node, launch):
    program = launch("""
        import gc, threading

        class Connection:
            def __del__(self):
                (closing := threading.Thread(target=time.sleep, args=[0.001])).start()
                closing.join()

        gc.set_threshold(10)
        for _ in range(200):
            garbage = Connection()
            garbage.cycle, garbage = garbage, None
            time.sleep(0.03)
        gc.collect()
        print("done")
    """)
    node.advance()
    assert program.output == "done\n"


def test_the_tests_own_blocks_move_the_clock_too(node, launch):
    program = launch("""
        socket = connect()
        while True:
            time.sleep(11)
            say(height(socket))
    """)
    start = node.snapshot()
    for _ in range(2):
        node.submit("//Dave", "System", "remark", remark=b"")
    node.warp(3600)
    node.advance()
    node.revert(start)
    node.advance()
    assert lines(program) == ["3624 3", "3635 3", "3646 0"]


def test_a_client_in_the_test_gets_its_blocks_while_programs_run(node, launch, socket_to, signed):
    program = launch("""
        while True:
            time.sleep(10)
            say()
    """)
    socket = socket_to(node)
    socket.ask("author_submitAndWatchExtrinsic", signed(node))
    assert "finalized" in json.dumps([socket.news() for _ in range(3)])
    assert lines(program)[:3] == ["10", "20", "30"]
