import json

import pytest

from chainjig.core.errors import InputError
from chainjig.fuzz.failures import SavedFailures
from chainjig.fuzz.generators import (
    BitStrings,
    Choice,
    Integers,
    Nullable,
    Randomness,
    Record,
    Sequences,
    Variants,
)

EVERY_KIND = Record(
    {
        "number": Integers(256, signed=False),
        "flag": Choice([False, True]),
        "maybe": Nullable(Choice(["Red", "Green"])),
        "either": Variants({"none": Record({}), "bits": BitStrings(0, 9)}),
        "many": Sequences(Integers(8, signed=True), 3),
    }
)
# Every later release must read this text.
FORMAT_1 = """{"format": 1, "failures": [{"seed": 7, "inputs": {
    "number": 57896044618658097711785492504343953926634992332820282019728792003956564819969,
    "flag": true, "maybe": null, "either": {"bits": "011"}, "many": [-1, 2]}}]}"""
VALUE = (2**255 + 1, True, None, ("bits", "011"), (-1, 2))


@pytest.fixture
def saved(tmp_path):
    saved = SavedFailures(tmp_path, tmp_path / "t/a.tolk", "x", EVERY_KIND)
    saved.path.parent.mkdir(parents=True)
    return saved


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_format_1_opens(saved, encoding):
    saved.path.write_text(FORMAT_1, encoding, newline="\r\n")
    assert saved.load() == [VALUE]


def test_what_is_saved_comes_back_once_and_newest_first(saved, run):
    rng = Randomness(0)
    values = [*dict.fromkeys(EVERY_KIND.draw(rng) for _ in range(40))]
    for value in values * 2:
        saved.add(value, 1)
    assert (saved.load(), run.take_notices()) == (values[::-1], {})


@pytest.mark.parametrize(
    ("old", "new"), [("true", "1"), ("-1", "-129"), ('"011"', '"2"'), ("maybe", "other")]
)
def test_an_input_that_does_not_fit_is_kept_but_not_run(saved, run, old, new):
    saved.path.write_text(FORMAT_1.replace(old, new))
    saved.add(VALUE, 2)
    assert saved.load() == [VALUE]
    assert "no longer fits" in next(iter(run.take_notices()))
    assert len(json.loads(saved.path.read_text())["failures"]) == 2


@pytest.mark.parametrize("text", ["<<<<<<< HEAD", "", "[]", '{"format": 1, "failures": [5]}'])
def test_a_damaged_file_is_an_error_and_is_left_alone(saved, text):
    saved.path.write_text(text)
    with pytest.raises(InputError, match=r"x.json.*Correct it, or delete it"):
        saved.load()
    assert saved.path.read_text() == text


def test_a_failure_is_found_from_any_root(saved, tmp_path):
    saved.add(VALUE, 1)
    for root in (tmp_path / "t", tmp_path.parent):
        assert SavedFailures(root, tmp_path / "t/a.tolk", "x", EVERY_KIND, print).load() == [VALUE]


def test_a_newer_format_is_refused_and_left_alone(saved):
    saved.path.write_text('{"format": 2}')
    with pytest.raises(InputError, match=r"has format 2.*Upgrade chainjig"):
        saved.add(VALUE, 1)
    assert saved.path.read_text() == '{"format": 2}'


def test_no_name_leads_out_of_the_folder(tmp_path):
    saved = SavedFailures(tmp_path / "root", tmp_path / "a.tolk", "../../x", EVERY_KIND, print)
    assert saved.path == tmp_path / "root/.chainjig/failures/_/a.tolk/..%2F..%2Fx.json"
