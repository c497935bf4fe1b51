from torchrig.measure.agreement import compare_outputs, compare_with_eager


def inspection(value, random=False, **changes):
    digest = {"dtype": "float32", "shape": [1], "nan": 0, "+inf": 0, "-inf": 0}
    digest |= {"largest": abs(value), "rms": abs(value), "samples": [value], **changes}
    return {"outputs": [digest], "partial": False, "input_hash": "h", "random": random}


def test_other_draws_excuse_other_values_and_nothing_else():
    before = inspection(1.0, random=True)
    assert "only the form" in compare_outputs(before, inspection(2.0), same_generator=False)
    assert not compare_outputs(before, inspection(2.0), same_generator=True)["agree"]
    assert not compare_outputs(before, inspection(1.0, nan=1), same_generator=False)["agree"]


def test_a_gradient_that_is_all_rounding_is_judged_by_its_neighbours():
    before, after = inspection(1e-9), inspection(-1e-9)
    assert not compare_outputs(before, after, True)["agree"]
    for side in (before, after):
        side["outputs"] += inspection(0.5)["outputs"]
    assert compare_outputs(before, after, True)["agree"]


def test_the_tolerance_is_that_of_the_coarsest_arithmetic():
    before, after = inspection(1.0), inspection(1.01)
    assert not compare_outputs(before, after, True)["agree"]
    assert compare_outputs(before, after | {"precision": "bfloat16"}, True)["agree"]


def test_a_step_that_changes_its_inputs_is_not_compared_with_eager():
    seen = inspection(1.0) | {"eager_outputs": inspection(2.0)["outputs"], "random": False}
    assert not compare_with_eager(seen | {"drifts": False})["agree"]
    assert compare_with_eager(seen | {"drifts": True}) is None


def test_training_allows_for_more_rounding_in_such_a_gradient():
    def trained(gradient):
        outputs = [*inspection(1.0)["outputs"], *inspection(gradient)["outputs"]]
        return inspection(0.0) | {"outputs": outputs, "trains": True}

    assert compare_outputs(trained(1e-6), trained(-1e-6), True)["agree"]
    assert not compare_outputs(trained(1e-4), trained(2e-4), True)["agree"]
