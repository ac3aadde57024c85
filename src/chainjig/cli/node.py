"""`chainjig node`: a chain on loopback, for any client."""

import contextlib
import gc
import importlib
import signal
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chainjig.cli.errors import refusing_bad_input

if TYPE_CHECKING:
    from chainjig.substrate.nodes.real import Node


@refusing_bad_input()
def node(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[SOURCE]",
            help="A runtime, a chain spec, `sample`, or a node's URL to fork. By default, the "
            "project's `runtime`.",
        ),
    ] = None,
    port: Annotated[int, typer.Option(help="0 picks a free one.")] = 9944,
    preset: Annotated[str | None, typer.Option(help="The runtime's genesis preset.")] = None,
    patch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="JSON to merge into the genesis config.")
    ] = None,
    block: Annotated[str | None, typer.Option(help="The number or hash to fork at.")] = None,
    block_time: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Build blocks on a timer, not when a client waits."),
    ] = None,
    archive: Annotated[bool, typer.Option("--archive", help="Serve every block's state.")] = False,
    subnet: Annotated[
        int | None, typer.Option(metavar="NETUID", help="Start with this Bittensor subnet.")
    ] = None,
    validators: Annotated[int | None, typer.Option(help="The subnet's; 1 by default.")] = None,
    miners: Annotated[int | None, typer.Option(help="The subnet's; 1 by default.")] = None,
    tempo: Annotated[int | None, typer.Option(help="The subnet's; 10 by default.")] = None,
    wallets: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For the neurons' wallets; by default a temporary one."),
    ] = None,
) -> None:
    """Run a Substrate chain on 127.0.0.1, until Ctrl-C."""
    # Starting up makes many objects and little garbage.
    gc.disable()
    from chainjig.core.errors import InputError
    from chainjig.core.files import read_json
    from chainjig.core.run import current_run
    from chainjig.substrate.nodes.real import Node

    if subnet is None and any(given is not None for given in (validators, miners, tempo, wallets)):
        raise InputError("--validators, --miners, --tempo and --wallets need --subnet NETUID.")
    # Much of this import and of loading a runtime is outside the GIL, so the two overlap.
    importing = threading.Thread(target=importlib.import_module, args=["aiohttp.web"])
    importing.start()
    start = int(block) if block and block.isdecimal() else block
    if source is None:
        from chainjig.core.settings import project_root
        from chainjig.substrate.project import Project

        project = Project(project_root())
        source, preset = project.needed_runtime("The node"), preset or project.settings.preset
        if start is None:
            start = project.block_of(source)
        archive = archive or project.settings.archive
    changes = read_json(patch, "A patch is like the genesis config.") if patch else None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        Node(source, preset, changes, block=start, archive=archive) as chain,
        contextlib.ExitStack() as cleanup,
    ):
        if subnet is not None:
            gc.enable()
            folder = wallets or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            _add_subnet(chain, subnet, validators, miners, tempo=tempo, folder=folder)
        chain.follow_the_clock()
        if block_time is not None:
            chain.start_timer(block_time)
        importing.join()
        server = chain.harness.serve(port)
        gc.freeze()
        gc.enable()
        for notice in current_run().take_notices():
            typer.echo(notice, err=True)
        typer.echo(f"{chain.metadata.runtime_version} at block {chain.head.number:,}.", err=True)
        typer.echo(chain.url)
        server.wait()


def _add_subnet(
    chain: "Node",
    netuid: int,
    validators: int | None,
    miners: int | None,
    *,
    tempo: int | None,
    folder: Path,
) -> None:
    """Create a subnet, write its neurons' wallets, and say what they are."""
    from chainjig.bittensor.subnet import Subnet
    from chainjig.substrate.scale.keys import Keypair

    # Other processes encrypt their commits to rounds of drand whose pulses this node cannot get.
    subnet = Subnet.create(
        chain,
        netuid=netuid,
        validators=1 if validators is None else validators,
        miners=1 if miners is None else miners,
        tempo=tempo,
        commit_reveal=False,
    )
    neurons = {"owner": subnet.owner} if isinstance(subnet.owner.hotkey, Keypair) else {}
    neurons |= {f"validator{n}": neuron for n, neuron in enumerate(subnet.validators, 1)}
    neurons |= {f"miner{n}": neuron for n, neuron in enumerate(subnet.miners, 1)}
    for name, neuron in neurons.items():
        neuron.write_wallet(folder, name)
    typer.echo(
        f"Subnet {netuid} has a tempo of {subnet.query('Tempo')}, and commit-reveal off. Its "
        f"wallets are in {folder}, each with the hotkey `default`:",
        err=True,
    )
    for name, neuron in neurons.items():
        typer.echo(f"  {name:<14}uid {neuron.uid:<5}{neuron.hotkey.ss58_address}", err=True)
