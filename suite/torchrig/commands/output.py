"""Results go to stdout. Progress and notes go to stderr."""

import json
import sys

import click

from torchrig.report.formats import encodable
from torchrig.results.text import visible


def say(text: str) -> None:
    click.echo(text, err=True)


def note(text: str) -> None:
    """For one line that holds text from a user's file."""
    say(visible(text))


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))


def print_text(text: str) -> None:
    click.echo(encodable(text, sys.stdout.encoding or "utf-8"))
