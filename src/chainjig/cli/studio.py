"""`chainjig studio`: serves the embedded GenLayer network."""

import enum
import signal
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from chainjig.cli.errors import refusing_bad_input
from chainjig.core.errors import printable
from chainjig.core.run import Run
from chainjig.core.secrets import hide
from chainjig.genlayer.extra import require
from chainjig.genlayer.options import DEFAULT_SAMPLES, DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from chainjig.server.jsonrpc import Params
    from chainjig.server.loopback import Server


class Nondet(enum.StrEnum):
    """The sources of the LLM and web answers that are not mocked."""

    REPLAY = "replay"
    RECORD = "record"
    LIVE = "live"


@refusing_bad_input()
def studio(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 4000,
    finality_window: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long appeals stay open.")
    ] = 1.0,
    time_limit: Annotated[
        float, typer.Option(min=0.01, metavar="SECONDS", help="CPU time for one node's run.")
    ] = 5.0,
    nondet: Annotated[
        Nondet, typer.Option(help="The source of unmocked answers. Recordings are in ./recordings.")
    ] = Nondet.REPLAY,
    nondet_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model to ask under record and live.")
    ] = None,
    nondet_samples: Annotated[
        int, typer.Option(min=1, metavar="N", help="Answers to record for each prompt.")
    ] = DEFAULT_SAMPLES,
    nondet_timeout: Annotated[
        float, typer.Option(min=0.001, metavar="SECONDS", help="For an LLM or a page.")
    ] = DEFAULT_TIMEOUT,
) -> None:
    """Serve a GenLayer network on loopback.

    It is for genlayer-py, genlayer-js and front ends.
    """
    run = Run(
        nondet=nondet.value,
        nondet_model=nondet_model,
        nondet_samples=nondet_samples,
        nondet_timeout=nondet_timeout,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with run, suppress(KeyboardInterrupt):
        server = _start(run, port, finality_window, time_limit)
        typer.echo(f"http://127.0.0.1:{server.port}/api")
        typer.echo("Its state is in memory only. Press Ctrl-C to stop.", err=True)
        server.wait()


def _start(run: Run, port: int, finality_window: float, time_limit: float) -> "Server":
    require("rlp", "chainjig studio")
    require("eth_abi", "chainjig studio")
    from chainjig.genlayer.studio.rpc import Studio
    from chainjig.server.loopback import Server

    network, told = Studio(run, shared=True), set[str]()
    network.call("sim_setFinalityWindowTime", [finality_window])
    network.call("chainjig_setTimeLimit", [time_limit])

    def serve(method: str, params: "Params", connection: object) -> object:
        try:
            return network.serve(method, params)
        finally:
            for text in run.take_notices().keys() - told:
                told.add(text)
                typer.echo(f"note: {printable(hide(text))}", err=True)

    server = Server(serve, port=port, path="/api")
    run.cleanup.callback(server.close)
    return server
