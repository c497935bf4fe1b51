"""What `torchrig ops` was asked."""

from dataclasses import dataclass
from pathlib import Path

from torchrig.commands.lists import words
from torchrig.commands.options import RunOptions
from torchrig.compat.ops.plan import Filters
from torchrig.errors import InputError


@dataclass(frozen=True, kw_only=True)
class OpsOptions(RunOptions):
    """As in the script, "None" in `operators` or `device` means any."""

    paths: tuple[Path, ...]
    tag_filter: str | None
    operators: str
    operator_range: frozenset[str] | None
    test_name: str | None
    device: str
    list_ops: bool
    list_tests: bool
    iterations: int | None
    num_runs: int | None
    min_time_per_test: int
    warmup_iterations: int | None
    omp_num_threads: int | None
    mkl_num_threads: int | None
    report_aibench: bool
    print_per_iter: bool
    use_jit: bool
    use_compile: bool
    forward_only: bool
    output_csv: str
    output_json: str | None
    output_json_for_dashboard: str
    benchmark_name: str
    framework: str

    @property
    def tag(self) -> str | None:
        if self.test_name:
            return None
        return self.tag_filter or ("all" if self.selection.tags or self.selection.ids else "short")

    def filters(self) -> Filters:
        return Filters(
            None if self.tag == "all" else self.tag,
            None if self.operators == "None" else words(self.operators),
            self.operator_range,
            self.test_name,
            self.forward_only,
            None if self.device == "None" else self.device,
        )

    def mode(self) -> str | None:
        if self.use_jit and self.use_compile:
            raise InputError(
                "--use-jit and --use-compile can't be used together. Try --across mode=."
            )
        return "script" if self.use_jit else "compile" if self.use_compile else None
