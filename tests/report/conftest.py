"""One project whose run has something of each kind to report, and a browser for its page."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
PROMPT = "answer = gl.nondet.exec_prompt("
BROWSERS = "chromium", "chromium-browser", "google-chrome"
KEY = "sk-9f8e7d6c5b4a39281706f5e4"
UNUSED_KEY = "nv-1a2b3c4d5e6f7a8b"
BEARER = "bt-7c8d9e0f1a2b3c4d"
TEST_KEY, PHRASE = "tk-5e6f7a8b9c0d1e2f", "made up words of a wallet"
MARKUP = '</template></script><img src=x onerror="document.title=1"><b id="planted">{{ 7*7 }}'
TESTS = f"""
import os
import pytest
from chainjig.ton import to_nano

SERVICE_KEY = "{TEST_KEY}"

def claim(direct_vm, direct_deploy, task="Write the docs", url="https://example.com/", **answers):
    direct_vm.mock_web("example", {{"body": "The docs"}})
    direct_vm.mock_llm("Is the task done", **answers)
    direct_deploy("contracts/bounty.py", task).claim(url)

def test_paid(direct_vm, direct_deploy):
    claim(direct_vm, direct_deploy, leader={{"done": True}}, validators=[{{"done": True}}] * 2)

def test_refused(direct_vm, direct_deploy):
    claim(direct_vm, direct_deploy, leader={{"done": False}}, validators=[{{"done": False}}])

def test_outvoted(direct_vm, direct_deploy):
    claim(direct_vm, direct_deploy, leader={{"done": True}}, validators=[{{"done": False}}] * 2)

@pytest.mark.parametrize("text", [{MARKUP!r}])
def test_markup(direct_vm, direct_deploy, text):
    direct_deploy("contracts/bounty.py", text)
    print(text, "\\x1b[2J\\ud800".encode(errors="backslashreplace").decode())
    pytest.fail(text)

def test_key(direct_vm, direct_deploy):
    url = "https://example.com/?api_key={KEY}"
    print(SERVICE_KEY, os.environ["WALLET_MNEMONIC"])
    headers = ["Bearer {BEARER}"]
    no = {{"done": False}}
    claim(direct_vm, direct_deploy, url=url, leader=no, validators=[no])

def test_bounce(ton):
    admin, bob = ton.treasury("admin"), ton.treasury("bob")
    code = ton.compile("contracts/token/wallet.tolk")
    minter = ton.deploy("contracts/token/minter.tolk", {{"admin": admin, "walletCode": code}})
    wallet = ton.at(minter.get.walletAddress(bob), code, name="wallet")
    mint = minter.messages.Mint(to=bob, amount=100)
    admin.send(minter, mint, value=to_nano("0.1"))
    bob.send(wallet, wallet.messages.SetOpen(open=False), value=to_nano("0.1"))
    admin.send(minter, mint, value=to_nano("0.1"))

@pytest.mark.skip(reason="not today")
def test_skipped(): pass
"""


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """A run on two workers, with coverage, after a change that makes each claim cost more."""
    root = tmp_path_factory.mktemp("reported")
    for chain in ("genlayer", "ton"):
        shutil.copytree(EXAMPLES / chain / "contracts", root / "contracts", dirs_exist_ok=True)
    bounty = root / "contracts/bounty.py"
    bounty.write_text(f"{bounty.read_text()}\n# {MARKUP} {KEY}\nAPI_KEY: str = '{UNUSED_KEY}'\n")
    (root / "test_all.py").write_text(TESTS)
    (root / "pytest.ini").touch()

    def run(*options):
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *options]
        env = os.environ | {"WALLET_MNEMONIC": PHRASE}
        return subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)

    assert run("--costs=update", "-k", "test_paid").returncode == 0
    bounty.write_text(
        bounty.read_text().replace(PROMPT, f'gl.nondet.exec_prompt("Is the task done"); {PROMPT}')
    )
    reports = "--chain-report=out/run.json", "--chain-report=out/run.html"
    result = run("-n2", "--cov=contracts", "--cov-branch", "--costs=check", *reports)
    assert result.returncode == 1, result.stdout + result.stderr
    data = json.loads((root / "out/run.json").read_text())
    tests = {test["id"].partition("::")[2].partition("[")[0]: test for test in data["tests"]}
    return SimpleNamespace(
        root=root,
        output=result.stdout,
        data=data,
        tests=tests,
        keys=(KEY, UNUSED_KEY, TEST_KEY, PHRASE, BEARER),
        markup=MARKUP,
    )


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        pytest.skip(f"needs one of {', '.join(BROWSERS)}")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        options = ["--disable-background-networking", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program, args=options)


@pytest.fixture
def open_page(browser):
    """Opens a file with the network off. A script's error or any other request fails the test."""
    problems = []
    with browser.new_context(offline=True) as context:

        def open_page(path):
            page = context.new_page()
            page.set_default_timeout(20_000)
            page.on("pageerror", lambda error: problems.append(error))
            page.on("console", lambda message: problems.append(message.text))
            page.on("request", lambda sent: sent.url == path.as_uri() or problems.append(sent.url))
            page.goto(path.as_uri())
            return page

        yield open_page
    assert problems == []
