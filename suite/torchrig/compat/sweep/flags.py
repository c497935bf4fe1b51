"""The script's flags, and its way of reading them."""

import click

from torchrig.compat.near_misses import long_flags, refuse_wrong_dashes
from torchrig.compat.spreading import spread


class Command(click.Command):
    ignore_unknown_options = True  # they are the models'

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        refuse_wrong_dashes(args, long_flags(ctx))
        return super().parse_args(ctx, spread(args, ("-m", "--models")))


PARAMS = (
    click.Argument(["extra_args"], nargs=-1, type=click.UNPROCESSED, metavar="[MODEL OPTION]..."),
    click.Option(
        ["-m", "--models"],
        multiple=True,
        metavar="NAME...",
        help="Built-in ones, timm:NAME, hf:NAME or Python files.  [default: all]",
    ),
    click.Option(["-t", "--tests"], default="eval", metavar="eval,train", show_default=True),
    click.Option(
        ["-d", "--devices"], metavar="cpu,cuda", help="The environments, unless -e names them."
    ),
    click.Option(["-b", "--bs"], type=click.IntRange(1), metavar="N", help="The batch size."),
    click.Option(["--jit"], is_flag=True, help="Run in TorchScript, and compare with eager."),
    click.Option(["-o", "--output"], default="tb-output.json", metavar="FILE", show_default=True),
)
