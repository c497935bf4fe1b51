"""Keep credentials out of locks, logs and results."""

import re
from collections.abc import Mapping

HIDDEN = "<hidden>"
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|KEY", re.IGNORECASE)
_SHORTEST_SECRET = 6  # characters; hiding a "1" or a "true" would garble any text
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s,)`]*")


def without_credentials(text: str) -> str:
    """Drop the user, password and query of every address in `text`."""
    return _QUERY.sub(r"\1", _USER_INFO.sub("", text))


def without_secrets(text: str, variables: Mapping[str, str]) -> str:
    """What a case printed or raised may quote its variables."""
    for value in secrets_among(variables).values():
        text = text.replace(value, HIDDEN)
    return without_credentials(text)


def secrets_among(variables: Mapping[str, str]) -> dict[str, str]:
    named = ((name, value) for name, value in variables.items() if _SECRET_NAME.search(name))
    return {name: value for name, value in named if len(value) >= _SHORTEST_SECRET}


def public_variables(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: HIDDEN if _SECRET_NAME.search(name) else without_credentials(value)
        for name, value in sorted(variables.items())
    }
