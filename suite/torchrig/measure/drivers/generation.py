"""Text generation in one round. The arms take turns of a few tokens, and all continue one text.

So they do the same work and are compared at every token, even after one would have chosen another.
"""

import math
from collections.abc import Sequence
from statistics import fmean, median

from torchrig.measure.drivers import samples
from torchrig.measure.drivers.outputs import other_work
from torchrig.measure.drivers.profiles import take_profiles
from torchrig.measure.drivers.visit import RoundContext, Visit
from torchrig.measure.run_state import CaseRecord, Entry
from torchrig.metrics.every_round import FIRST_TOKEN, PER_TOKEN
from torchrig.metrics.new_warnings import new_warnings
from torchrig.metrics.outputs.parts import Part, conclusion
from torchrig.metrics.outputs.tokens import Parting, compare_tokens
from torchrig.plan.planning import Arm
from torchrig.protocol import Decode, Decoded, Record, Spell
from torchrig.results.document import Difference

_TURN = 4  # tokens; all but the first find the caches as the arm left them
_FIRST_TOKENS = 8  # that a round times at the least, so few prompts are read several times
_SHOWN, _BEFORE = 5, 8  # partings whose texts are shown, and the tokens before each
_SAME_WORK = frozenset({"dtype"})  # beside those of any case; whether it changes the text is asked


def visit_generation(context: RoundContext, record: CaseRecord, arms: Sequence[Arm]) -> Entry:
    turns = "round" if any(map(context.is_exclusive, arms)) else record.turns
    visit = Visit(context, record, arms, turns)
    writer = _Writer(visit)
    for group in visit.groups(visit.arms):
        visit.open(group)
        writer.write(group)
        afresh = samples.take_in_place(visit, group) if context.settings.timed else []
        if context.settings.profiled:
            take_profiles(visit, group)
        visit.close(group)
        samples.take_afresh(visit, afresh)
    for arm in visit.alive(arms):
        if context.settings.timed:
            writer.note_times(arm)
        else:
            del visit.outcomes[arm.label]["inspection"]
    if context.number == 1:
        _Checker(visit, writer).compare(arms)
    return {"case": record.case.id, "round": context.number, "turns": turns, "arms": visit.outcomes}


class _Writer:
    """`texts` has each prompt's tokens, as chosen by the arm that came to each place first."""

    def __init__(self, visit: Visit) -> None:
        self._visit, prompts = visit, range(len(visit.record.case.definition["prompts"]))
        self.texts: list[list[Decoded]] = [[] for _ in prompts]
        self.choices: dict[str, list[list[Decoded]]] = {
            arm.label: [[] for _ in prompts] for arm in visit.arms
        }
        self._first_ns: dict[str, list[list[int]]] = {
            arm.label: [[] for _ in prompts] for arm in visit.arms
        }

    def write(self, group: Sequence[Arm]) -> None:
        visit = self._visit
        reads = math.ceil(_FIRST_TOKENS / len(self.texts)) if visit.context.settings.timed else 1
        for prompt in range(len(self.texts)):
            for _ in range(reads):
                for arm in visit.shuffled(visit.alive(group)):
                    self.choices[arm.label][prompt].clear()
                    if reply := self._next(arm, prompt):
                        self._first_ns[arm.label][prompt].append(reply["ns"])
            while due := [arm for arm in group if self._goes_on(arm, prompt)]:
                for arm in visit.shuffled(due):
                    for _ in range(_TURN):
                        if self._goes_on(arm, prompt):
                            self._next(arm, prompt)

    def _goes_on(self, arm: Arm, prompt: int) -> bool:
        made = len(self.choices[arm.label][prompt])
        if not self._visit.alive([arm]) or self.texts[prompt][made - 1]["ends"]:
            return False
        return made < most_tokens(self._visit.record, arm)

    def _next(self, arm: Arm, prompt: int) -> Decoded | None:
        own, text = self.choices[arm.label][prompt], self.texts[prompt]
        reply = self._visit.ask(
            arm, Decode(arm.label, prompt, text[len(own) - 1]["token"] if own else None)
        )
        if reply["status"] != "ok":
            self._visit.fail(arm, reply)
            return None
        own.append(reply)
        text += own[len(text) :]
        return reply

    def note_times(self, arm: Arm) -> None:
        """The time of a round is that of all its texts."""
        outcome, firsts = (
            self._visit.outcomes[arm.label],
            [median(each) for each in self._first_ns[arm.label]],
        )
        later = [each["ns"] for text in self.choices[arm.label] for each in text[1:]]
        whole = round(sum(firsts) + sum(later))
        outcome["round"] = {"round": self._visit.context.number, "steps": 1, "blocks_ns": [whole]}
        outcome["cost_samples"] = {FIRST_TOKEN.name: fmean(firsts)}
        if later:
            outcome["cost_samples"][PER_TOKEN.name] = median(later)


