import shlex

import pytest
from packaging.requirements import Requirement

from chainjig.core.installation import UNKNOWN_SOURCE, install_command, is_local, source_url

COMMIT = {"vcs_info": {"vcs": "git", "commit_id": "0a1b2c", "requested_revision": "main"}}


@pytest.mark.parametrize(
    ("url", "details", "expected"),
    [
        ("https://git.example/c.git", COMMIT, "git+https://git.example/c.git@0a1b2c"),
        ("https://me:pass@git.example:8443/c", COMMIT, "git+https://git.example:8443/c@0a1b2c"),
        ("https://t0ken@git.example/c", COMMIT, "git+https://git.example/c@0a1b2c"),
        ("ssh://git:pass@git.example/c", COMMIT, "git+ssh://git@git.example/c@0a1b2c"),
        ("https://files.example/c.whl?signature=s3cret", {}, "https://files.example/c.whl"),
        (
            "https://git.example/all",
            {**COMMIT, "subdirectory": "tools/c"},
            "git+https://git.example/all@0a1b2c#subdirectory=tools/c",
        ),
        ("file:///srv/c", COMMIT, "git+file:///srv/c@0a1b2c"),
        ("file:///my%20work/c", {"dir_info": {"editable": True}}, "file:///my%20work/c"),
        ('file:///a "b"\\c', {}, "file:///a%20%22b%22%5Cc"),
    ],
)
def test_the_source_is_a_url_with_no_credentials(installed_from, url, details, expected):
    installed_from({"url": url, **details})

    assert source_url() == expected
    assert is_local(expected) == url.startswith("file:")


def test_a_command_never_asks_an_index_for_chainjig(installed_from):
    installed_from(None)

    pip, install, text = shlex.split(install_command("studio"))

    requirement = Requirement(text)
    assert (pip, install, requirement.extras) == ("pip", "install", {"studio"})
    assert requirement.url == UNKNOWN_SOURCE
