def test_crashes_with_the_same_words_are_counted_by_their_line(contract, search):
    crashing = contract("if arg == 1: {}['key']\nif arg == 2: {}['key']")
    arguments = {"run": {"arg": [0, 1, 2]}}

    summary = search(crashing, invariant=lambda: True, arguments=arguments, runs=2)

    crashes = sorted(summary.methods["C.run"].crashes)
    assert crashes == ["KeyError: c1.py:8: _", "KeyError: c1.py:9: _"]
