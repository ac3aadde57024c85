"""The network in use, and where contracts lie: the options first, then `gltest.config.yaml`.

No message quotes a value of that file or of its `.env`, as any may be a key.
"""

import io
import os
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import dotenv.parser
import yaml

from chainjig.core import secp256k1
from chainjig.core.errors import InputError, did_you_mean, place, printable, refuse_unknown_keys
from chainjig.core.net import Url, checked_url
from chainjig.core.run import Run
from chainjig.core.secrets import keep_secret
from chainjig.genlayer.options import CHAIN_TYPES, CONFIG_FILE, config_homes, number_option

MAX_SIZE = 2**20
_ROOT_KEYS = ("networks", "paths", "environment")
_PATH_KEYS = ("contracts", "artifacts")
_NETWORK_KEYS = (
    "id url accounts from leader_only default_wait_interval default_wait_retries chain_type"
).split()
_VARIABLE = re.compile(r"\$\{([^}]*)\}")
_KEY_LIKE = re.compile(r"(0x)?[0-9a-fA-F]{20,}")
EMBEDDED = "embedded"


class _Loader(yaml.SafeLoader):
    """A YAML loader for which numbers stay text, and no key may appear twice.

    YAML would read an unquoted private key as a number, and drop its leading zeros.
    """

    def construct_mapping(
        self, node: yaml.MappingNode, deep: bool = False
    ) -> dict[Hashable, object]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value} appears twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


for _kind in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda _, node: node.value)


def without_keys(text: str) -> str:
    """Make text fit for a message, with each long run of hex digits hidden."""
    return printable(_KEY_LIKE.sub("<hidden>", text))


