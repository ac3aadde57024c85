"""Where this chainjig was installed from, so that it can be installed from there again.

chainjig is not on PyPI, where its bare name could bring a stranger's package. So every requirement
that we print or write has a URL.
"""

import importlib.metadata
import json
import shlex
from urllib.parse import quote, urlsplit

#: What stands for the URL when it is not known. Installing from it fails.
UNKNOWN_SOURCE = "file:///path/to/chainjig"


def source_url() -> str:
    """Gives the URL of the folder, archive or commit that was installed, with no credentials."""
    try:
        # Installers write this file for whatever did not come from an index (PEP 610).
        text = importlib.metadata.distribution("chainjig").read_text("direct_url.json")
    except importlib.metadata.PackageNotFoundError:
        text = None
    if text is None:
        return UNKNOWN_SOURCE
    record = json.loads(text)
    url = _without_credentials(record["url"])
    if checkout := record.get("vcs_info"):
        url = f"{checkout['vcs']}+{url}@{checkout['commit_id']}"
    if subdirectory := record.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return quote(url, safe="%/:@+#=[]")


def is_local(url: str) -> bool:
    """Says whether a source's URL names a place on this machine, which no other can reach."""
    return url.startswith(("file:", "git+file:"))


def install_command(extra: str) -> str:
    """Gives the shell command that adds one of chainjig's extras."""
    return shlex.join(["pip", "install", f"chainjig[{extra}] @ {source_url()}"])


def _without_credentials(url: str) -> str:
    """Drops a URL's login and query. SSH keeps its user, which is needed and is no secret."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    if parts.scheme == "ssh" and parts.username:
        host = f"{parts.username}@{host}"
    return f"{parts.scheme}://{host}{parts.path}"
