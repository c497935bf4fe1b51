"""Greedy decoding with a cache, a token at a time, by a model of Hugging Face's transformers."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from torchrig.workloads.extras import extra
from torchrig.workloads.interface import Request, Step, Unsupported
from torchrig.workloads.models.hubs import files_of


class Decoder:
    def __init__(self, folder: str, dtype: str, device: Any, prompts: list[str]) -> None:
        library = extra("transformers")
        config = library.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        self.has_encoder, self.device = config.is_encoder_decoder, device
        kind = library.AutoModelForSeq2SeqLM if self.has_encoder else library.AutoModelForCausalLM
        model = kind.from_pretrained(folder, use_safetensors=True)
        self.model = model.to(device, getattr(torch, dtype)).eval()
        for weight in self.model.parameters():  # or they stay pages of the file
            weight.data = weight.data.clone()
        self.tokenizer = library.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self.prompts = [self.tokenizer(each)["input_ids"] for each in prompts]
        ends = self.model.generation_config.eos_token_id
        self.ends = ends if isinstance(ends, list) else [ends]
        known = inspect.signature(self.model.forward).parameters
        self.last_only = {name: 1 for name in ("logits_to_keep",) if name in known}

    @torch.no_grad()
    def begin(self, number: int) -> Any:
        """Read that prompt. Returns the logits of the first token."""
        self.cache, self.encoded = None, None
        if not self.has_encoder:
            return self.forward(self.prompts[number])
        prompt = torch.tensor([self.prompts[number]], device=self.device)
        self.encoded = self.model.get_encoder()(input_ids=prompt)
        return self.forward([self.model.generation_config.decoder_start_token_id])

    @torch.no_grad()
    def forward(self, tokens: list[int]) -> Any:
        """Add those to the text. Returns the logits of the next token."""
        new = torch.tensor([tokens], device=self.device)
        given = {"input_ids": new, **self.last_only}
        if self.has_encoder:
            given = {"decoder_input_ids": new, "encoder_outputs": self.encoded}
        output = self.model(**given, past_key_values=self.cache, use_cache=True)
        self.cache = output.get("past_key_values")
        if self.cache is None:
            raise Unsupported("this model keeps no cache of keys and values, so it can't generate")
        return output.logits[0, -1]

    def generate(self, number: int, most: int) -> list[int]:
        tokens = [int(self.begin(number).argmax())]
        while len(tokens) < most and tokens[-1] not in self.ends:
            tokens.append(int(self.forward(tokens[-1:]).argmax()))
        return tokens


def build(request: Request) -> Step:
    """The step writes the longest prompt's text, which warms up and shows the peak of memory."""
    definition, most = request.definition, request.params["tokens"]
    folder = files_of(request, definition["arguments"]["repository"])
    decoder = Decoder(folder, request.axes["dtype"], request.device, definition["prompts"])
    lengths = list(map(len, decoder.prompts))
    if not all(lengths):
        raise Unsupported(
            "its tokenizer makes no token of a prompt. Are the tokenizer's files there?"
        )
    room = getattr(decoder.model.config, "max_position_embeddings", None)
    longest = lengths.index(max(lengths))
    if room and not decoder.has_encoder and max(lengths) + most - 1 > room:
        raise Unsupported(
            f"prompt {longest + 1} has {max(lengths):,} tokens, and with {most} more "
            f"it passes the model's limit of {room:,}"
        )
    return Step(lambda: decoder.generate(longest, most), state={}, decoder=decoder)
