import pytest

from chainjig.core.errors import InputError
from chainjig.core.settings import FuzzSettings, Settings, TonSettings, load_settings, seconds

EVERYTHING = """\
[tool.chainjig.fuzz]
runs = 5
time = "2m"
seed = -3
[tool.chainjig.ton]
tolk = "1.2"
gas_limit = 7
config = "réseau.boc"
path_mappings = { "@lib" = "my lib" }
"""


@pytest.mark.parametrize("text", [None, "", "[tool.other]\nkey = 1", "tool = 3"])
def test_the_defaults(project, tmp_path, text):
    if text is not None:
        project("pyproject.toml", text)
    assert load_settings(tmp_path) == Settings(tmp_path)


@pytest.mark.parametrize("text", [EVERYTHING, "\ufeff" + EVERYTHING.replace("\n", "\r\n")])
def test_every_setting_is_read(project, tmp_path, text):
    project("pyproject.toml", text)
    assert load_settings(tmp_path) == Settings(
        tmp_path,
        FuzzSettings(runs=5, time=120, seed=-3),
        TonSettings(tolk="1.2", gas_limit=7, config="réseau.boc", path_mappings={"@lib": "my lib"}),
    )


def test_times():
    assert [seconds(t) for t in (3, 1.5, "500ms", "2 s", "1h")] == [3, 1.5, 0.5, 2, 3600]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fuz.runs = 1", "[tool.chainjig] has no key 'fuz'. Did you mean 'fuzz'?"),
        ("ton.gas-limit = 1", "ton] has no key 'gas-limit'. Did you mean 'gas_limit'?"),
        ("fuzz.xyz = 1", "has no key 'xyz'. It has runs, time, seed, steps."),
        ("fuzz = 1", "[tool.chainjig.fuzz] must be a table, not 1."),
        ("fuzz.runs = 0", "runs must be a whole number above 0, not 0."),
        ("fuzz.runs = true", "runs must be a whole number above 0, not True."),
        ("fuzz.seed = '1'", "seed must be a whole number, not '1'."),
        ("fuzz.time = 'soon'", "time must be a time above 0"),
        ("fuzz.time = '0s'", "time must be a time above 0"),
        ("ton.tolk = 1.4", "tolk must be text in quotes, not 1.4."),
        ("ton.path_mappings = { lib = 'x' }", "path_mappings must be a table such as"),
        ("ton.path_mappings = { '@a/b' = 'x' }", "path_mappings must be a table such as"),
        ("ton.path_mappings = { '@lib' = '' }", "path_mappings must be a table such as"),
        ("ton.path_mappings = { '@stdlib' = 'x' }", "without @stdlib"),
        ("ton.tolk =", "is not TOML: Invalid value (at line 2"),
        ("# é", "pyproject.toml:2 is not UTF-8"),
    ],
)
def test_a_bad_setting_is_refused_with_its_place(project, tmp_path, line, words):
    project("pyproject.toml", f"[tool.chainjig]\n{line}\n".encode("latin-1"))
    with pytest.raises(InputError, match=r"^pyproject\.toml") as caught:
        load_settings(tmp_path)
    assert words in str(caught.value)
