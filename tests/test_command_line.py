"""What every command does alike: help, colour, pipes and endings."""

import os
import pty
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rig import COMMAND, ROOT, torchrig
from torchrig.cli.flags import record
from torchrig.cli.group import torchrig as group
from torchrig.plan.selection import Selection

COMMANDS = [
    [name, *inner]
    for name, command in group.commands.items()
    for inner in ([each] for each in getattr(command, "commands", ()))
] + [[name] for name, command in group.commands.items() if not hasattr(command, "commands")]


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_help_has_an_example_that_the_command_accepts(words):
    examples = torchrig(*words, "--help").out.partition("Example:\n")[2].partition("\n\n")[0]
    command = group
    for word in words:
        command = command.commands[word]
    for example in examples.split("\n"):
        typed = shlex.split(example, comments=True)
        assert typed[: len(words) + 1] == ["torchrig", *words]
        command.make_context(words[-1], typed[len(words) + 1 :])


def test_help_has_every_command_once_under_its_job_in_a_whole_sentence():
    jobs = [each.splitlines() for each in torchrig("--help").out.split("\n\n")]
    jobs = [each for each in jobs if each[0].endswith(":") and each[0][0] != " "][1:]
    rows = [line.split() for _, *lines in jobs for line in lines if line[2] != " "]
    assert len(jobs) > 3
    assert sorted(row[0] for row in rows) == sorted(group.commands)
    assert not [row for row in rows if row[-1].endswith("...")]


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


def test_a_flag_that_no_record_takes_is_a_bug():
    assert record(Selection, {"keywords": "add"}) == Selection("add")
    with pytest.raises(TypeError, match="gates"):
        record(Selection, {"keywords": "add", "gates": {"slower"}})


def on_import(folder, module, action):
    """The environment for a host that does `action` when it comes to import `module`."""
    (folder / "sitecustomize.py").write_text(
        "import os, signal, sys\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "class Finder:\n"
        "    def find_spec(name, *_):\n"
        f"        if name == {module!r}: {action}\n"
        "sys.meta_path.insert(0, Finder)\n"
    )
    return {**os.environ, "PYTHONPATH": str(folder)}


@pytest.mark.parametrize("module", ["click", "torchrig.commands.listing"])
@pytest.mark.parametrize(
    ("action", "message", "traceback"),
    [
        ("bytearray(2**60)", "ran out of memory", False),
        ("import mmap; mmap.mmap(-1, 2**60)", "ran out of memory", False),
        ("1 / 0", "ZeroDivisionError", True),
        ("raise EOFError", "EOFError", True),
    ],
)
def test_a_host_that_fails_has_an_exit_code_of_its_own(here, module, action, message, traceback):
    done = torchrig("list", "environments", env=on_import(here, module, action), code=4)
    assert message in done.err
    assert ("Traceback" in done.err) == traceback


@pytest.mark.parametrize("megabytes", [100, 200])
def test_an_address_space_too_small_for_numpy_is_a_lack_of_memory(megabytes):
    limited = ("prlimit", f"--as={megabytes << 20}")
    done = torchrig("report", ROOT / "tests/results/versions/1.json", inside=limited, code=4)
    assert "ran out of memory" in done.err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["click", "torchrig.cli.results", "torchrig.commands.listing"])
@pytest.mark.parametrize("command", [COMMAND, [Path(sys.executable).with_name("torchrig")]])
def test_an_interruption_while_starting_is_quiet(here, command, module, number):
    env = on_import(here, module, f"os.kill(os.getpid(), {int(number)})")
    done = subprocess.run([*command, "list", "environments"], env=env, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr.strip()) == (130, b"", b"")


def test_nothing_else_is_loaded_before_an_interruption_can_be_handled():
    code = "import errno, os, sys; old = {*sys.modules}; import torchrig.cli.main"
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; print(*{{*sys.modules}} - old)"]
    )
    assert sorted(loaded.split()) == [b"torchrig", b"torchrig.cli", b"torchrig.cli.main"]
