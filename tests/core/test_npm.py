import base64
import dataclasses
import hashlib
import sys
import tarfile

import pytest

from chainjig.core.errors import ChainjigError
from chainjig.core.npm import Package, installed_package

# The arguments are: pack, the package, --ignore-scripts, --pack-destination, the folder.
PACK = 'echo "$2 $3" >> calls; /bin/cp packed.tgz "$5"'


@pytest.fixture
def npm(project, tmp_path, monkeypatch):
    """There is no npm until this is called with the body of one."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "venv/python"))

    def install(body, folder="bin", shell="/bin/sh"):
        project(f"{folder}/npm", f"#!{shell}\n{body}\n").chmod(0o755)

    return install


@pytest.fixture
def package(project, tmp_path):
    with tarfile.open("packed.tgz", "w:gz") as archive:
        archive.add(project("a.js", "text"), "package/dist/a.js")
    checksum = hashlib.sha512((tmp_path / "packed.tgz").read_bytes()).digest()
    return Package("@my/tool", "1.2.3", integrity=f"sha512-{base64.b64encode(checksum).decode()}")


def refusal(package):
    with pytest.raises(ChainjigError) as caught:
        package.read("dist/a.js")
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_package_is_downloaded_once_with_progress(npm, package, tmp_path, capsys):
    npm(PACK)
    assert [package.read("dist/a.js"), package.read("dist/a.js")] == [b"text", b"text"]
    assert (tmp_path / "calls").read_text() == "@my/tool@1.2.3 --ignore-scripts\n"
    assert capsys.readouterr() == ("", "chainjig: Downloading @my/tool 1.2.3...\n")
    with pytest.raises(FileNotFoundError):
        package.read("dist/b.js")


def test_npm_is_also_found_beside_the_interpreter(npm, package):
    npm(PACK, folder="venv")
    assert package.read("dist/a.js") == b"text"


def test_a_project_that_asks_for_pnpm_does_not_stop_npm(npm, package):
    """npm 11 checks `devEngines` before any command, and only --force makes that a warning."""
    npm(f'case " $* " in *" --force "*) {PACK};; *) echo "code EBADDEVENGINES" >&2;; esac')
    assert package.read("dist/a.js") == b"text"


def test_a_damaged_tarball_is_downloaded_again(npm, package, cache, tmp_path):
    npm(PACK)
    package.tarball()
    (cache / "npm/my-tool-1.2.3").write_bytes(b"junk")
    assert package.read("dist/a.js") == b"text"
    assert len((tmp_path / "calls").read_text().splitlines()) == 2


def test_no_npm_says_what_to_run(npm, package):
    assert refusal(package) == (
        "@my/tool 1.2.3 is not in the cache, and there is no npm to fetch it: install Node.js or "
        "the `node` extra of chainjig, then run `chainjig fetch`."
    )


def test_a_failing_npm_gives_its_code_and_nothing_else_of_its_words(npm, package):
    npm("echo 'npm error code ENOTFOUND\nnpm error private words' >&2; exit 1")
    assert refusal(package) == (
        "@my/tool 1.2.3 is not in the cache, and npm could not fetch it (ENOTFOUND): "
        "run `chainjig fetch` when you are online."
    )


def test_an_npm_that_does_not_start_is_named(npm, package):
    npm("", shell="/no/such/shell")
    assert "bin/npm does not start" in refusal(package)


def test_a_tarball_with_another_hash_is_refused_and_not_kept(npm, package, cache):
    npm(PACK)
    other = dataclasses.replace(package, integrity="sha512-other")
    assert "does not have the published hash" in refusal(other)
    assert not (cache / "npm/my-tool-1.2.3").exists()
    package.tarball()
    assert "does not have the published hash" in refusal(other)


def test_the_nearest_installed_copy_is_used(project, tmp_path):
    project("node_modules/@my/tool/package.json", '{"version": "1.0.0"}')
    project("app/node_modules/@my/tool/package.json", '{"version": "2.0.0"}')
    file = project("app/node_modules/@my/tool/a.js", "one")
    found = installed_package("@my/tool", tmp_path / "app/tests")
    assert (str(found), found.read("a.js")) == ("@my/tool 2.0.0", b"one")
    before = found.fingerprint("a.js")
    file.write_text("two")
    assert found.fingerprint("a.js") != before
    assert installed_package("@my/other", tmp_path) is None


@pytest.mark.parametrize("manifest", ["", "{}", "[]"])
def test_a_broken_manifest_is_named(project, tmp_path, manifest):
    project("node_modules/tool/package.json", manifest)
    with pytest.raises(ChainjigError, match=r"^node_modules/tool/package.json gives no version"):
        installed_package("tool", tmp_path)
