import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchrig.environments.named import named_environments
from torchrig.environments.releases import requirements_for
from torchrig.environments.spec_syntax import ParsedSpec, parse_spec
from torchrig.environments.specs import resolve
from torchrig.errors import InputError


def resolved(*specs, extra=()):
    return resolve(specs, extra, named_environments())


def test_a_comma_separates_only_before_a_key():
    spec = parse_spec("2.14.1,with=numpy>=1.26,<2,env.CUDA_VISIBLE_DEVICES=0,1, label=a b")
    assert spec == ParsedSpec(
        "2.14.1", {"label": "a b"}, ("numpy>=1.26,<2",), {"CUDA_VISIBLE_DEVICES": "0,1"}
    )


VALUES = st.text("abc019.,<>-_/é", min_size=1)


@given(
    st.dictionaries(st.sampled_from(["label", "python", "target"]), VALUES),
    st.lists(VALUES, max_size=3),
    st.dictionaries(st.sampled_from(["A", "OMP_X"]), VALUES),
)
def test_a_spec_survives_being_printed(keys, requirements, variables):
    spec = ParsedSpec("cpu", keys, tuple(requirements), variables)
    assert parse_spec(str(spec)) == spec


@given(
    st.lists(st.sampled_from([*"=,.:/ \n\0é#", "cpu", "2.13.0", "env.", "with", "label", "wheel"]))
)
def test_any_text_is_a_spec_or_is_refused(pieces):
    try:
        (environment,) = resolved("".join(pieces))
    except InputError as error:
        refusal = str(error)
        assert refusal
    else:
        assert environment.label.isprintable()


def test_secrets_are_not_printed():
    text = "cpu,index=https://me:pw@index.test/simple?token=t,env.HF_TOKEN=abc"
    assert str(parse_spec(text)) == "cpu,index=https://index.test/simple,env.HF_TOKEN=<hidden>"


def test_labels_come_out_distinct():
    labels = [each.label for each in resolved("cpu", "cpu", "2.13.0,label=cpu#2", "cpu")]
    assert labels == ["cpu", "cpu#3", "cpu#2", "cpu#4"]


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        (["cpu,label=a", "cpu,label=a"], "Two environments have the label 'a'"),
        (["cpu,label=a,label=b"], "sets 'label' twice"),
        (["label=a"], "must start with an environment"),
        (["cpu,label="], "needs a value"),
        (["current,with=numpy"], "used as it is"),
        (["cpu,with=./absent"], "no package at"),
        (["cpu,with=a b c"], "neither a requirement"),
        (
            ["cpu,with=a @ https://me:pw@files.test/a.whl"],
            "'a @ https://files.test/a.whl' can't be",
        ),
        (["wheel:torch.zip"], "needs a .whl file"),
    ],
)
def test_bad_specs(specs, message):
    with pytest.raises(InputError, match=message):
        resolved(*specs)


@pytest.mark.parametrize(
    ("release", "torchvision"),
    [
        ("2.0.1", "==0.15.*"),
        ("2.13.0", "==0.28.*"),
        ("2.14.1", ">=0.29,<=0.29.1"),
        ("2.16.0", ">=0.29.2"),
    ],
)
def test_each_release_gets_its_torchvision(release, torchvision):
    assert requirements_for(release)[:2] == (f"torch=={release}", f"torchvision{torchvision}")


def test_unquoted_versions_in_a_users_file_keep_their_zeros(tmp_path):
    path = tmp_path / "environments.yaml"
    path.write_text("environments:\n  2.10: {python: 3.10, requirements: [torch], env: {A: 1.50}}")
    (environment,) = resolve(["2.10"], (), named_environments(path))
    assert (environment.python, environment.variables) == ("3.10", {"A": "1.50"})
