"""Real metadata, fixtures and runtimes. They come from packages, and are kept in the cache."""

import functools
import hashlib
import io
import json
import re
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner
from websockets.sync.client import connect

from chainjig.bittensor.sdk import cache_variables
from chainjig.cli import app
from chainjig.core.cache import cached
from chainjig.core.npm import Package
from chainjig.substrate import FakeNode, Keypair, Metadata, Node
from chainjig.substrate.client import Client
from chainjig.substrate.scale.extrinsics import Terms
from chainjig.substrate.scale.hashing import Hasher
from chainjig.substrate.scale.registry import Field, Kind, Type, Variant

SDK = "bittensor-11.3.0"
SDK_SHA256 = "8ce05029a712866048c6cf3e3d5df1592ac896175f5b4227f63044b7e7b7edb3"
TYPES_SUPPORT = Package(
    "@polkadot/types-support",
    "16.5.6",
    integrity="sha512-Hqpa/hCvXZXUTUiJMAE55UXpzAeCVLaFlzzXQXLkne0vhmv3/JkWcBnX755a/b9+C4b3MKEz2i0tSKLsa3DldA==",
)
RELAY_METADATA = [
    "v14/kusama",
    "v14/polkadot",
    "v15/asset-hub-kusama",
    "v15/asset-hub-polkadot",
    "v15/kusama",
    "v15/polkadot",
    "v16/substrate",
]


@pytest.fixture(autouse=True)
def sdk_caches(tmp_path, monkeypatch):
    for name, value in cache_variables(tmp_path / "sdk caches").items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def sdk_source(tmp_path_factory):
    """The bittensor SDK's source distribution, unpacked."""

    def download():
        with tempfile.TemporaryDirectory() as folder:
            command = ["download", "--no-deps", "--no-binary", "bittensor", SDK.replace("-", "==")]
            subprocess.run([sys.executable, "-m", "pip", *command], cwd=folder, check=True)
            return Path(folder, f"{SDK}.tar.gz").read_bytes()

    archive = cached(f"tests/{SDK}", download)
    assert hashlib.sha256(archive).hexdigest() == SDK_SHA256
    folder = tmp_path_factory.mktemp("sdk")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
    return folder / SDK


@pytest.fixture(scope="session")
def sdk_golden(sdk_source):
    return sdk_source / "tests/fixtures/golden.json"


@pytest.fixture(scope="session")
def sdk_corpus(sdk_source):
    return sdk_source / "tests/fixtures/shape_corpus/corpus.json"


@pytest.fixture(scope="session")
def subtensor(sdk_golden):
    """Subtensor 461's metadata, in version 15."""
    return Metadata.load(sdk_golden)


@pytest.fixture(scope="session")
def packaged_metadata():
    """Hex, by names such as `v15/polkadot`."""
    with tarfile.open(fileobj=io.BytesIO(TYPES_SUPPORT.tarball())) as tar:
        return {
            name[1]: re.search(rb"0x\w+", tar.extractfile(member).read())[0]
            for member in tar
            if (name := re.fullmatch(r"package/metadata/(.*)-hex\.js", member.name))
        }


@pytest.fixture(scope="session", params=RELAY_METADATA)
def other_metadata(request, packaged_metadata):
    return Metadata.load(packaged_metadata[request.param])


@pytest.fixture
def node():
    with Node("sample") as node:
        yield node


@pytest.fixture
def fake(subtensor):
    with FakeNode(subtensor) as node:
        yield node


@pytest.fixture
def rpc(request):
    """Gives a function that sends requests to a node."""

    def connect(url):
        client = Client(url, retries=False)
        request.addfinalizer(client.close)
        return client.request

    return connect


@pytest.fixture
def chainjig():
    def run(*args):
        result = CliRunner().invoke(app, ["substrate", *map(str, args)])
        assert isinstance(result.exception, SystemExit | None), result.exception
        return result

    return run


@pytest.fixture
def settings(project):
    def write(**values):
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in values.items())
        project("pyproject.toml", "[tool.chainjig.substrate]\n" + "".join(lines))

    return write


