import base64
import json

import pytest
import wasmtime

from chainjig.ton.errors import EngineError
from chainjig.ton.packages import SANDBOX, TOLK, sandbox_package, tolk_package
from chainjig.ton.tolk.compiler import Compiler
from chainjig.ton.tvm.config import load_config

CHOICES = "Choose one of 0.99.0, 1.0.0, 1.1.0, 1.2.0, 1.3.0, 1.4.2 with --tolk"
EMPTY_MODULE = base64.b64encode(wasmtime.wat2wasm("(module)")).decode()


@pytest.fixture
def manifest(project):
    def write(name, version):
        return project(f"node_modules/{name}/package.json", json.dumps({"version": version})).parent

    return write


@pytest.mark.parametrize(
    ("wanted", "version"),
    [(None, "1.4.2"), ("1", "1.4.2"), ("v1.2", "1.2.0"), ("0.99.0", "0.99.0")],
)
def test_a_version_may_be_given_in_part(tmp_path, wanted, version):
    assert tolk_package(tmp_path, wanted).version == version


def test_the_projects_compiler_is_used_unless_another_is_asked_for(tmp_path, manifest):
    folder = manifest(TOLK, "1.4.1")
    found = [tolk_package(tmp_path / "app", wanted).folder for wanted in (None, "1.4", "1.4.2")]
    assert found == [folder, folder, None]


def test_the_projects_tvm_is_used_unless_it_is_too_old(tmp_path, manifest):
    manifest(SANDBOX, "0.40.0")
    assert (sandbox_package(tmp_path).version, sandbox_package(tmp_path).folder) == ("0.41.0", None)
    folder = manifest(SANDBOX, "0.44.0")
    assert sandbox_package(tmp_path).folder == folder


@pytest.mark.parametrize("wanted", ["0.13", "0.9", "1.4.9", "latest"])
def test_an_unknown_version_is_refused_with_those_we_know(tmp_path, wanted):
    with pytest.raises(EngineError, match=f"^Cannot host {TOLK} {wanted}: .*{CHOICES}"):
        tolk_package(tmp_path, wanted)


def test_an_installed_compiler_of_another_language_is_refused(tmp_path, manifest):
    manifest(TOLK, "2.0.0")
    with pytest.raises(EngineError, match=f"{TOLK} 2.0.0 in node_modules/{TOLK}: .*{CHOICES}"):
        tolk_package(tmp_path)


@pytest.mark.parametrize(
    ("wasm", "glue", "reason"),
    [
        (None, "", "it has no tolkfiftlib.wasm.js"),
        ("", "", "dist/tolkfiftlib.wasm.js does not hold what it used to"),
        ("AGFzbQEAAAD/////", "", "wasmtime refuses it"),
        ("AGFzbQEAA", "", "dist/tolkfiftlib.wasm.js does not hold what it used to"),
        (EMPTY_MODULE, b"\xff", "its glue has no table of imports"),
        (EMPTY_MODULE, "var wasmImports={}", "it does not export wasmMemory"),
    ],
)
def test_a_build_that_we_cannot_host_is_refused_by_name(
    project, tmp_path, manifest, unshare, wasm, glue, reason
):
    unshare("wasm")
    manifest(TOLK, "1.4.7")
    files = {"tolkfiftlib.js": glue, "stdlib.tolk.js": "", "tolkfiftlib.wasm.js": wasm}
    for name, content in files.items():
        if content is not None:
            project(f"node_modules/{TOLK}/dist/{name}", content)
    with pytest.raises(EngineError, match=f"^Cannot host {TOLK} 1.4.7 in .*: {reason}.*{CHOICES}"):
        Compiler(tolk_package(tmp_path)).compile(project("a.tolk", ""))


def test_a_tvm_that_we_cannot_host_is_refused_by_name(tmp_path, manifest):
    manifest(SANDBOX, "0.50.0")
    with pytest.raises(EngineError, match=f"^Cannot host {SANDBOX} 0.50.0 .*Install version 0.41"):
        load_config(sandbox_package(tmp_path), None)
