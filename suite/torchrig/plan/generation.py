"""Text generation by a model of the Hugging Face hub as a case."""

import re
from pathlib import Path

from torchrig.catalog.workload import Workload
from torchrig.errors import InputError
from torchrig.plan.cases import Case, default_case
from torchrig.results.decoding import read_text

GENERATE, TOKENS = "generate", 32
_MOST_PROMPTS, _MOST_CHARACTERS = 1000, 2_000_000
_TOKEN_SECONDS = 0.015  # for a model of about 100 million weights


def generation_case(name: str, prompts: str | None) -> Case:
    """`prompts` names a file with one on each line."""
    if not name.startswith("hf:") or name == "hf:":
        raise InputError(f"Only a model that is named hf:NAME can generate, and not '{name}'.")
    if prompts is None:
        raise InputError("To generate, give prompts: a file with a prompt on each line.")
    texts = _prompts_in(prompts)
    definition = {"kind": "generation", "arguments": {"repository": name[3:]}, "prompts": texts}
    params = {"task": GENERATE, "tokens": TOKENS}
    seconds = _TOKEN_SECONDS * TOKENS
    return default_case(Workload(name, "hf", definition, params, seconds, entry={"file": prompts}))


def _prompts_in(name: str) -> list[str]:
    try:
        text = read_text(Path(name))
    except InputError as error:
        raise InputError(f"Can't read the prompts in {name}: {error}") from error
    if "\0" in text:
        raise InputError(f"{name} is not UTF-8 text. Save the file as UTF-8.")
    prompts = [line.strip() for line in re.split(r"[\r\n]", text) if line.strip()]
    if not prompts:
        raise InputError(f"{name} has no prompt. Write one on each line.")
    if len(prompts) > _MOST_PROMPTS or len(text) > _MOST_CHARACTERS:
        raise InputError(
            f"{name} is past the limit of {_MOST_PROMPTS:,} prompts "
            f"and {_MOST_CHARACTERS:,} characters."
        )
    return prompts
