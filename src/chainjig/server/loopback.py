"""A JSON-RPC server over HTTP and WebSocket that only this machine's own programs can use."""

import asyncio
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from aiohttp import WSMsgType, web

from chainjig.core.errors import InputError
from chainjig.core.net import is_loopback
from chainjig.core.threads import Stopped, check_stop, start_thread
from chainjig.server.jsonrpc import HangUp, Params, Postponed, answer, notification

#: The most bytes in a request, which leaves room for the largest runtime in hex.
MAX_REQUEST_SIZE = 32 * 2**20
#: With this much unsent, a client's next request waits until it has read some.
_BACKLOG_TO_WAIT = 8 * 2**20
#: Notifications cannot wait, so a client that falls this far behind is dropped, as on a node.
MAX_BACKLOG = 100 * 2**20
#: With this many of its requests held, a client's next one is not read yet.
_MOST_HELD = 1024
_SECONDS_TO_STOP = 3
#: A number of the loop's turns that is more than a new connection takes to reach its first request.
_TURNS_TO_BE_QUIET = 8


class Connection:
    """One client's WebSocket. Any thread may use it."""

    def __init__(self, request: web.BaseRequest) -> None:
        self._loop, self._transport = asyncio.get_running_loop(), request.transport
        self._outbox: asyncio.Queue[str] = asyncio.Queue()
        #: The size of the messages that have not been sent yet.
        self._backlog, self._counting = 0, threading.Lock()
        self._has_sent = asyncio.Event()
        self.is_open = True
        #: When its last request was answered, by `time.monotonic`.
        self.last_active = 0.0

    def notify(self, method: str, params: Params) -> None:
        """Send a notification after the reply in hand, so that a subscription's id comes first."""
        if self._backlog > MAX_BACKLOG:
            self.drop()
        elif self.is_open:
            text = notification(method, params)
            self._count(len(text))
            self._soon(self._outbox.put_nowait, text)

    def later(self, seconds: float, action: Callable[[], None]) -> None:
        """Run an action on the server's thread after some seconds."""
        self._soon(self._loop.call_later, seconds, action)

    def drop(self) -> None:
        """Cut the client off as a network failure would, with no closing handshake."""
        if self._transport is not None:
            self._soon(self._transport.abort)
        self.is_open = False

    async def reply(self, text: str) -> None:
        """Queue a reply, and wait while the client is far behind."""
        self._count(len(text))
        self._outbox.put_nowait(text)
        await self.wait_for_room()

    async def wait_for_room(self) -> None:
        """Wait until the client has read most of what was sent to it."""
        while self._backlog > _BACKLOG_TO_WAIT and self.is_open:
            self._has_sent.clear()
            await self._has_sent.wait()

    async def send_all(self, websocket: web.WebSocketResponse) -> None:
        """Send the queued messages in order, until the connection ends."""
        try:
            while True:
                text = await self._outbox.get()
                await websocket.send_str(text)
                self._count(-len(text))
                self._has_sent.set()
        finally:
            self.is_open = False
            self._has_sent.set()

    def _count(self, size: int) -> None:
        with self._counting:
            self._backlog += size

    def _soon(self, action: Callable[..., object], *arguments: object) -> None:
        # The loop may close at any moment, on its own thread.
        with suppress(RuntimeError):
            if self.is_open:
                self._loop.call_soon_threadsafe(action, *arguments)


#: A function that takes a method's name, its parameters and the caller, which is None over HTTP.
Service = Callable[[str, Params, Connection | None], object]


