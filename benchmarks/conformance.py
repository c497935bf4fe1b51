"""What the suite `conformance` covers, how long it takes, and whether its findings hold.

Runs are kept under --out, in the folders that the atlas uses, and a later call makes only those
that are missing.
"""

import argparse
import random
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from atlas import finished
from driver import Figure, conclude, share
from plain_scripts import printed_by, python_of
from torchrig.results.document import Comparison, Result

PAIRS = (("2.13.0", "2.14.1"), ("2.14.1", "2.16.0"))
DRAWN = 20
# Changes that people have reported. The suite knows none of them.
REPORTED = (
    ("2.13.0", "2.14.1", "clamp", "gradient"),
    ("2.0.1", "2.14.1", "dot", "values"),
    ("2.0.1", "2.14.1", "nn.functional.scaled_dot_product_attention", "strides"),
    ("2.5.1", "2.14.1", "multinomial", "stream"),
    ("2.0.1", "2.5.1", "load", "warning"),
    ("2.13.0", "2.14.1", "jit.trace", "warning"),
    ("2.8.0", "2.14.1", "asinh[mode=compile]", "values"),
)


def checked(folder: Path, old: str, new: str, *flags: str) -> Result:
    for release in (old, new):
        python_of(release.partition(",")[0])  # so that building is no part of the time
    return finished(folder, "check", "conformance", "-e", old, "-e", new, *flags)


def whole(out: Path, old: str, new: str) -> Result:
    return checked(out / f"{old}-{new.replace(',', '-')}" / "conformance", old, new)


def rows(result: Result) -> list[Comparison]:
    return [each for each in result["comparisons"] if each["metric"] == "outputs"]


def costs(out: Path) -> Iterator[Figure]:
    for old, new in (*PAIRS, ("2.0.1", "2.14.1")):
        result = whole(out, old, new)
        judged = [e for e in rows(result) if e["verdict"] in ("identical", "close", "differs")]
        operators = sum("/api/" not in each["case"] for each in judged)
        samples = sum(each["details"]["samples"]["compared"] for each in judged)
        told = f"{operators} operators, {samples:,} samples"
        yield Figure(f"{old} to {new}: compared", told, "600 operators", operators >= 600)
        run = result["runs"][0]
        begun, ended = (datetime.fromisoformat(str(run[key])) for key in ("started", "finished"))
        seconds = (ended - begun).total_seconds()
        yield Figure(f"{old} to {new}: time", f"{seconds:.0f} s", "under 600 s", seconds < 600)


def itself(out: Path) -> Iterator[Figure]:
    found = rows(whole(out, "2.14.1", "2.14.1,label=again"))
    differing = sum(each["verdict"] == "differs" for each in found)
    told = f"{differing} of {len(found)}"
    yield Figure("2.14.1 against itself: `differs`", told, "none", not differing)


def scripts(out: Path) -> Iterator[Figure]:
    findings = [
        (pair, row["case"], each)
        for pair in PAIRS
        for row in rows(whole(out, *pair))
        for each in row.get("findings", ())
        if each["reading"] != "harmless"
    ]
    confirmed = 0
    for pair, case, each in random.Random(0).sample(findings, DRAWN):
        old, new = (printed_by(each["script"], release) for release in pair)
        confirmed += old != new
        print(f"<!-- {case}: {each['text']}\n     {old!r}\n     {new!r} -->")
    yield share(
        f"of {len(findings)} findings, those drawn: confirmed", confirmed, DRAWN, least=0.95
    )


def reports(out: Path) -> Iterator[Figure]:
    found = 0
    for old, new, name, aspect in REPORTED:
        result = checked(out / "reported" / name, old, new, "--case", f"conformance/{name}")
        found += any(each["aspect"] == aspect for each in rows(result)[0].get("findings", ()))
    yield share("public reports found", found, len(REPORTED), least=1)


def main() -> None:
    parts = {each.__name__: each for each in (costs, itself, scripts, reports)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/atlas"))
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    conclude([figure for name in options.only for figure in parts[name](options.out)])


if __name__ == "__main__":
    main()
