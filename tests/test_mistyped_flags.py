"""`ops` and `sweep` pass over unknown flags, but never over one that was meant as ours."""

import pytest

from results.scripted import torchrig

SCRIPTS = {"ops": ("ops", "--operators", "neg"), "sweep": ("sweep", "-m", "mlp")}


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize(
    ("typed", "nearest"),
    [
        *((f"{flag} slower", "--fail-on") for flag in ("--failon", "--FAIL-ON", "--fial-on")),
        *((f"{flag} slower", "--fail-on") for flag in ("-fail-on", "---fail-on", "\u2014fail-on")),
        ("--failOn=slower", "--fail-on"),
        ("--fail-on-slower", "--fail-on"),
        ("--gate memory,Slower", "--fail-on"),
        ("--exit-if=mismatch", "--fail-on"),
        ("--margn 2%", "--margin"),
        ("--dryrun", "--dry-run"),
        ("--bud 2m", "--budget"),
    ],
)
def test_a_near_miss_is_refused(here, script, typed, nearest):
    done = torchrig(*SCRIPTS[script], *typed.split(), "--dry-run")
    assert done.code == 2
    assert f"The nearest is '{nearest}'." in done.err


@pytest.mark.parametrize(
    ("script", "typed", "ignored"),
    [
        ("ops", "--ai_pep_format true", True),
        ("ops", "--output-dir logs", True),
        ("ops", "--disable-output", True),
        ("ops", "--forward_only --tag_filter long", False),
        ("sweep", "--fuser fuser2", True),
        ("sweep", "--flops fvcore", True),
        ("sweep", "--mode compile --precision bf16 --channels-last -teval", False),
    ],
)
def test_the_flags_of_the_scripts_and_of_models_pass(here, script, typed, ignored):
    done = torchrig(*SCRIPTS[script], *typed.split(), "--dry-run")
    assert (done.code, "is ignored" in done.err) == (0, ignored)
