"""What earlier versions wrote, for a made-up chain. Never write these files again."""

from pathlib import Path

FORMAT_1 = Path(__file__).with_name("format_1")


def test_fixtures_of_format_1_replay_whole(chainjig):
    result = chainjig("replay", FORMAT_1 / "golden.json", FORMAT_1 / "shape_corpus/corpus.json")
    assert [line.split(": ")[1] for line in result.stdout.splitlines()] == ["8 match", "32 match"]


def test_bindings_of_format_1_are_compared_with_a_chain(chainjig, project):
    same = chainjig("drift", FORMAT_1 / "golden.json", "--bindings", FORMAT_1 / "chain")
    assert same.stdout == "ok: the bindings match tiny 7\n"
    other = chainjig("drift", "sample", "--bindings", FORMAT_1 / "chain")
    assert "changed storage System.Account" in other.stdout


def test_newer_formats_are_refused(chainjig, project):
    for path in FORMAT_1.rglob("*.*"):
        text = (
            path.read_text().replace('_format": 1', '_format": 2').replace("Format 1", "Format 2")
        )
        project(path.relative_to(FORMAT_1), text)
    for args in ("replay", "golden.json"), ("drift", "sample", "--bindings", "chain"):
        result = chainjig(*args)
        assert (result.exit_code, "format 2" in result.stderr) == (2, True)
