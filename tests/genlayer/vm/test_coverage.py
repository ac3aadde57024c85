"""coverage.py traces contracts itself. These hold that the engine leaves it able to."""

import json
import re
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("own_cache")

CONTRACT = """
class Oracle(gl.Contract):  # ran
    said: str  # ran

    def __init__(self):  # ran
        self.said = ""  # ran

    @gl.public.write  # ran
    def ask(self, question: str):  # ran
        if not question:  # ran 1/2
            raise gl.vm.UserError("Ask something")  # missed

        def leader():  # ran
            try:  # ran
                return int(gl.nondet.exec_prompt(question))  # ran
            except:  # ran
                return 0  # ran

        def validator(result):  # ran
            if isinstance(result, gl.vm.Return):  # ran 1/2
                return result.calldata == leader()  # ran
            return False  # missed

        self.said = str(gl.vm.run_nondet_unsafe(leader, validator))  # ran

    @gl.public.view  # ran
    def last(self) -> str:  # ran
        try:  # missed
            return self.said  # missed
        except:  # missed
            return ""  # missed
"""
TESTS = {
    "direct": """
def test_ask(direct_vm, direct_deploy):
    direct_vm.mock_llm("", "many")
    direct_deploy("contracts/oracle.py").ask("How many?")
""",
    "Studio": """
from pathlib import Path
from gltest import get_contract_factory, get_validator_factory

def test_ask(gl_client):
    create = get_validator_factory().create_mock_validator
    validators = [create({"nondet_exec_prompt": {"": "many"}}).to_dict()] * 5
    oracle = get_contract_factory("Oracle").deploy()
    oracle.ask(args=["How many?"]).transact(transaction_context={"validators": validators})
    # Code that is in no file must not trouble the report.
    gl_client.deploy_contract(code=Path("contracts/oracle.py").read_text() + "# Changed.")
""",
}


@pytest.mark.parametrize("mode", TESTS)
def test_a_contract_has_its_lines_and_branches(pytester, source, mode):
    if mode == "Studio":
        pytest.importorskip("genlayer_py")
    text = source(CONTRACT).replace("import *", "import *  # ran")
    if sys.version_info >= (3, 14):
        # There a bare annotation compiles to nothing, so coverage.py does not count it.
        text = text.replace("said: str  # ran", "said: str")
    pytester.makepyfile(**{"contracts/oracle": text, "test_it": TESTS[mode]})

    result = pytester.runpytest_subprocess("--cov", "--cov-branch", "--cov-report=json")

    result.assert_outcomes(passed=1, warnings=0)
    files = json.loads(Path("coverage.json").read_text())["files"]
    assert list(files) == ["contracts/oracle.py", "test_it.py"]

    def marked(pattern):
        return [at for at, line in enumerate(text.split("\n"), 1) if re.search(pattern, line)]

    found = files["contracts/oracle.py"]
    assert found["executed_lines"] == marked("# ran")
    assert found["missing_lines"] == marked("# missed")
    for kind in ("executed", "missing"):
        assert [line for line, _ in found[f"{kind}_branches"]] == marked("1/2")
