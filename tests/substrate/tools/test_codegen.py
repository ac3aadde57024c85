import ast
import asyncio
import importlib
import subprocess
import sys
from pathlib import Path

import pytest
from substrateinterface import Keypair, SubstrateInterface

from chainjig.substrate import Metadata
from chainjig.substrate.scale.registry import Field
from chainjig.substrate.tools.bindings.emit import binding_files

BOB = "5FHneW46xGXgs5mUiveU4sbTyGBzmstUspZC92UhjJM694ty"
ODD_NAMES = [
    *("class", "None", "r#type", "1st", "", "a b", "a-b", "a_b", "é", "__init__", "_base", "int"),
    *("staticmethod", "x=print('run')", "a\nprint('run')", "'''", '"""', "\\", "\0"),
]


@pytest.fixture
def generate(chainjig, project, monkeypatch, tmp_path):
    """Writes the package `chain`, and imports it."""

    def generate(metadata):
        source = project("metadata.scale", metadata.data)
        assert chainjig("codegen", source, "--out", "chain").exit_code == 0
        return importlib.import_module("chain")

    monkeypatch.syspath_prepend(tmp_path)
    yield generate
    for name in [name for name in sys.modules if name.split(".")[0] == "chain"]:
        del sys.modules[name]


@pytest.fixture
def odd(edit, subtensor):
    changed, number = edit(), subtensor.storage("SubtensorModule", "Tempo").item.value_type
    docs = ('"""', "'''; print('run') #", "\\", "\n\rprint('run')")
    for index, name in enumerate(ODD_NAMES):
        fields = [Field(other, number) for other in ODD_NAMES if other]
        changed.add_call("Balances", name, fields, docs, number=100 + index)
    changed.storage("SubtensorModule", "Tempo", name="from", docs=docs)
    changed.variant("Balances", "errors", "Expendability", name="')\nprint('run')#", docs=docs)
    changed.variant("Balances", "events", "Transfer", name="lambda", docs=docs)
    changed.type(subtensor.storage("System", "Account").item.value_type, path=("import os",))
    return changed.pallet("Sudo", name="print('run')").done()


def test_bindings_pass_strict_mypy_and_catch_a_wrong_argument(
    project, subtensor, odd, packaged_metadata, kept_folder
):
    others = (Metadata.load(packaged_metadata[n]) for n in ("v14/kusama", "v15/asset-hub-polkadot"))
    for number, metadata in enumerate((subtensor, odd, *others)):
        for path, content in binding_files(metadata, Path(f"chain{number}")).items():
            project(path, content)
    project(
        "program.py",
        "from chain0 import calls, storage\n"
        "calls.Balances.transfer_keep_alive('address', 5)\n"
        "tempo: int = storage.SubtensorModule.Tempo.typed(5)\n"
        "calls.Balances.transfer_keep_alive('address', '5')\n"
        "storage.SubtensorModule.Tempo('one')\n",
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--no-error-summary", "."]
    command += ["--cache-dir", kept_folder("mypy")]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert [line.split(": ")[0] for line in output.splitlines()] == ["program.py:4", "program.py:5"]


def test_every_packaged_metadata_gives_bindings(generate, other_metadata):
    call = generate(other_metadata).calls.System.remark(b"hi")
    assert other_metadata.decode_call(other_metadata.encode_call(*call)).params == {"remark": "hi"}


def test_metadata_text_stays_text(generate, odd, capsys):
    chain = generate(odd)
    calls = [getattr(chain.calls.Balances, name) for name in vars(chain.calls.Balances)]
    made = [
        f(*range(18))
        for f in calls
        if getattr(f, "__code__", None) and f.__code__.co_argcount == 18
    ]
    assert {call.function for call in made} == set(ODD_NAMES)
    assert all(odd.encode_call(*call)[2:6] == b"\0\0\1\0" for call in made)
    assert chain.storage.SubtensorModule.from_(1) == ("SubtensorModule", "from", [1])
    assert capsys.readouterr().out == ""
    for path in Path("chain").glob("*.py"):
        names = {getattr(node, "id", None) for node in ast.walk(ast.parse(path.read_text()))}
        assert "print" not in names


def test_renumbered_types_change_no_file(subtensor, renumbered):
    assert renumbered.data != subtensor.data
    assert binding_files(renumbered, Path("none")) == binding_files(subtensor, Path("none"))


def test_the_output_does_not_depend_on_the_process(project, monkeypatch):
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        command = Path(sys.executable).with_name("chainjig"), "substrate", "codegen", "sample"
        subprocess.run([*command, "--out", seed], check=True)
    one, two = ([path.read_bytes() for path in sorted(Path(n).iterdir())] for n in "12")
    assert one == two
    assert all(b"DO NOT EDIT" in content[:80] for content in one)


def test_bittensor_takes_the_bindings(generate, fake, bittensor_client, wallet):
    chain = generate(fake.metadata)
    fake.seed("SubtensorModule", "Tempo", [1], 99)
    fake.seed_runtime("SwapRuntimeApi", "current_alpha_price", 5)

    async def program():
        async with bittensor_client(fake.url) as client:
            assert await client.query(chain.storage.SubtensorModule.Tempo, [1]) == 99
            assert await client.constant(chain.constants.Balances.ExistentialDeposit) == 500
            price = chain.runtime_apis.SwapRuntimeApi.current_alpha_price
            assert await client.runtime(price, [1]) == 5
            await client.submit_call(chain.calls.Balances.transfer_keep_alive(BOB, 7), wallet)

    asyncio.run(program())
    assert fake.last_call.params == {"dest": BOB, "value": 7}


def test_substrate_interface_takes_the_bindings(generate, node):
    chain = generate(node.metadata)
    with SubstrateInterface(node.url) as substrate:
        call = substrate.compose_call(*chain.calls.Balances.transfer(BOB, 7))
        extrinsic = substrate.create_signed_extrinsic(call, Keypair.create_from_uri("//Dave"))
        receipt = substrate.submit_extrinsic(extrinsic, wait_for_inclusion=True)
        (transfer,) = chain.events.Balances.Transfer.find(receipt.triggered_events)
        account = substrate.query(*chain.storage.System.Account(BOB))
    assert 7 in (transfer.values() if isinstance(transfer, dict) else transfer)
    assert account["data"]["free"] == node.balance(BOB)
    assert chain.errors.Balances.KeepAlive[:3] == ("Balances", "KeepAlive", (10, 4))


def test_no_file_of_the_users_is_lost(chainjig, project):
    notes, mine = project("chain/notes.py", "mine"), project("chain/types.py", "mine")
    refused = chainjig("codegen", "sample", "--out", "chain")
    assert (refused.exit_code, "types.py is not generated" in refused.stderr) == (2, True)
    assert sorted(Path("chain").absolute().iterdir()) == [notes, mine]
    mine.unlink()
    assert (chainjig("codegen", "sample", "--out", "chain").exit_code, notes.exists()) == (0, True)


def test_an_interrupted_run_leaves_the_old_bindings(chainjig, project, sdk_golden, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in Path("chain").iterdir()}

    def write_until_interrupted(path, content, write=Path.write_bytes):
        write(path, content[:100])
        if b"_base.Event((" in content:
            raise KeyboardInterrupt

    chainjig("codegen", "sample", "--out", "chain")
    old = contents()
    monkeypatch.setattr(Path, "write_bytes", write_until_interrupted)
    assert chainjig("codegen", sdk_golden, "--out", "chain").exit_code != 0
    assert contents() == old
