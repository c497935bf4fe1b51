"""The value of `-e`: SPEC[,KEY=VALUE...]."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from torchrig.environments.options import OPTIONS
from torchrig.environments.secrets import public_variables, without_credentials
from torchrig.errors import InputError, unknown

_SINGLE = ("label", "target", "python", "index", "rev", *OPTIONS)
_REPEATED = ("bump", "extra", "group", "package")
OF_PROJECTS = ("rev", "extra", "group", "package")
# A comma separates only before KEY=, so `with=numpy>=1.26,<2` and `env.GPUS=0,1` stay whole.
_SEPARATOR = re.compile(r"\s*,\s*(?=[A-Za-z_][\w.-]*=(?!=))")
_VARIABLE = re.compile(r"env\.([A-Za-z_]\w*)", re.ASCII)


@dataclass(frozen=True)
class ParsedSpec:
    source: str
    keys: Mapping[str, str] = field(default_factory=dict)
    requirements: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    repeated: tuple[tuple[str, str], ...] = ()

    def every(self, key: str) -> tuple[str, ...]:
        return tuple(value for name, value in self.repeated if name == key)

    def after(self, prefix: str) -> str:
        """The rest of the source, or nothing if it does not start with `prefix`."""
        return self.source.removeprefix(prefix) if self.source.startswith(prefix) else ""

    def __str__(self) -> str:
        """As it could be typed again, less its secrets."""
        return ",".join(map(without_credentials, self._parts(public_variables(self.variables))))

    def typed(self) -> str:
        """With its secrets."""
        return ",".join(self._parts(self.variables))

    def _parts(self, variables: Mapping[str, str]) -> list[str]:
        return [
            self.source,
            *(f"{key}={value}" for key, value in (*self.keys.items(), *self.repeated)),
            *(f"with={requirement}" for requirement in self.requirements),
            *(f"env.{name}={value}" for name, value in variables.items()),
        ]


def parse_spec(text: str) -> ParsedSpec:
    source, *pairs = _SEPARATOR.split(text.strip())
    if not source or re.match(rf"({'|'.join(_SINGLE + _REPEATED)}|with|env\.\w+)=", source):
        raise InputError("-e must start with an environment, such as cpu or 2.13.0; keys follow.")
    keys: dict[str, str] = {}
    variables: dict[str, str] = {}
    requirements, repeated = [], []
    for pair in pairs:
        key, _, value = pair.partition("=")
        if variable := _VARIABLE.fullmatch(key):
            _set_once(variables, variable[1], value)
        elif key not in (*_SINGLE, *_REPEATED, "with"):
            raise unknown("key of -e", key, [*_SINGLE, *_REPEATED, "with", "env.NAME"])
        elif not value or not value.isprintable():
            raise InputError(f"The key '{key}' of -e needs a value of printable text.")
        elif key == "with":
            requirements.append(value)
        elif key in _REPEATED:
            repeated.append((key, value))
        else:
            _set_once(keys, key, value)
    return ParsedSpec(source, keys, tuple(requirements), variables, tuple(repeated))


def _set_once(mapping: dict[str, str], key: str, value: str) -> None:
    if key in mapping:
        raise InputError(f"One -e sets '{key}' twice.")
    mapping[key] = value
