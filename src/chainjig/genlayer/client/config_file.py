"""Reads `gltest.config.yaml` and its `.env`. No message quotes a value, as any may be a key."""

import io
import os
import re
from collections.abc import Hashable, Sequence
from pathlib import Path

import dotenv.parser
import yaml

from chainjig.core.errors import InputError, place, printable, refuse_unknown_keys
from chainjig.genlayer.options import CONFIG_FILE

MAX_SIZE = 2**20
_ROOT_KEYS = ("networks", "paths", "environment")
_PATH_KEYS = ("contracts", "artifacts")
_NETWORK_KEYS = (
    "id url accounts from leader_only default_wait_interval default_wait_retries chain_type"
).split()
_VARIABLE = re.compile(r"\$\{([^}]*)\}")
_KEY_LIKE = re.compile(r"(0x)?[0-9a-fA-F]{20,}")


class _Loader(yaml.SafeLoader):
    """Numbers stay text: YAML would read an unquoted key as one, and drop its leading zeros."""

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
    return printable(_KEY_LIKE.sub("<hidden>", text))


class ConfigFile:
    """The layout is checked at once, and a value when it is used."""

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
        #: As with genlayer-test, these go before the variables of the process.
        self.variables = self._read_variables()

    def error(self, key: str, problem: str) -> InputError:
        return InputError(without_keys(f"{place(str(self.path))}: {key} {problem}"))

    def text(self, value: object, key: str) -> str:
        """With each `${VARIABLE}` filled in."""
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
        # Out here, as YAML's own error quotes the line.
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
        # Often the name of a virtual environment's folder.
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
