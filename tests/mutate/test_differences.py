from chainjig.core.run import Run
from chainjig.core.secrets import keep_secret
from chainjig.mutate.differences import Expected


def test_a_difference_shows_no_key_from_inside_a_result():
    with Run():
        keep_secret("sk-0123456789", "api_key")
        text = Expected([("get()", {"key": "sk-0123456789"})]).difference([("get()", None)])
    assert text == "get() was None, in place of {'key': '<hidden api_key>'}"