class ConfigFile:
    """The first `gltest.config.yaml` in some folders, and its `.env`.

    Neither need exist. The layout is checked at once, and a value when it is used.
    """

    def __init__(self, folders: list[Path]) -> None:
        candidates = [folder / CONFIG_FILE for folder in folders]
        self.path = next((path for path in candidates if path.exists()), candidates[0])
        self.folder = self.path.parent
        if not self.path.exists() and (misnamed := self.path.with_suffix(".yml")).exists():
            raise InputError(f"{place(str(misnamed))} is not read. Rename it to {CONFIG_FILE}.")
        root = self._section(self._parse() if self.path.exists() else None, "", _ROOT_KEYS)
        self.paths = self._section(root.get("paths"), "paths", _PATH_KEYS)
        networks = self._section(root.get("networks"), "networks", None)
        if "default" in networks and networks["default"] in (None, ""):
            raise self.error("networks.default", "is empty. Name a network, such as embedded.")
        self.default = networks.pop("default", None)
        self.networks = {
            name: self._section(section, f"networks.{name}", _NETWORK_KEYS)
            for name, section in networks.items()
        }
        environment = root.get("environment") or ".env"
        if not isinstance(environment, str):
            raise self.error("environment", "must be the path of a file")
        self._env_path = self.folder / environment
        #: The variables of the `.env`. As with genlayer-test, they go before those of the process.
        self.variables = self._read_variables()

    def error(self, key: str, problem: str) -> InputError:
        """Give the error for a key of the file, without any private key in its words."""
        return InputError(without_keys(f"{place(str(self.path))}: {key} {problem}"))

    def text(self, value: object, key: str) -> str:
        """Give a key's single value with each `${VARIABLE}` filled in, or raise InputError."""
        if not isinstance(value, str):
            raise self.error(key, "must be a single value")

        def fill(found: re.Match[str]) -> str:
            name = found[1].strip()
            if filled := self.variables.get(name) or os.environ.get(name):
                return filled
            missing = "" if self._env_path.is_file() else ", which does not exist"
            raise self.error(
                key,
                f"needs the variable {name}, which is unset or empty. Set it in the environment, "
                f"or in {place(str(self._env_path))}{missing}.",
            )

        return _VARIABLE.sub(fill, value).strip()

    def _parse(self) -> object:
        try:
            return yaml.load(_content(self.path), _Loader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else None
            problem = f"{place(str(self.path), line)}: not valid YAML: {error.problem}."
        except (yaml.YAMLError, RecursionError):
            problem = f"{place(str(self.path))} cannot be read as YAML. Save it as UTF-8 text."
        # This is raised outside the handlers, as YAML's own error quotes the line.
        raise InputError(without_keys(problem))

    def _section(self, given: object, key: str, known: Sequence[str] | None) -> dict[str, object]:
        if not isinstance(given, dict | None):
            raise self.error(key or "the file", "must hold `key: value` lines.")
        section = {str(name): value for name, value in (given or {}).items()}
        if known is not None:
            where = without_keys(f"{place(str(self.path))}: {key or 'the file'}")
            refuse_unknown_keys(map(without_keys, section), known, where)
        return {name: value for name, value in section.items() if value is not None or not known}

    def _read_variables(self) -> dict[str, str]:
        # `.env` is often the name of a virtual environment's folder.
        if not self._env_path.is_file():
            return {}
        shown, content = place(str(self._env_path)), _content(self._env_path)
        text = content.decode("utf-8-sig", errors="surrogateescape")
        if "\0" in text:
            raise InputError(f"{shown} is not UTF-8 text, perhaps UTF-16. Save it as UTF-8.")
        for binding in dotenv.parser.parse_stream(io.StringIO(text)):
            if binding.error:
                blank = len(re.findall("\n", re.split(r"\S", binding.original.string)[0]))
                raise InputError(f"{shown}:{binding.original.line + blank}: expected NAME=value.")
        values = dotenv.dotenv_values(stream=io.StringIO(text))
        return {name: value for name, value in values.items() if value}


def _content(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_SIZE:
            raise InputError(f"{place(str(path))} is larger than {MAX_SIZE >> 20} MB.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {place(str(path))}: {error.strerror}.") from None


@dataclass(frozen=True)
class NetworkConfig:
    """The settings of one network, from the options and the file together."""

    name: str
    chain_type: str
    #: The URL, or None to leave it to genlayer-py, which knows the network by its name.
    url: str | None = field(repr=False)
    id: int | None
    #: The accounts' private keys, or none if accounts are to be made up.
    keys: tuple[str, ...] = field(repr=False)
    default_key: str | None = field(repr=False)
    leader_only: bool
    wait_interval: int
    wait_retries: int

    @property
    def is_studio(self) -> bool:
        """Whether it is a Studio, the embedded network included, and not a testnet."""
        return not self.chain_type.startswith("testnet")


class Config:
    """One run's settings for Studio mode. An option goes before the file."""

    def __init__(self, run: Run) -> None:
        self._run, self._options = run, run.options
        self.file = ConfigFile(config_homes(run))

    def folder(self, name: str) -> Path:
        """Give the folder of the "contracts" or the "artifacts"."""
        if chosen := self._options.get(f"{name}_dir"):
            return Path(str(chosen)).absolute()
        return self.file.folder / self.file.text(self.file.paths.get(name, name), f"paths.{name}")

    @property
    def is_embedded(self) -> bool:
        """Whether the network in use is the one that runs in this process."""
        return self.network_name == EMBEDDED

    @property
    def _known_networks(self) -> list[str]:
        return list(dict.fromkeys([EMBEDDED, *CHAIN_TYPES, *self.file.networks]))

    @cached_property
    def network_name(self) -> str:
        """The name of the network in use. An unknown one raises InputError."""
        file, options = self.file, self._options
        name = str(options.get("network", ""))
        if "network" not in options:
            name = file.text(file.default, "networks.default") if file.default else EMBEDDED
            # A URL names a network too.
            name = "localnet" if name == EMBEDDED and "rpc_url" in options else name
        if name in self._known_networks:
            return name
        known = self._known_networks
        problem = f"names the unknown network {name!r}.{did_you_mean(name, known)}"
        problem += f" The networks are {', '.join(known)}."
        if "network" in options:
            raise InputError(without_keys(f"--network {problem} Add others to {CONFIG_FILE}."))
        raise file.error("networks.default", problem)

    @cached_property
    def network(self) -> NetworkConfig:
        """The settings of the network in use. A missing or faulty one raises InputError."""
        name, options = self.network_name, self._options
        section = _Section(self.file, name)
        given = options.get("rpc_url")
        url = checked_url(given, "--rpc-url") if given else section.url()
        chain_type = str(options.get("chain_type", "")) or section.choice("chain_type", CHAIN_TYPES)
        if name == EMBEDDED and (url or chain_type not in (None, "localnet")):
            raise InputError(
                "The embedded network runs in this process, so it takes no URL and no chain type. "
                "For a URL, use --network localnet."
            )
        chain_type = chain_type or {EMBEDDED: "localnet"}.get(name, name)
        if name not in (EMBEDDED, *CHAIN_TYPES) and not url:
            raise section.error("url", "is missing, and a custom network needs one.")
        if chain_type not in CHAIN_TYPES:
            raise section.error("chain_type", f"is missing. Give one of {', '.join(CHAIN_TYPES)}.")
        keys, default_key = section.keys(), section.key("from")

        def whole(key: str, default: int) -> int:
            in_file = section.number(key)
            return int(number_option(self._run, key, default if in_file is None else in_file))

        leader_only = (
            bool(options.get("leader_only"))
            or section.choice("leader_only", ("true", "false")) == "true"
        )
        network = NetworkConfig(
            name=name,
            chain_type=chain_type,
            url=Url(url) if url else None,
            id=section.number("id"),
            keys=keys or ((default_key,) if default_key else ()),
            default_key=default_key,
            leader_only=leader_only,
            wait_interval=whole("default_wait_interval", 3000),
            wait_retries=whole("default_wait_retries", 50),
        )
        if not network.keys and not network.is_studio:
            raise section.error("accounts", "is missing. A testnet needs funded accounts' keys.")
        return network


class _Section:
    """One network's keys in the file."""

    def __init__(self, file: ConfigFile, network: str) -> None:
        self._file, self._prefix = file, f"networks.{network}."
        self._values = file.networks.get(network, {})

    def error(self, key: str, problem: str) -> InputError:
        return self._file.error(self._prefix + key, problem)

    def _text(self, key: str, value: object = None) -> str | None:
        value = self._values.get(key, value)
        value = str(value).lower() if isinstance(value, bool) else value
        return None if value is None else self._file.text(value, self._prefix + key)

    def choice(self, key: str, choices: tuple[str, ...]) -> str | None:
        text = self._text(key)
        if text is not None and text.lower() not in choices:
            raise self.error(key, f"must be one of {', '.join(choices)}.")
        return text and text.lower()

    def number(self, key: str) -> int | None:
        text = self._text(key)
        if text is not None and not re.fullmatch(r"[0-9][0-9_]{0,17}(?<!_)", text):
            raise self.error(key, "must be a whole number.")
        return None if text is None else int(text.replace("_", ""))

    def url(self) -> str | None:
        text = self._text("url")
        try:
            return text if text is None else checked_url(text, "")
        except InputError as error:
            raise self.error("url", str(error).strip()) from None

    def keys(self) -> tuple[str, ...]:
        listed = self._values.get("accounts", [])
        if not isinstance(listed, list):
            raise self.error("accounts", "must be a list of private keys, each after a `- `.")
        return tuple(
            str(self.key(f"accounts[{index}]", "" if value is None else value))
            for index, value in enumerate(listed)
        )

    def key(self, key: str, value: object = None) -> str | None:
        text = self._text(key, value)
        if text is None:
            return None
        digits = text.removeprefix("0x").removeprefix("0X")
        if not re.fullmatch(r"[0-9a-fA-F]{64}", digits):
            found = "an address" if len(digits) == 40 else f"{len(digits)} characters"
            raise self.error(key, f"must be a private key of 64 hex digits, and has {found}.")
        if not 0 < int(digits, 16) < secp256k1.ORDER:
            raise self.error(key, "is outside the range of private keys.")
        keep_secret(digits, "private key")
        return f"0x{digits.lower()}"
