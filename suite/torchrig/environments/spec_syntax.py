"""The value of `-e`: SPEC[,KEY=VALUE...]."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from torchrig.environments.options import OPTIONS
from torchrig.environments.secrets import public_variables, without_credentials
from torchrig.errors import InputError, unknown

_SINGLE = ("label", "target", "python", "index", *OPTIONS)
# A comma separates only before KEY=, so `with=numpy>=1.26,<2` and `env.GPUS=0,1` stay whole.
_SEPARATOR = re.compile(r"\s*,\s*(?=[A-Za-z_][\w.-]*=(?!=))")
_VARIABLE = re.compile(r"env\.([A-Za-z_]\w*)", re.ASCII)


@dataclass(frozen=True)
class ParsedSpec:
    source: str
    keys: Mapping[str, str] = field(default_factory=dict)
    requirements: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)

    def after(self, prefix: str) -> str:
        """The rest of the source, or nothing if it does not start with `prefix`."""
        return self.source.removeprefix(prefix) if self.source.startswith(prefix) else ""

    def __str__(self) -> str:
        """As it could be typed again, less its secrets."""
        parts = [
            self.source,
            *(f"{key}={value}" for key, value in self.keys.items()),
            *(f"with={requirement}" for requirement in self.requirements),
            *(f"env.{name}={value}" for name, value in public_variables(self.variables).items()),
        ]
        return ",".join(map(without_credentials, parts))


def parse_spec(text: str) -> ParsedSpec:
    source, *pairs = _SEPARATOR.split(text.strip())
    if not source or re.match(rf"({'|'.join(_SINGLE)}|with|env\.\w+)=", source):
        raise InputError("-e must start with an environment, such as cpu or 2.13.0; keys follow.")
    keys: dict[str, str] = {}
    variables: dict[str, str] = {}
    requirements = []
    for pair in pairs:
        key, _, value = pair.partition("=")
        if variable := _VARIABLE.fullmatch(key):
            _set_once(variables, variable[1], value)
        elif key not in (*_SINGLE, "with"):
            raise unknown("key of -e", key, [*_SINGLE, "with", "env.NAME"])
        elif not value or not value.isprintable():
            raise InputError(f"The key '{key}' of -e needs a value of printable text.")
        elif key == "with":
            requirements.append(value)
        else:
            _set_once(keys, key, value)
    return ParsedSpec(source, keys, tuple(requirements), variables)


def _set_once(mapping: dict[str, str], key: str, value: str) -> None:
    if key in mapping:
        raise InputError(f"One -e sets '{key}' twice.")
    mapping[key] = value
