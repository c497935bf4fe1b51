"""The packages of a lock one by one, and the indexes that they come from."""

import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.markers import InvalidMarker, Marker, UndefinedEnvironmentName
from packaging.utils import canonicalize_name

from torchrig.environments.secrets import without_credentials
from torchrig.errors import InputError

# What torch brings with it. With torch it is nearly all of an environment's bytes.
COMPANIONS = re.compile(r"(pytorch-)?triton|cuda-[\w-]+|nvidia-(?!ml-py)[\w-]+")
_PYPI = ("pypi.org", "pypi.python.org", "files.pythonhosted.org")
_ENTRY = re.compile(r"([\w.-]+)(?:\[.*?\])?\s*(?:==\s*([^\s;]+)|@\s*(\S+))\s*(?:;(.*?))?(?=--|$)")


@dataclass(frozen=True)
class Pin:
    """A release from the index `origin`, which is None for the usual one, or else a `location`.

    That is a folder's or a file's path, a file's address, or git+ADDRESS@COMMIT.
    """

    name: str
    version: str = ""
    hashes: tuple[str, ...] = ()
    origin: str | None = None
    location: str | None = None

    def entry(self) -> str:
        first = (
            f"{self.name} @ {self.location}" if self.location else f"{self.name}=={self.version}"
        )
        hashes = (f"--hash=sha256:{each}" for each in sorted(set(self.hashes)))
        return " \\\n    ".join([first, *hashes]) + "\n"


class Index(NamedTuple):
    """A `flat` one is a folder or a page of files. An `explicit` one serves only those it is named
    for, and a `default` one takes the place of the usual one."""

    address: str
    name: str = ""
    flat: bool = False
    explicit: bool = False
    default: bool = False


class Platform(NamedTuple):
    """`where` is as uv names it, or None for this machine."""

    python: str
    where: str | None

    def flags(self) -> list[str]:
        where = ["--python-platform", self.where] if self.where else []
        return ["--python-version", self.python, *where]

    @property
    def full_python(self) -> str:
        """With no patch release given, a late one."""
        return self.python if self.python.count(".") == 2 else f"{self.python}.99"

    def satisfies(self, marker: str | None, **more: Any) -> bool:
        facts = {"python_version": self.full_python.rpartition(".")[0], "extra": ""}
        facts |= dict.fromkeys(("python_full_version", "implementation_version"), self.full_python)
        if self.where:
            facts |= {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
        facts["platform_machine"] = (self.where or platform.machine()).partition("-")[0]
        try:
            return not marker or Marker(marker).evaluate({**facts, **more})
        except (InvalidMarker, UndefinedEnvironmentName) as error:
            raise InputError(f"Can't read the marker `{marker}`: {error}") from error


def entries_of(lock: str) -> list[str]:
    return [each for each in re.split(r"(?<!\\\n)^(?=\S)", lock, flags=re.MULTILINE) if each]


def name_of(entry: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", entry, maxsplit=1)[0])


def is_large(name: str) -> bool:
    return name == "torch" or bool(COMPANIONS.fullmatch(name))


def pins_of(lock: str, target: Platform) -> dict[str, Pin]:
    """Those that are installed on `target`, by name."""
    pins = {}
    for entry in entries_of(lock):
        found = _ENTRY.match(" ".join(re.sub(r"(?m)(^|\s)#.*|\\$", "", entry).split()))
        if found and target.satisfies((found[4] or "").strip()):
            name, hashes = name_of(entry), tuple(re.findall(r"--hash=sha256:(\w+)", entry))
            pins[name] = Pin(name, found[2] or "", hashes, location=found[3])
    return pins


def lock_text(pins: Iterable[Pin]) -> str:
    return "".join(pin.entry() for pin in sorted(pins, key=lambda pin: pin.name))


def local_path(address: str) -> Path | None:
    if address.startswith("file:"):
        return Path(unquote(urlsplit(address).path))
    return None if "://" in address else Path(address)


def origin_of(address: str) -> str | None:
    """One spelling for an index, with no secret. PyPI stands for whichever mirror uv is given."""
    if path := local_path(address):
        return str(path)
    return None if urlsplit(address).hostname in _PYPI else without_credentials(address).rstrip("/")
