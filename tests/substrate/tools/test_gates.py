"""Each gate, on Subtensor's metadata with one thing changed."""

import json
from pathlib import Path

import pytest

from chainjig.substrate import FakeNode
from chainjig.substrate.scale.hashing import HASHERS
from chainjig.substrate.scale.registry import Field, Kind
from chainjig.substrate.tools.gates.diff import diff

PROGRAM = """\
from chain import calls, storage as items

ERRORS = {"RequireSudo": "auth", "Balances.Expendability": "funds", "BadOrigin": "auth"}

def run(substrate):
    substrate.submit(calls.Sudo.sudo(None))
    substrate.compose_call(call_function="set_key", call_module="Sudo")
    substrate.compose_call("Sudo", "sudo_as", {})
    substrate.query(*items.SubtensorModule.Weights(1, 2))
    return substrate.query("SubtensorModule", "Keys", [1, 2])
"""
SETTINGS = {
    "metadata": "metadata.scale",
    "pallets": ["Sudo"],
    "raw_only": ["Sudo.remove_key", "Sudo.sudo_unchecked_weight"],
    "classified_errors": ["app.py:ERRORS", "Stale"],
}


@pytest.fixture
def save(project):
    return lambda metadata, name="metadata.scale": project(name, metadata.data)


@pytest.fixture
def app(project, settings, save, subtensor):
    project("app.py", PROGRAM)
    settings(**SETTINGS)
    save(subtensor)


@pytest.fixture
def bound(app, settings, chainjig):
    settings(**SETTINGS, bindings="chain")
    chainjig("codegen", "metadata.scale")


def findings(result):
    assert result.exit_code == 1, result.output
    return result.stdout.splitlines()


def test_a_project_that_fits_its_chain_passes(bound, chainjig):
    result = chainjig("check")
    assert (result.exit_code, result.stdout.splitlines()) == (
        0,
        [
            "ok: 5 calls are used or listed as raw-only",
            "ok: 4 classified error names exist",
            "ok: the bindings match node-subtensor 461",
        ],
    )


def test_coverage_fails_on_a_new_call_that_only_tests_and_comments_name(
    app, chainjig, save, edit, project
):
    save(edit().add_call("Sudo", "abdicate").done())
    project("tests/test_app.py", "calls.Sudo.abdicate()")
    project("later.py", '# calls.Sudo.abdicate()\n"""calls.Sudo.abdicate()"""')
    assert findings(chainjig("check", "--coverage")) == [
        "uncovered: Sudo.abdicate is neither used nor listed in raw_only"
    ]
    assert chainjig("check", "--names").exit_code == 0


def test_coverage_fails_on_stale_entries(app, chainjig, settings):
    stale = ["Sudo.sudo", "Sudo.remove_keys", "Sudo.remove_key", *SETTINGS["raw_only"]]
    settings(**SETTINGS | {"raw_only": stale, "pallets": ["Sudo", "Sodo"]})
    assert findings(chainjig("check", "--coverage")) == [
        "stale: the chain has no pallet Sodo. Did you mean 'Sudo'?",
        "stale: Sudo.sudo is listed in raw_only, but used at app.py:6: "
        "substrate.submit(calls.Sudo.sudo(None))",
        "stale: raw_only has Sudo.remove_keys, which is no call of `pallets`. "
        "Did you mean 'Sudo.remove_key'?",
        "stale: raw_only has Sudo.remove_key 2 times",
    ]


def test_names_fails_on_a_renamed_error(app, chainjig, save, edit):
    save(edit().variant("Sudo", "errors", "RequireSudo", name="RequiresSudo").done())
    assert findings(chainjig("check", "--names")) == [
        "stale: the chain has no error RequireSudo. Did you mean 'RequiresSudo'?"
    ]


