"""The script's flags, and its way of reading them."""

import click

from torchrig.compat.spreading import spread

_LSTM_FLAGS = {
    "--lstmSeqLength": ("sequence", 100),
    "--lstmNumLayers": ("layers", 1),
    "--lstmInputSize": ("input", 512),
    "--lstmHiddenSize": ("hidden", 512),
    "--lstmMiniBatch": ("batch", 64),
}
_ALL = ("lstm_jit", "resnet50_jit")  # the script's, for --models with no name


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = []
        for word, following in zip(args, [*args[1:], "-"], strict=False):
            named += [word, *_ALL] if word == "--models" and following.startswith("-") else [word]
        return super().parse_args(ctx, spread(named, ("--models",)))


PARAMS = (
    click.Option(
        ["--models"],
        multiple=True,
        default=_ALL[:1],
        metavar="[NAME]...",
        help="lstm_jit, resnet50_jit, lstm_eager, resnet50_eager, a built-in workload or its "
        "case's id, or a suite.  [default: lstm_jit]",
    ),
    *(
        click.Option(
            [flag, name], type=click.IntRange(1), default=usual, show_default=True, metavar="N"
        )
        for flag, (name, usual) in _LSTM_FLAGS.items()
    ),
    click.Option(
        ["--warmup"], type=click.IntRange(0), default=2, metavar="N", help="Untimed steps."
    ),
    click.Option(["--nloops"], type=int, metavar="N", help="Ignored, as in the script."),
    click.Option(
        ["--timer-min-run-time", "--timer_min_run_time"],
        type=click.FloatRange(0, 86_400),
        default=0,
        metavar="SECONDS",
        help="The least time measured for each arm.  [default: until it is decided]",
    ),
    click.Option(
        ["--sampling"],
        type=click.FloatRange(0, 1, min_open=True),
        default=0.0001,
        show_default=True,
        metavar="SHARE",
        help="Of the operators, how many the observer sees.",
    ),
)