class Edit:
    """Real metadata with something changed."""

    def __init__(self, metadata):
        self.metadata, self.model = metadata, metadata.model

    def done(self):
        return Metadata(Metadata(self.model).data)

    def type(self, type_id, **changes):
        types = list(self.model.types)
        types[type_id] = types[type_id]._replace(**changes)
        self.model = self.model._replace(types=tuple(types))
        return self

    def new_type(self, *args, **parts):
        self.model = self.model._replace(types=(*self.model.types, Type(*args, **parts)))
        return len(self.model.types) - 1

    def pallet(self, pallet, /, **changes):
        changed = self.model.pallets[pallet]._replace(**changes)
        self.model = self.model._replace(pallets=self.model.pallets | {pallet: changed})
        return self

    def storage(self, pallet, item, /, **changes):
        storage = self.model.pallets[pallet].storage
        return self.pallet(pallet, storage=storage | {item: storage[item]._replace(**changes)})

    def variant(self, pallet, enum, variant, /, **changes):
        type_id = getattr(self.model.pallets[pallet], f"{enum}_type")
        old = self.model.types[type_id].variants
        new = [v._replace(**changes) if v.name == variant else v for v in old]
        return self.type(type_id, variants=tuple(v for v in new if v.name is not None))

    def add_call(self, pallet, name, fields=(), docs=(), number=200):
        type_id = self.model.pallets[pallet].calls_type
        added = Variant(name, tuple(fields), number, docs)
        return self.type(type_id, variants=(*self.model.types[type_id].variants, added))

    def newtype_key(self, pallet, item, name):
        old = self.model.pallets[pallet].storage[item].key_type
        wrapper = self.new_type(Kind.COMPOSITE, ("common", name), fields=(Field(None, old),))
        return self.storage(pallet, item, key_type=wrapper)


@pytest.fixture
def edit(subtensor):
    return functools.partial(Edit, subtensor)


class Socket:
    """A WebSocket on which replies and notifications are read in the order that they come."""

    def __init__(self, connection):
        self.connection = connection

    def ask(self, method, *params):
        self.connection.send(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        )
        reply = json.loads(self.connection.recv(10))
        assert reply.get("id") == 1, reply
        return reply.get("error") or reply["result"]

    def news(self):
        return json.loads(self.connection.recv(10))["params"]["result"]


@pytest.fixture
def socket_to():
    with ExitStack() as stack:
        yield lambda node: Socket(stack.enter_context(connect(node.url, proxy=None, max_size=None)))


@pytest.fixture
def signed():
    """A remark, signed for any node. `terms` replace the right ones."""

    def sign(node, signer="//Alice", text=b"hi", **terms):
        version, keypair = node.metadata.runtime_version, Keypair.from_uri(signer)
        genesis = bytes.fromhex(node.genesis_hash[2:])
        right = {
            "genesis_hash": genesis,
            "spec_version": version.spec_version,
            "transaction_version": version.transaction_version,
            "nonce": node.nonce(signer),
        }
        call = node.metadata.encode_call("System", "remark", [text])
        return "0x" + node.metadata.extrinsics.sign(call, keypair, Terms(**right | terms)).hex()

    return sign


@pytest.fixture
def bittensor_client():
    """It knows no endpoint but the one given."""

    def client(url):
        import bittensor

        return bittensor.Client(url, fallback_endpoints=[], archive_endpoints=[])

    return client


@pytest.fixture
def wallet():
    """Alice's, in the SDK's own key type."""
    from bittensor.keyfiles import Keypair

    cold, hot = map(Keypair.create_from_uri, ("//Alice", "//Alice//hot"))
    return SimpleNamespace(coldkey=cold, coldkeypub=cold, hotkey=hot)


@pytest.fixture(params=["fake", "node"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def renumbered(subtensor):
    """Subtensor 461, with other numbers for its types."""
    model, last = subtensor.model, len(subtensor.model.types) - 1

    def flip(value, name=""):
        if name == "params":
            return tuple((param, flip(type_id, "type")) for param, type_id in value)
        if hasattr(value, "_fields") and not isinstance(value, Hasher):
            return type(value)(*map(flip, value, value._fields))
        if isinstance(value, dict):
            return {key: flip(item) for key, item in value.items()}
        if type(value) is tuple:
            return tuple(flip(item, name) for item in value)
        is_id = value is not None and name.endswith(("type", "inner", "output"))
        return last - value if is_id else value

    return Metadata(Metadata(flip(model._replace(types=model.types[::-1]))).data)
