import ast
import inspect
import json
import re
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from rig import ROOT

PACKAGE = ROOT / "suite" / "torchrig"
WORKER_SIDE = ("catalog", "protocol", "worker", "workloads")
EXTRAS = {"torchvision", "pynvml", "poptorch", "popdist"}
SHARED = {"atomic", "bundled", "errors", "hashing", "metrics", "protocol", "schemas", "yamlfiles"}
BELOW_INVESTIGATE = {"catalog", "plan", "environments", "measure", "results", "report", "stats"}
MAY_IMPORT = {
    "stats": set(),
    "catalog": set(),
    "workloads": {"catalog"},
    "worker": {"catalog", "protocol", "workloads"},
    "plan": SHARED | {"catalog", "results", "stats"},
    "results": SHARED | {"stats"},
    "environments": SHARED | {"results"},
    "conformance": SHARED | {"catalog", "results"},
    "measure": SHARED | {"catalog", "conformance", "plan", "environments", "results", "stats"},
    "report": SHARED | {"catalog", "results", "stats"},
    "investigate": SHARED | BELOW_INVESTIGATE,
    "commands": SHARED | BELOW_INVESTIGATE | {"conformance", "investigate"},
    "compat": SHARED | BELOW_INVESTIGATE | {"commands"},
    "cli": SHARED | BELOW_INVESTIGATE | {"commands", "compat"},
    "measurements": SHARED | {"results"},
    **dict.fromkeys(SHARED, SHARED),
    "errors": {"catalog"},
    "protocol": set(),
    "metrics": {"protocol", "results", "stats"},
}


def imports_of(part):
    paths = [*(PACKAGE / part).rglob("*.py"), *PACKAGE.glob(f"{part}.py")]
    assert paths
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_every_part_has_a_rule():
    assert {path.stem for path in PACKAGE.glob("[a-z]*")} == MAY_IMPORT.keys()


@pytest.mark.parametrize("part", sorted(MAY_IMPORT))
def test_imports_go_one_way(part):
    ours = {name[1] for name in imports_of(part) if name[0] == "torchrig"}
    assert ours - {part, "__version__"} <= MAY_IMPORT[part]


def test_metrics_know_the_documents_types_and_no_more_of_results():
    names = [name for name in imports_of("metrics") if name[:2] == ["torchrig", "results"]]
    assert {name[2] for name in names} == {"document"}


@pytest.mark.parametrize("part", sorted(MAY_IMPORT.keys() - {*WORKER_SIDE, "measurements"}))
def test_the_host_never_imports_torch(part):
    assert not {name[0] for name in imports_of(part)} & {"torch", "torchvision"}


@pytest.mark.parametrize("part", WORKER_SIDE)
def test_the_worker_needs_only_torch(part):
    outside = {name[0] for name in imports_of(part)} - sys.stdlib_module_names
    assert outside <= {"torchrig", "torch", "pytest", *EXTRAS}  # pytest only for a user's tests


def test_the_workers_extras_load_only_when_needed():
    for path in (path for part in WORKER_SIDE for path in (PACKAGE / part).rglob("*.py")):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not EXTRAS & set(re.split(r"\W+", ast.unparse(node))), path


def test_the_workers_code_is_python_3_8():
    from torchrig.environments.workers import worker_code

    code = worker_code()
    assert "torchrig/worker/server.py" in code
    for name, text in code.items():
        ast.parse(text, name, feature_version=(3, 8))


def test_only_the_command_line_imports_the_replaced_scripts():
    importers = {
        part
        for part in MAY_IMPORT
        for name in imports_of(part)
        if name[:2] == ["torchrig", "compat"]
    }
    assert importers == {"cli", "compat"}


@pytest.mark.parametrize("part", sorted(MAY_IMPORT.keys() - {*WORKER_SIDE, "cli", "compat"}))
def test_the_core_names_no_replaced_script(part):
    """Their files are other tools' formats, and operator_benchmark's tests a kind of workload."""
    names = (
        r'op_bench|run_sweep|record_function_bench|(torchrig |["`])(ops|sweep|overhead|infer)["` ]'
    )
    for path in [*(PACKAGE / part).rglob("*.py"), *PACKAGE.glob(f"{part}.py")]:
        assert "foreign" in path.parts or not re.search(names, path.read_text()), path


def test_a_command_makes_one_call():
    from torchrig.cli.group import torchrig

    for command in (*torchrig.commands.values(), *torchrig.commands["list"].commands.values()):
        (function,) = ast.parse(inspect.getsource(command.callback)).body
        steps = [each for each in function.body[1:] if not isinstance(each, ast.ImportFrom)]
        assert [type(each) for each in steps] in ([], [ast.Expr]), command.name


def test_the_package_exports_little():
    import torchrig

    assert torchrig.__all__ == ["__version__", "from_measurements", "to_measurements", "workload"]
    assert callable(torchrig.to_measurements)
    assert "torch" not in sys.modules


def test_help_loads_nothing_heavy():
    code = "import sys, torchrig.cli.group; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"docker", "scipy", "numpy", "jsonschema", "rich", "plotly"} & set(loaded)


@pytest.mark.parametrize("path", sorted((ROOT / "schemas").iterdir()), ids=lambda path: path.name)
def test_each_schema_is_valid_and_stands_alone(path):
    text = path.read_text()
    Draft202012Validator.check_schema(json.loads(text))
    assert text.count('"$ref"') == text.count('"$ref": "#')


@pytest.mark.parametrize("path", sorted(ROOT.glob("docker/locks/*")), ids=lambda path: path.name)
def test_committed_locks_are_hashed_and_name_no_host(path):
    text = path.read_text()
    assert "://" not in text
    assert all(line.endswith("\\") for line in text.splitlines() if line[:1].isalpha())
