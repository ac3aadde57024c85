"""The codec against scalecodec, on the sample's metadata or that of a source; and the fake node.

Usage: python substrate_offline.py [SOURCE]
"""

import statistics
import sys
import tempfile
import time

from harness import Scratch, plot, report
from scalecodec.base import RuntimeConfigurationObject, ScaleBytes
from scalecodec.type_registry import load_type_registry_preset

from chainjig.substrate import Metadata

TESTS = 300


def seconds(action, count=1):
    start = time.process_time()
    for _ in range(count):
        action()
    return (time.process_time() - start) / count


def compare(name, ours, theirs, count, target):
    pairs = [(seconds(ours, count), seconds(theirs, count)) for _ in range(5)]
    we, they = map(statistics.median, zip(*pairs, strict=True))
    figure = f"{we * 1000:.3g} ms against {they * 1000:.4g}, {they / we:.0f} times as fast"
    plot(f"Substrate: {name}, against scalecodec", they / we)
    return report(f"{name}, against scalecodec", figure, f"{target} times", they / we >= target)


def load_with_scalecodec(data):
    config = RuntimeConfigurationObject(ss58_format=42)
    config.update_type_registry(load_type_registry_preset("core"))
    metadata = config.create_scale_object("MetadataVersioned", data=ScaleBytes(bytearray(data)))
    metadata.decode()
    config.add_portable_registry(metadata)
    return config


def codec(source):
    # scalecodec reads no newer version.
    data = Metadata.load(source).as_version(14)
    yield compare(
        "loading metadata", lambda: Metadata(data), lambda: load_with_scalecodec(data), 1, 5
    )
    ours, theirs = Metadata(data), load_with_scalecodec(data)
    account = ours.storage("System", "Account").item
    stored = bytes(range(len(account.default)))
    kind = theirs.get_decoder_class(f"scale_info::{account.value_type}")

    def decode_theirs():
        return kind(data=ScaleBytes(bytearray(stored)), runtime_config=theirs).decode()

    assert decode_theirs() == ours.decode(account.value_type, stored)
    yield compare(
        "decoding System.Account",
        lambda: ours.decode(account.value_type, stored),
        decode_theirs,
        2000,
        3,
    )


def fake_node(scratch, source):
    (scratch.folder / "metadata.scale").write_bytes(Metadata.load(source).data)
    scratch.write("pyproject.toml", '[tool.chainjig.substrate]\nmetadata = "metadata.scale"\n')
    first = "def test_first(fake_node):\n    assert fake_node.url\n"
    for name, fixture, body in (("served", "fake_node", "fake_node.url"), ("empty", "", "True")):
        tests = (f"def test_{n}({fixture}):\n    assert {body}\n" for n in range(TESTS))
        scratch.write(f"test_{name}.py", first + "".join(tests))
    runs = [(sys.executable, f"test_{name}.py") for name in ("served", "empty")]
    served, empty, _ = scratch.compare(*runs, rounds=5)
    each = (served - empty) / TESTS * 1000
    yield report("a fresh fake_node, with its server", f"{each:.1f} ms", "under 5 ms", each < 5)


if __name__ == "__main__":
    source = sys.argv[1] if sys.argv[1:] else "sample"
    with tempfile.TemporaryDirectory() as folder:
        results = [*codec(source), *fake_node(Scratch(folder), source)]
    sys.exit(not all(results))