@pytest.mark.parametrize(
    ("change", "option", "words"),
    [
        ({"pallets": []}, "--coverage", "Set `pallets`"),
        ({"classified_errors": []}, "--names", "Set `classified_errors`"),
        ({"classified_errors": ["app.py:NONE"]}, "--names", "app.py must set NONE"),
        ({"sources": ["src"]}, "--coverage", "src, which does not exist"),
        ({"palets": []}, "--coverage", "Did you mean 'pallets'"),
    ],
)
def test_a_gate_that_would_check_nothing_is_bad_input(
    app, chainjig, settings, change, option, words
):
    settings(**SETTINGS | change)
    result = chainjig("check", option)
    assert (result.exit_code, words in result.stderr) == (2, True), result.output


def test_sources_as_windows_saves_them_are_read_and_broken_ones_named(app, chainjig, project):
    project("app.py", PROGRAM.replace("\n", "\r\n").encode("utf-8-sig"))
    assert chainjig("check").exit_code == 0
    project("broken.py", "\ndef (")
    assert "broken.py:2 is not Python" in chainjig("check").stderr


def test_drift_names_the_lines_that_a_newtype_affects(bound, chainjig, save, edit, subtensor):
    changed = edit()
    for item in "Weights", "Keys":
        key = subtensor.storage("SubtensorModule", item).item.key_type
        netuid, uid = subtensor.registry[key].inner
        wrapper = changed.new_type(Kind.COMPOSITE, ("common", "Uid"), fields=(Field(None, uid),))
        pair = changed.new_type(Kind.TUPLE, inner=(netuid, wrapper))
        changed.storage("SubtensorModule", item, key_type=pair)
    assert findings(chainjig("drift", save(changed.done(), "new.scale"))) == [
        "2 changes, with 2 in what this project uses",
        "node-subtensor 461 to node-subtensor 461; storage: 2 changed",
        "changed storage SubtensorModule.Keys: key 1 changed from u16 to Uid",
        '    app.py:10: return substrate.query("SubtensorModule", "Keys", [1, 2])',
        "changed storage SubtensorModule.Weights: key 1 changed from u16 to Uid",
        "    app.py:9: substrate.query(*items.SubtensorModule.Weights(1, 2))",
    ]
    assert chainjig("regen", "new.scale").exit_code == 0
    assert chainjig("drift", "new.scale").exit_code == 0


def test_drift_finds_a_new_call_and_a_renamed_error_on_a_node(bound, chainjig, edit):
    changed = (
        edit().add_call("Sudo", "abdicate").variant("Sudo", "errors", "RequireSudo", name="No")
    )
    with FakeNode(changed.done()) as node:
        lines = findings(chainjig("drift", node.url))
    assert lines[0] == "3 changes, with 1 in what this project uses"
    assert lines[2:5] == [
        "added   call Sudo.abdicate",
        "added   error Sudo.No",
        "removed error Sudo.RequireSudo",
    ]
    assert lines[5].startswith("    app.py:3: ERRORS")


def test_drift_can_fail_on_only_what_the_project_uses(bound, chainjig, save, edit):
    changed = edit().add_call("Sudo", "abdicate").newtype_key("System", "ExtrinsicData", "Place")
    unused = chainjig("drift", "--used", save(changed.done(), "new.scale"))
    assert unused.exit_code == 0
    assert unused.stdout.startswith("ok: 2 changes, with none in what this project uses\n")
    save(changed.variant("Sudo", "errors", "RequireSudo", name=None).done(), "new.scale")
    lines = findings(chainjig("drift", "--used", "new.scale"))
    assert (len(lines), lines[2]) == (4, "removed error Sudo.RequireSudo")


def test_a_new_extension_touches_every_project(bound, chainjig, save, edit):
    changed = edit()
    layout = changed.model.extrinsic
    added = layout.extensions[0]._replace(name="CheckMood")
    layout = layout._replace(extensions=(*layout.extensions, added))
    changed.model = changed.model._replace(extrinsic=layout)
    assert findings(chainjig("drift", "--used", save(changed.done(), "new.scale")))[2:] == [
        "added   extension CheckMood",
        "    every extrinsic that the project signs",
    ]


def test_drift_of_used_things_needs_code_that_uses_some(bound, chainjig, save, edit):
    Path("app.py").write_text("print('hello')")
    result = chainjig("drift", "--used", save(edit().add_call("Sudo", "x").done(), "new.scale"))
    assert (result.exit_code, "could never fail" in result.stderr) == (2, True)


