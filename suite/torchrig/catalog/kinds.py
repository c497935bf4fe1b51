"""What the host must know about each kind of workload."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Kind:
    """`threads` and `allocator` are defaults. Models and users' code keep the stock allocator.

    With `stores_entry`, a result keeps each workload's `entry`, which nothing else could give back.
    `command` runs a file of this kind where `run` can't, and `mode_flags` choose its modes.
    A `screened` kind is looked at for stalls, leaks and the costs of starting.
    A `launched` one starts its own processes, which get the whole machine and take any time.
    """

    threads: int | str
    allocator: str = "stock"
    stores_entry: bool = False
    screened: bool = False
    launched: bool = False
    command: str | None = None
    mode_flags: dict[object, str] = field(default_factory=dict)


KINDS = {
    "operator": Kind(1, allocator="fixed"),
    "model": Kind("all", screened=True),
    "statement": Kind(1, screened=True),
    "generation": Kind("all", stores_entry=True),
    "benchmark": Kind("all", stores_entry=True, screened=True),
    "program": Kind("all", launched=True),
    "test": Kind("all", stores_entry=True, launched=True),
    "conformance": Kind(1, stores_entry=True),
    "op_bench": Kind(
        "all",
        stores_entry=True,
        command="ops",
        mode_flags={"script": "--use-jit", "compile": "--use-compile"},
    ),
}
