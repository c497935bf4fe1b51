"""The JSON report: the result, with its answers first."""

import json

from torchrig.report.answer import answers
from torchrig.results.document import Result
from torchrig.results.parts import without_answers


def render(result: Result) -> str:
    found = [each.as_data() for each in answers(result) if each.outcome]
    document = {"answers": found, **without_answers(result)}
    return json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n"
