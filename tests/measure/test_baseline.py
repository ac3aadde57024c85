import json
from fractions import Fraction
from pathlib import Path

import pytest

from chainjig.core.errors import InputError
from chainjig.core.settings import load_settings
from chainjig.measure.baseline import read_baseline, update_baseline
from chainjig.measure.costs import Key, Span, compare

#: Users have committed files like this one. Never edit it: a new format gets a new sample.
FROZEN = Path(__file__).with_name("baseline-format-1.json")
CREDIT = Key("TON", "Wallet.Credit", "tests/test_token.py::test_a_transfer")
TEXT = FROZEN.read_text("utf-8")


def test_format_1_is_read_and_written_byte_for_byte(tmp_path):
    costs = read_baseline(FROZEN)
    assert len(costs) == 6
    assert costs[CREDIT] == {"fee": Span(1879331, 2227331), "gas": Span(4365, 5235)}

    update_baseline(tmp_path / "new.json", dict(reversed(costs.items())), lambda owner: False)

    assert (tmp_path / "new.json").read_text("utf-8") == TEXT


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        json.dumps(json.loads(TEXT), indent="\t").encode(),
    ],
    ids=["Windows", "PowerShell", "formatted"],
)
def test_it_reads_the_same_however_it_was_saved(project, content):
    assert read_baseline(project("costs.json", content)) == read_baseline(FROZEN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "as JSON"),
        (TEXT[:300], "as JSON"),
        (TEXT.replace('    "TON"', '<<<<<<< HEAD\n    "TON"'), "a merge conflict"),
        (TEXT.replace("test_a_bounce", "test_a_transfer"), "test_a_transfer' is there twice"),
        ("[]", "must hold a JSON object"),
        ('{"format": true, "costs": {}}', "must be a whole number such as 1, not True"),
        (TEXT.replace('"format": 1', '"format": 2'), "has format 2.*Upgrade chainjig"),
        (TEXT.replace("3061", '"3,061"'), "code_bits of Wallet in contracts/wallet.tolk must be"),
        (TEXT.replace("3061", "NaN"), "a whole number"),
        (TEXT.replace("3061", "-1"), "a whole number"),
        (TEXT.replace("[4365, 5235]", "[5235, 4365]"), r"\[least, most\], not \[5235, 4365\]"),
        (TEXT.replace("[4365, 5235]", '{"least": 1}'), "numbers least, most, calls, total"),
        (TEXT.replace("{}", "0"), "Bounty.status in .* must be an object"),
    ],
    ids=lambda value: value[:12],
)
def test_a_damaged_one_is_named_and_never_overwritten(project, text, cause):
    path = project("costs.json", text)

    with pytest.raises(InputError, match=f"costs.json.*{cause}"):
        update_baseline(path, {CREDIT: {}}, lambda owner: True)

    assert path.read_text("utf-8") == text


def test_an_interrupted_write_leaves_the_old_one(project, monkeypatch):
    path = project("costs.json", TEXT)

    def cut_short(draft, content):
        draft.write_text("{")
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", cut_short)
    with pytest.raises(KeyboardInterrupt):
        update_baseline(path, {CREDIT: {}}, lambda owner: False)

    assert list(path.parent.iterdir()) == [path]
    assert path.read_text("utf-8") == TEXT


@pytest.mark.parametrize(
    ("owner", "gas", "percent", "rises"),
    [
        ("a", Span(100, 200), 0, []),
        ("a", Span(100, 201), 0, [(200, 201)]),
        # The cheap path got dearer, and the dear one would hide that.
        ("a", Span(101, 200), 0, [(100, 101)]),
        ("a", Span(100, 200, 3, 451), 0, [(450, 451)]),
        # The test makes one more call, so its total says nothing.
        ("a", Span(100, 200, 4, 600), 0, []),
        ("a", Span(107, 214), 7, []),
        ("a", Span(107, 215), 7, [(200, 215)]),
        ("renamed", Span(900, 900), 0, []),
        ("renamed", Span(901, 901), 0, [(900, 901)]),
    ],
)
def test_what_counts_as_a_rise(owner, gas, percent, rises):
    baseline = {
        Key("TON", "C.Go", "a"): {"gas": Span(100, 200, 3, 450)},
        Key("TON", "C.Go", "b"): {"gas": Span(900, 900)},
    }

    found = compare(baseline, {Key("TON", "C.Go", owner): {"gas": gas}}, Fraction(percent, 100))

    assert [change[2:] for change in found.rises] == rises


@pytest.mark.parametrize(("written", "percent"), [('"2%"', 2), ('"0.5 %"', 0.5), ("0", 0)])
def test_the_tolerance_is_a_percentage(project, written, percent):
    path = project("pyproject.toml", f"[tool.chainjig.costs]\ntolerance = {written}")
    assert load_settings(path.parent).costs.tolerance == percent


@pytest.mark.parametrize("written", ["2", "0.02", '"-1%"', "false"])
def test_a_tolerance_that_could_mean_two_things_is_refused(project, written):
    path = project("pyproject.toml", f"[tool.chainjig.costs]\ntolerance = {written}")
    with pytest.raises(InputError, match='tolerance must be a percentage in quotes, such as "2%"'):
        load_settings(path.parent)