def most_tokens(record: CaseRecord, arm: Arm) -> int:
    return int(str(record.in_arm(arm).params["tokens"]))


class _Checker:
    def __init__(self, visit: Visit, writer: _Writer) -> None:
        self._visit, self._writer, self._record = visit, writer, visit.record

    def compare(self, arms: Sequence[Arm]) -> None:
        context, alive = self._visit.context, {arm.label: arm for arm in self._visit.alive(arms)}
        pairs = [(alive[arm.baseline], arm) for arm in alive.values() if arm.baseline in alive]
        recorded = {
            arm.label: self._visit.ask(
                arm, Record(context.settings.timeout, context.build_of(self._record, arm), 1, [])
            )
            for arm in alive.values()
            if any(arm in pair for pair in pairs)
        }
        for baseline, arm in pairs:
            outcome, (old, new) = (
                self._visit.outcomes[arm.label],
                (recorded[baseline.label], recorded[arm.label]),
            )
            unlike = other_work(self._record.case, arm, _SAME_WORK)
            outcome["outputs"] = unlike or conclusion(self._parts(baseline, arm))
            if old["status"] == "ok" and new["status"] == "ok":
                outcome["new_warnings"] = new_warnings(old["warnings"], new["warnings"])

    def _parts(self, *arms: Arm) -> list[Part]:
        dtypes = [str(self._record.in_arm(arm).axes["dtype"]) for arm in arms]
        specs = (self._visit.context.pool.environments[arm.environment].spec for arm in arms)
        dtypes += ["tf32" for spec in specs if spec.options.get("tf32")]
        old, new = (self._writer.choices[arm.label] for arm in arms)
        found = list(compare_tokens(old, new, dtypes))
        partings = [each for each in found if isinstance(each, Parting)]
        texts = [self._continued(arm, partings[:_SHOWN]) for arm in arms if partings]
        shown = list(map(_parted, partings, *texts)) if partings else []
        return [
            *shown,
            *(Part("differs") for _ in partings[_SHOWN:] if any(p.difference for p in shown)),
            *(each for each in found if isinstance(each, Part)),
        ]

    def _continued(self, arm: Arm, partings: Sequence[Parting]) -> list[tuple[str, str] | None]:
        """In a new process: the text before each, and the arm's own from there, if it is steady."""
        again = Visit(self._visit.context, self._record, [arm], "block")
        again.open([arm])
        texts = [
            self._own_text(again, arm, each) if again.alive([arm]) else None for each in partings
        ]
        again.close([arm])
        return texts

    def _own_text(self, visit: Visit, arm: Arm, parting: Parting) -> tuple[str, str] | None:
        prompt, place = parting
        tokens = [each["token"] for each in self._writer.texts[prompt][:place]]
        for made in range(most_tokens(self._record, arm)):
            reply = visit.ask(arm, Decode(arm.label, prompt, tokens[made - 1] if made else None))
            if reply["status"] != "ok":
                return None
            tokens += [reply["token"]] * (made >= place)
            if made >= place and reply["ends"]:
                break
        earlier = self._writer.choices[arm.label][prompt]
        context = [*earlier[0]["prompt"], *tokens[:place]][-_BEFORE:]
        before, after = (
            visit.ask(arm, Spell(arm.label, each)) for each in (context, tokens[place:])
        )
        if (
            tokens[place] != earlier[place]["token"]
            or before["status"] != "ok"
            or after["status"] != "ok"
        ):
            return None
        return before["text"], after["text"]


def _parted(parting: Parting, old: tuple[str, str] | None, new: tuple[str, str] | None) -> Part:
    name, token = f"the text for prompt {parting.prompt + 1}", parting.place + 1
    if not (old and new):
        return Part("unchecked", f"{name} differs from itself from run to run at token {token}")
    texts = repr(old[1]), repr(new[1])
    difference = Difference(call=1, path=name, index=[token], baseline=texts[0], candidate=texts[1])
    text = f"{name} parts at token {token}, after {old[0]!r}: {' -> '.join(texts)}"
    return Part("differs", text, difference)
