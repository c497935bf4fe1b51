"""Text generation: near ties on scripted logits, and a small real model."""

import subprocess

import pytest

from rig import comparisons, saved_result, torchrig
from torchrig.metrics.outputs.tokens import Parting, compare_tokens
from torchrig.plan.generation import generation_case

MODEL = "distilbert/distilgpt2"
PROMPTS = "The capital of France is\nOnce upon a time\n"
# Once a text has 7 tokens, it favours the runner-up.
PLANT = """
import importlib.abc, importlib.util, os, sys

def plant(module):
    real = module.GPT2LMHeadModel.forward
    def forward(self, input_ids, past_key_values=None, use_cache=None):
        output = real(self, input_ids, past_key_values=past_key_values, use_cache=use_cache)
        if output.past_key_values.get_seq_length() >= 7:
            logits = output.logits[0, -1]
            logits[logits.topk(2).indices[1]] += 9
        return output
    module.GPT2LMHeadModel.forward = forward

class Finder(importlib.abc.MetaPathFinder):
    def find_spec(self, name, *_):
        if name == "transformers.models.gpt2.modeling_gpt2":
            sys.meta_path.remove(self)
            spec = importlib.util.find_spec(name)
            real = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (real(module), plant(module))
            return spec

sys.meta_path.insert(0, Finder())
"""
PLAIN = """
import sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])
prompt = tokenizer(sys.argv[2], return_tensors="pt")
tokens = model.generate(**prompt, max_new_tokens=6, do_sample=False)[0]
print(repr(tokenizer.decode(tokens[-4:])))
"""


def chosen(**logits):
    best = sorted(([ord(name), logit] for name, logit in logits.items()), key=lambda each: -each[1])
    return {"token": best[0][0], "best": best, "prompt": [1]}


def judged(old, new, dtype="float32"):
    first = chosen(a=5, b=1)
    (found,) = compare_tokens([[first, *old]], [[first, *new]], [dtype])
    return found if isinstance(found, Parting) else found.verdict


def test_a_model_that_gives_only_nan_is_not_checked():
    text = [[chosen(a=float("nan"))] * 2]
    assert [each.verdict for each in compare_tokens(text, text, ["float16"])] == ["unchecked"]


def test_a_near_tie_is_rounding_and_what_follows_it_is_still_compared():
    tie = [chosen(a=12.0001, b=12)], [chosen(a=12, b=12.0001)]
    assert judged(tie[0], tie[0]) == "identical"
    assert judged(*tie) == "close"
    assert judged([*tie[0], chosen(a=9, b=1)], [*tie[1], chosen(a=1, b=9)]) == (0, 2)


def test_a_tie_must_be_near_in_both_arms_and_for_their_dtype():
    assert judged([chosen(a=13, b=12)], [chosen(a=12, b=12.0001)]) == (0, 1)
    assert judged([chosen(a=12.0001, b=12)], [chosen(c=12.0001, a=12)]) == (0, 1)
    coarse = [chosen(a=12.1, b=12)], [chosen(a=12, b=12.1)]
    assert (judged(*coarse), judged(*coarse, "bfloat16")) == ((0, 1), "close")


def test_prompts_as_people_save_them(tmp_path):
    path = tmp_path / "prompts.txt"
    path.write_bytes(b"\xef\xbb\xbf\r\nOne \r\n\r\nTw\xc3\xb6\r\n")
    assert generation_case("hf:a/b", str(path)).definition["prompts"] == ["One", "Twö"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b" \n", "has no prompt"), ("a".encode("utf-16"), "UTF-8"), (b"a\n" * 1001, "1,000 prompts")],
)
def test_a_bad_file_of_prompts_is_refused(here, data, cause):
    (here / "p").write_bytes(data)
    assert cause in torchrig("run", "hf:a/b", "--task", "generate", "--prompts", "p", code=2).err


def test_its_flags_go_together(here):
    assert "needs --prompts" in torchrig("run", "hf:a/b", "--task", "generate", code=2).err
    assert "need --task" in torchrig("run", "hf:a/b", "--prompts", "p", code=2).err
    assert "hf:NAME" in torchrig("run", "quick", "--task", "generate", code=2).err


@pytest.mark.torch
def test_a_real_model_is_timed_and_its_texts_are_shown_from_where_they_part(here):
    (here / "prompts.txt").write_text(PROMPTS)
    (here / "sitecustomize.py").write_text(PLANT)
    libraries = "--with", "timm", "--with", "transformers", "--runtime", "venv"  # as in test_hubs
    task = "--task", "generate", "--prompts", "prompts.txt", "--tokens", 6
    arms = "-e", "cpu", "-e", f"cpu,label=new,env.PYTHONPATH={here}"
    done = torchrig("run", f"hf:{MODEL}", *task, *arms, *libraries, "--rounds", 1, "--out", "run")
    result = saved_result(here / "run")
    metrics = result["cases"][0]["measurements"][0]["metrics"]
    assert metrics["time"]["value"] > 2 * metrics["first_token"]["value"]
    assert metrics["time"]["value"] > 5 * metrics["per_token"]["value"]
    assert metrics["peak_host_memory"]["value"] > 82e6 * 4
    assert "tokens a second" in done.out
    (row,) = comparisons(result, "outputs").values()
    assert [each["index"] for each in row["differences"]] == [[3], [4]]
    python = torchrig("build", *libraries).out.partition(": ")[2].strip()
    plain = subprocess.check_output([python, "-c", PLAIN, MODEL, PROMPTS.split("\n")[0]], text=True)
    assert row["differences"][0]["baseline"] == plain.strip()
    assert "parts at token 3, after 'The capital of France is" in row["reason"]
    torchrig("export", "run", "--to", "script", "-o", "bug.py")
    assert plain.strip()[1:] in subprocess.check_output([python, "-I", "bug.py"], text=True)
