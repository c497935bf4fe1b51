import pytest

from rig import torchrig
from torchrig.errors import unknown


@pytest.mark.parametrize(
    ("name", "choices", "hint"),
    [
        ("SLOW", ["failed", "slower"], " The nearest is 'slower'."),
        ("banana", ["slower", "failed"], " The choices are 'slower', 'failed'."),
        ("", {"b", "c", "a"}, " The choices are 'a', 'b', 'c'."),
        ("banana", [], ""),
    ],
)
def test_a_name_gets_the_nearest_choice_only_if_that_is_close(name, choices, hint):
    assert str(unknown("gate", name, choices)) == f"Unknown gate '{name}'.{hint}"


def test_a_long_list_is_cut_and_keeps_the_choices_that_hold_the_name():
    message = str(unknown("model", "vit", [*map(str, range(100)), "a_very_large_vit"]))
    assert "The choices are 'a_very_large_vit', '0', '1', " in message
    assert message.endswith("'18' and 81 more.")


@pytest.mark.parametrize(
    ("arguments", "choice"),
    [
        ("run zzzz", "quick"),
        ("run -k zzzz", "add"),
        ("run --tag zzzz", "matrix"),
        ("run -e zzzz", "cpu"),
        ("run --fail-on zzzz", "slower"),
        ("run --across mode=eager,zzzz", "compile"),
    ],
)
def test_a_name_like_no_other_gets_the_choices(here, arguments, choice):
    refusal = torchrig(*arguments.split(), "--dry-run", code=2).err
    assert f"'{choice}'" in refusal.partition("The choices are")[2]
    assert "nearest" not in refusal
