"""The report formats. A renderer is imported when it is used, so that `--help` stays quick."""

import os
import sys
from importlib import import_module
from types import ModuleType

from torchrig.errors import unknown
from torchrig.results.document import Result
from torchrig.results.styles import unstyled

FORMATS = ("terminal", "html", "markdown", "csv", "json", "compare", "summary")

_MODULES = {"html": "page", "csv": "spreadsheet", "json": "document", "summary": "answer_text"}
_FOR_TERMINALS = ("terminal", "compare", "summary")

# For a terminal whose encoding lacks our marks. One character for each, to keep the columns.
_PLAIN = dict(zip("≈▲▼≠✗∅•×–—·…│─→µ▁▂▃▄▅▆▇█", "~^v#x-*x---.|->u12345678", strict=True))


def render(result: Result, format: str) -> str:
    """The whole report, ending in a newline. `terminal` is 80 columns wide, without colour."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    text: str = _renderer(format).render(unstyled(result))
    return text


def show(result: Result, format: str) -> None:
    """Write the report to stdout: in the terminal's encoding, or for a file format in UTF-8."""
    out = sys.stdout
    if format in _FOR_TERMINALS:
        colour = (
            out.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        )
        out.write(
            encodable(_renderer(format).render(unstyled(result), colour), out.encoding or "utf-8")
        )
    elif hasattr(out, "buffer"):
        out.flush()
        out.buffer.write(render(result, format).encode())
    else:
        out.write(render(result, format))
    out.flush()


def _renderer(format: str) -> ModuleType:
    return import_module(f"torchrig.report.{_MODULES.get(format, format)}")


def encodable(text: str, encoding: str) -> str:
    lacking = {
        ord(mark): plain for mark, plain in _PLAIN.items() if not mark.encode(encoding, "ignore")
    }
    return text.translate(lacking).encode(encoding, "backslashreplace").decode(encoding)