class Server:
    """A server that runs `service` on a thread of its own, one request at a time."""

    def __init__(self, service: Service, *, port: int = 0, path: str = "/") -> None:
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot listen on port {port}: {cause}. Choose another.") from None
        self.port: int = listener.getsockname()[1]
        self._service, self._path = service, path.rstrip("/")
        self._connections: set[Connection] = set()
        #: The number of connections and messages that have come.
        self._arrivals = 0
        self._loop = asyncio.new_event_loop()
        self._stopped = self._loop.create_future()
        self._thread = start_thread("server", lambda: self._run(listener))

    def drop_connections(self) -> None:
        """Cut off every client that has a WebSocket. They can connect again."""
        for connection in list(self._connections):
            connection.drop()

    def later(self, seconds: float, action: Callable[[], None]) -> None:
        """Run an action on the server's thread, unless the server has closed by then."""

        def run() -> None:
            with suppress(Stopped):
                action()

        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._loop.call_later, seconds, run)

    def hold(
        self, method: str, params: Params, caller: Connection | None
    ) -> asyncio.Future[None] | None:
        """Give what a request must wait for, if anything. Other requests go on meanwhile."""
        return None

    def resume(self, turn: asyncio.Future[None]) -> None:
        """End the wait of a request that `hold` put off. Any thread may call it."""

        def end() -> None:
            if not turn.done():
                turn.set_result(None)

        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(end)

    def flush(self) -> None:
        """Return when each request that has come is answered or held, and all news is sent."""
        done = threading.Lock()
        done.acquire()

        def look(arrivals: int, turns: int) -> None:
            if arrivals != self._arrivals:
                self._loop.call_soon(look, self._arrivals, _TURNS_TO_BE_QUIET)
            elif turns:
                self._loop.call_soon(look, arrivals, turns - 1)
            else:
                done.release()

        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(look, -1, 0)
        while self._thread.is_alive() and not done.acquire(timeout=0.1):
            check_stop()

    def _answer(
        self, text: str | bytes, caller: Connection | None, *, may_hold: bool
    ) -> str | None:
        def call(method: str, params: Params) -> object:
            if may_hold and (turn := self.hold(method, params, caller)):
                raise Postponed(asyncio.shield(turn))
            return self._service(method, params, caller)

        self._arrivals += 1
        # A batch is answered in one go, as its first requests have had their effect.
        may_hold = may_hold and text.lstrip()[:1] not in ("[", b"[")
        return answer(text, call)

    async def _answer_later(self, text: str | bytes, caller: Connection, held: Postponed) -> None:
        await held.turn
        # Many held requests go on at once, and their replies must not all pile up.
        await caller.wait_for_room()
        if not caller.is_open:
            return
        try:
            if reply := self._answer(text, caller, may_hold=False):
                await caller.reply(reply)
        except (HangUp, Stopped):
            caller.drop()

    def wait(self) -> None:
        """Block until another thread closes the server, or until Ctrl-C."""
        # On Windows, Ctrl-C does not end a wait that has no timeout.
        while self._thread.is_alive():
            self._thread.join(0.2)

    def close(self) -> None:
        """Stop it. A request in hand ends at its next `check_stop`, and gets no answer."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._stopped.cancel)
        self._thread.stop(_SECONDS_TO_STOP)

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        handlers = web.Server(self._handle, access_log=None)
        server = await self._loop.create_server(handlers, sock=listener)
        await asyncio.wait([self._stopped])
        server.close()
        # A connection that was accepted a moment ago takes two turns to reach its handler.
        for _ in range(3):
            await asyncio.sleep(0)
        for handler in handlers.connections:
            if handler.transport is not None:
                handler.transport.abort()
        await handlers.shutdown(0.1)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self._arrivals += 1
        # A web page can reach loopback too: by its own origin, or by a name that it rebinds.
        origin = request.headers.get("Origin")
        if not is_loopback(f"//{request.headers.get('Host', '')}") or (
            origin is not None and not is_loopback(origin)
        ):
            return web.Response(status=403, text="The Host and the Origin must be loopback.\n")
        if request.path.rstrip("/") != self._path:
            return web.Response(status=404, text=f"JSON-RPC is at {self._path or '/'}.\n")
        websocket = web.WebSocketResponse(max_msg_size=MAX_REQUEST_SIZE, compress=False)
        if request.method == "GET" and websocket.can_prepare(request):
            await self._serve_websocket(request, websocket)
            return websocket
        response = await self._answer_http(request)
        if origin is not None:
            response.headers["Access-Control-Allow-Origin"] = origin
        return response

    async def _answer_http(self, request: web.BaseRequest) -> web.Response:
        if request.method == "OPTIONS":
            wanted = request.headers.get("Access-Control-Request-Headers", "Content-Type")
            allowed = {"Access-Control-Allow-Methods": "POST"}
            return web.Response(headers=allowed | {"Access-Control-Allow-Headers": wanted})
        if request.method != "POST":
            return web.Response(status=405, text="Use POST.\n", headers={"Allow": "POST"})
        try:
            body = await request.clone(client_max_size=MAX_REQUEST_SIZE).read()
            try:
                reply = self._answer(body, None, may_hold=True)
            except Postponed as held:
                await held.turn
                reply = self._answer(body, None, may_hold=False)
        except (HangUp, Stopped, ConnectionError):
            if request.transport is not None:
                request.transport.abort()
            reply = None
        return web.Response(status=204) if reply is None else web.json_response(text=reply)

    async def _serve_websocket(
        self, request: web.BaseRequest, websocket: web.WebSocketResponse
    ) -> None:
        connection = Connection(request)
        self._connections.add(connection)
        tasks = {asyncio.create_task(connection.send_all(websocket))}
        try:
            await websocket.prepare(request)
            async for message in websocket:
                try:
                    if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                        reply = self._answer(message.data, connection, may_hold=True)
                        if reply:
                            await connection.reply(reply)
                except Postponed as held:
                    task = asyncio.create_task(self._answer_later(message.data, connection, held))
                    tasks.add(task)
                    task.add_done_callback(tasks.discard)
                    if len(tasks) > _MOST_HELD:
                        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                connection.last_active = time.monotonic()
                if not connection.is_open:
                    raise HangUp
        except (HangUp, Stopped, ConnectionError):
            if request.transport is not None:
                request.transport.abort()
        finally:
            connection.is_open = False
            self._connections.discard(connection)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
