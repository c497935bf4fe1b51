"""What every command does alike: help, colour and pipes."""

import os
import pty
import shlex
import subprocess

import pytest

from rig import COMMAND, ROOT, torchrig
from torchrig.cli.main import torchrig as group

COMMANDS = [
    [name, *inner]
    for name, command in group.commands.items()
    for inner in ([each] for each in getattr(command, "commands", ()))
] + [[name] for name, command in group.commands.items() if not hasattr(command, "commands")]


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_help_has_an_example_that_the_command_accepts(words):
    example = torchrig(*words, "--help").out.partition("Example:\n")[2].split("\n")[0]
    typed, command = shlex.split(example), group
    assert typed[: len(words) + 1] == ["torchrig", *words]
    for word in words:
        command = command.commands[word]
    command.make_context(words[-1], typed[len(words) + 1 :])


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_no_color_is_set(no_color, coloured):
    ours, theirs = pty.openpty()
    env = {**os.environ, "NO_COLOR": no_color, "TERM": "xterm"}
    with subprocess.Popen(
        [*COMMAND, "report", ROOT / "results/reference"], stdout=theirs, env=env
    ) as host:
        os.close(theirs)
        assert (b"\x1b[" in os.read(ours, 200)) == coloured
        host.kill()
    os.close(ours)


def test_a_pipe_gets_no_colour_and_its_closing_is_no_error_and_no_gate():
    assert "\x1b" not in torchrig("report", ROOT / "results/reference").out
    command = [*COMMAND, "list", "cases", "operators", "--tag", "all"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as host:
        host.stdout.close()
        assert (host.stderr.read(), host.wait()) == (b"", 141)
