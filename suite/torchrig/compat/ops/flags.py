"""The script's flags, and its way of reading them."""

import re
from pathlib import Path

import click

from torchrig.commands.lists import words
from torchrig.commands.output import note
from torchrig.compat.near_misses import long_flags, refuse_near_miss, refuse_wrong_dashes

_SWITCHES = {
    "--report-aibench": "Print PyTorchObserver lines.",
    "--print-per-iter": "Time single steps, and print a PyTorchObserver line for the last 50.",
    "--use-jit": "Run in TorchScript.",
    "--use-compile": "Run under torch.compile.",
    "--forward-only": "Leave out the backward tests.",
}
_TRUTHS = ("yes", "true", "t", "y", "1", "no", "false", "f", "n", "0")
_COUNT = click.IntRange(1, 10**9)


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """As in the script: `_` may stand for `-`, a BOOL is optional, and unknown flags pass."""
        known = long_flags(ctx)
        refuse_wrong_dashes(args, known)
        kept, waiting = [], args[::-1]
        while waiting:
            word = waiting.pop()
            flag, equals, value = word.partition("=")
            flag = flag.replace("_", "-")
            following = waiting[-1] if waiting and not equals else None
            if not word.startswith("--") or word == "--":
                kept.append(word)
            elif flag in _SWITCHES and not equals:
                given = following is not None and following.lower() in _TRUTHS
                kept += [flag, waiting.pop() if given else "true"]
            elif flag in known:
                kept.append(flag + equals + value)
            else:
                refuse_near_miss(word.partition("=")[0], following or value, known)
                if following and not following.startswith("-") and not Path(following).exists():
                    word += f" {waiting.pop()}"
                note(f"Warning: {word} is not a flag of `torchrig ops`, and is ignored.")
        return super().parse_args(ctx, kept)


def _letters(text: str) -> frozenset[str] | None:
    if text == "None":
        return None
    ranges = [re.fullmatch(r"(\w)(?:-(\w))?", each) for each in words(text.lower())]
    if not ranges or not all(ranges):
        raise click.BadParameter(f"'{text}' is not a range of first letters such as a-c or b,d-f.")
    spans = (range(ord(each[1]), ord(each[2] or each[1]) + 1) for each in ranges if each)
    return frozenset(chr(code) for span in spans for code in span)


PARAMS = (
    click.Argument(["paths"], nargs=-1, type=Path, metavar="[FILE or FOLDER]..."),
    click.Option(["--tag-filter"], metavar="TAG", help="One tag, or `all`.  [default: short]"),
    click.Option(["--operators"], metavar="A,B", default="None", help="By module name."),
    click.Option(["--operator-range"], type=_letters, metavar="a-c", help="By first letter."),
    click.Option(["--test-name"], metavar="NAME", help="Exactly this test, whatever its tag."),
    click.Option(
        ["--device"], default="None", metavar="cpu|cuda", help="Only tests for this device."
    ),
    click.Option(["--list-ops"], is_flag=True, help="Print the operators, and run nothing."),
    click.Option(["--list-tests"], is_flag=True, help="Print the tests, and run nothing."),
    click.Option(
        ["--iterations"], type=click.IntRange(-1, 10**9), metavar="N", help="Steps in a block."
    ),
    click.Option(["--num-runs"], type=_COUNT, metavar="N", help="The same as --rounds."),
    click.Option(["--min-time-per-test"], type=click.IntRange(0), default=0, metavar="SECONDS"),
    click.Option(
        ["--warmup-iterations"], type=click.IntRange(-1), metavar="N", help="Untimed steps."
    ),
    click.Option(["--omp-num-threads"], type=_COUNT, metavar="N", help="The same as --threads."),
    click.Option(["--mkl-num-threads"], type=_COUNT, metavar="N", help="The same as --threads."),
    *(
        click.Option([name], type=bool, default=False, metavar="[BOOL]", help=text)
        for name, text in _SWITCHES.items()
    ),
    click.Option(["--output-csv"], default="benchmark_logs", show_default=True, metavar="FILE"),
    click.Option(["--output-json"], metavar="FILE"),
    click.Option(
        ["--output-json-for-dashboard"],
        default="benchmark-results.json",
        show_default=True,
        metavar="FILE",
    ),
    click.Option(["--benchmark-name"], default="PyTorch operator benchmark", metavar="NAME"),
    click.Option(["--framework"], default="PyTorch", hidden=True),
)