def test_drift_notices_edits_but_not_line_ends_or_renumbering(bound, chainjig, save, renumbered):
    calls = Path("chain/calls.py")
    calls.write_bytes(calls.read_bytes().replace(b"\n", b"\r\n"))
    assert chainjig("drift", save(renumbered, "new.scale")).exit_code == 0
    calls.write_text(calls.read_text().replace("'sudo_as'", "'sudo'"))
    Path("chain/_metadata.py").unlink()
    assert findings(chainjig("drift", "new.scale")) == [
        "edited: chain/_metadata.py is not as codegen wrote it",
        "edited: chain/calls.py is not as codegen wrote it",
    ]


def test_check_ties_the_golden_fixture_to_the_metadata(app, chainjig, settings, save, edit):
    settings(metadata="metadata.scale", golden="golden.json")
    chainjig("record", "metadata.scale")
    assert chainjig("check").exit_code == 0
    save(edit().add_call("Sudo", "abdicate").done())
    assert findings(chainjig("check")) == ["stale: golden.json has other metadata, with 1 changes"]


@pytest.mark.parametrize(
    ("change", "line"),
    [
        (
            lambda e: e.newtype_key("System", "ExtrinsicData", "Position"),
            "changed storage System.ExtrinsicData: key changed from u32 to Position",
        ),
        (
            lambda e: e.variant("Sudo", "calls", "remove_key", number=77),
            "changed call Sudo.remove_key: index changed from 4 to 77",
        ),
        (
            lambda e: e.storage("System", "ExtrinsicData", hashers=(HASHERS[6],)),
            "changed storage System.ExtrinsicData: hashers changed from ['Twox64Concat'] to "
            "['Identity']",
        ),
        (
            lambda e: e.storage("SubtensorModule", "Tempo", default=b"\7\0"),
            "changed storage SubtensorModule.Tempo: default changed from 10 to 7",
        ),
        (
            lambda e: e.storage("SubtensorModule", "Tempo", has_default=False),
            "changed storage SubtensorModule.Tempo: an absent entry now reads as None",
        ),
        (
            lambda e: e.variant("Sudo", "calls", "set_key", fields=()),
            "changed call Sudo.set_key: new was removed",
        ),
    ],
)
def test_diff_reports_one_change_as_one(subtensor, edit, change, line):
    assert list(map(str, diff(subtensor, change(edit()).done()))) == [line]


def test_diff_finds_a_change_deep_in_a_type(subtensor, edit):
    registry = subtensor.registry
    data = registry.field(subtensor.storage("System", "Account").item.value_type, "data")
    changes = diff(subtensor, edit().type(data, fields=registry[data].fields[::-1]).done())
    assert [change.name for change in changes] == ["Balances.Account", "System.Account"]
    assert "the order of value.data" in str(changes[1])


def test_diff_has_exit_codes_and_json(chainjig, save, subtensor, renumbered, edit):
    old = save(subtensor)
    same = chainjig("diff", old, save(renumbered, "new.scale"), "--json")
    assert (same.exit_code, json.loads(same.stdout)) == (0, [])
    new = save(edit().add_call("Sudo", "\x1b[2Jabdicate").done(), "new.scale")
    (change,) = json.loads("".join(findings(chainjig("diff", old, new, "--json"))))
    assert change == {"kind": "call", "name": "Sudo.\x1b[2Jabdicate", "change": "added"}
    assert "\\x1b" in chainjig("diff", old, new).stdout
    assert chainjig("diff", old, "missing.scale").exit_code == 2


def test_diff_from_subtensor_293_to_461(chainjig, runtime_file, sdk_golden):
    lines = findings(chainjig("diff", runtime_file("subtensor"), sdk_golden))
    counts = [sum(line.startswith(s) for line in lines) for s in ("removed call", "added   call")]
    assert counts == [36, 104]
    (tempo,) = (line for line in lines if line.startswith("changed storage SubtensorModule.Tempo:"))
    assert "key changed from u16 to NetUid" in tempo
