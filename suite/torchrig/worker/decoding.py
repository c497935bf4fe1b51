"""One token of a generated text, timed, with the logits that say how close its choice was."""

from __future__ import annotations

from typing import Any, Callable

from torchrig.protocol import Decode, Decoded
from torchrig.worker.timing import time_block

_RIVALS = 5


def decode(decoder: Any, synchronize: Callable[[], object], request: Decode) -> Decoded:
    seen: list[Any] = []

    def step() -> None:
        token = request.token
        logits = decoder.begin(request.prompt) if token is None else decoder.forward([token])
        seen[:] = logits, int(logits.argmax())

    elapsed = time_block(step, 1, synchronize)
    logits, token = seen
    best = logits.float().topk(min(_RIVALS, len(logits)))
    return {
        "status": "ok",
        "ns": elapsed,
        "token": token,
        "best": [list(each) for each in zip(best.indices.tolist(), best.values.tolist())],
        "ends": token in decoder.ends,
        "prompt": decoder.prompts[request.prompt] if request.token is None else [],
    }
