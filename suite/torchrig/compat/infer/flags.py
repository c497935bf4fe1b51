"""The script's flags, and its way of reading them."""

from functools import partial
from pathlib import Path

import click

from torchrig.compat.spreading import spread

SPLITS = "--pipeline-splits"
_COUNT = click.IntRange(1, 65536)
_choice = partial(click.Choice, case_sensitive=False)


def _switch(name: str, text: str) -> click.Option:
    """It has a negative form and no default, so that it can override a config either way."""
    return click.Option([f"--{name}/--no-{name}"], default=None, help=text)


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, spread(args, (SPLITS,)))


PARAMS = (
    click.Option(
        ["--config"], metavar="NAME", help="A named set of these flags; flags override it."
    ),
    click.Option(["--config-path"], type=Path, metavar="FILE", help="Your own configs.yml."),
    click.Option(
        ["--model"], metavar="NAME", help="A torchvision classifier.  [default: resnet18]"
    ),
    click.Option(["--micro-batch-size"], type=_COUNT, metavar="N", help="[default: 1]"),
    click.Option(["--precision"], type=_choice(["16.16", "32.32"]), help="[default: 16.16]"),
    click.Option(
        ["--data"],
        type=_choice(["real", "generated", "synthetic"]),
        help="Images, one random image, or no transfers at all.  [default: real]",
    ),
    click.Option(["--images"], type=Path, metavar="DIR", help="The images of --data real."),
    _switch("random-weights", "Fetch no pretrained weights."),
    click.Option(["--weights"], type=Path, metavar="FILE", help="A state dict of your own."),
    _switch("eight-bit-io", "Send the images as bytes, and cast them on the device."),
    click.Option(
        ["--normalization-location"],
        type=_choice(["host", "device", "ipu", "none"]),
        help="On the device (or ipu), it is timed.  [default: host]",
    ),
    click.Option(
        ["--iterations"], type=_COUNT, metavar="N", help="Steps in a round.  [default: 100]"
    ),
    click.Option(
        ["--instances"], type=_COUNT, metavar="N", help="Processes, under torchrun or poprun."
    ),
    _switch("half-partial", "IPU: accumulate in float16."),
    click.Option(["--replicas"], type=_COUNT, metavar="N", help="IPU: copies, over all instances."),
    click.Option(
        ["--device-iterations"], type=_COUNT, metavar="N", help="IPU: micro-batches a call."
    ),
    click.Option([SPLITS], multiple=True, metavar="LAYER...", help="IPU: each starts a new stage."),
    _switch("compile-only", "IPU: compile, with no device, and run nothing."),
    _switch("profile", "IPU: write Poplar's profile under --out."),
)
