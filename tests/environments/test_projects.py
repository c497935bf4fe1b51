"""Every kind of lock and requirements file, with real uv and git on an index of the test's own."""

import pytest

from made_projects import (
    Index,
    built,
    commit,
    git,
    installed,
    printed,
    project,
    sha256,
    state_of,
    uv,
    write,
)
from rig import torchrig
from torchrig.environments.specs import resolve

pytestmark = pytest.mark.installs

OLD = {"torch": "1.0", "torchvision": "1.0", "nvidia_old": "1.0", "six": "1.0"}
NEW = {"torch": "2.0", "torchvision": "2.0", "nvidia_new": "1.0", "six": "1.0"}
MINE = {"mine": "1"}
NEEDS = "torch==1.0", "torchvision==1.0", "six"


@pytest.fixture
def index(own_index):
    """With the old releases. `later` publishes the rest, once a lock is made."""
    made = own_index
    made.add("torch", "1.0", "nvidia-old==1.0")
    made.add("torchvision", "0.1", "torch")
    made.add("torchvision", "1.0", "torch==1.0")
    for name in ("nvidia-old", "six", "idna", "nvidia-dali"):
        made.add(name, "1.0")
    return made


@pytest.fixture
def work(index, tmp_path):
    return tmp_path / "my work"


def later(index):
    index.add("torch", "2.0", "nvidia-new==1.0")
    index.add("torchvision", "2.0", "torch==2.0")
    index.add("nvidia-new", "1.0")
    index.add("six", "2.0")


def refused(spec, code=2):
    return " ".join(torchrig("build", "-e", spec, "--runtime", "venv", code=code).err.split())


def poetry_lock(index, *packages):
    text = ""
    for name, more in packages:
        (file,) = (index.folder / name).glob("*-1.0-*.whl")
        text += f'[[package]]\nname = "{name}"\nversion = "1.0"\npython-versions = ">=3.8"\n'
        text += f'files = [{{file = "{file.name}", hash = "sha256:{sha256(file)}"}}]\n{more}\n'
    return text


POETRY = (
    ("torch", '[package.dependencies]\n'
              'nvidia-old = {version = "1.0", markers = "os_name!=\'nt\'"}\n'
              'idna = {version = "*", optional = true}'),
    ("torchvision", '[package.dependencies]\ntorch = "1.0"'),
    *((name, "") for name in ("nvidia-old", "six", "idna")),
)  # fmt: skip


@pytest.mark.parametrize("kind", ["uv.lock", "pylock.toml", "poetry.lock", "requirements.txt"])
def test_a_lock_holds_and_a_bump_moves_only_what_must_move(index, work, kind):
    project(work, *NEEDS)
    if kind == "poetry.lock":
        write(work, {kind: poetry_lock(index, *POETRY)})
    elif kind == "uv.lock":
        uv(work, "lock")
    else:
        uv(work, "pip", "compile", "pyproject.toml", "--generate-hashes", "-o", kind)
    commit(work)
    later(index)
    before = state_of(work)
    assert installed("project:.") == OLD | MINE
    assert installed("project:.,bump=torch==2.0") == NEW | MINE
    assert built("project:.,bump=torch") == built("project:.,bump=torch==2.0")
    assert installed("project:.,bump=six>=2") == OLD | MINE | {"six": "2.0"}
    assert state_of(work) == before
    locks = (work.parent / "cache/locks").glob("*.txt")
    assert not [path for path in locks if "://" in path.read_text()]


def test_a_project_with_no_lock_is_resolved_and_says_so(index, work):
    project(work, *NEEDS, more='[dependency-groups]\ndev = ["idna"]')
    done = torchrig("build", "-e", "project:.", "--runtime", "venv")
    assert "has no lock, so pyproject.toml is resolved" in done.err
    later(index)
    assert installed("project:.") == OLD | MINE | {"idna": "1.0"}
    assert installed("project:.,group=none") == OLD | MINE | {"six": "2.0"}


def test_a_lock_that_is_behind_is_brought_up_to_date_in_the_copy(index, work):
    uv(project(work, *NEEDS), "lock")
    later(index)
    before = state_of(project(work, *NEEDS, "idna"))
    assert "uv.lock is behind" in torchrig("build", "-e", "project:.", "--runtime", "venv").err
    assert installed("project:.") == OLD | MINE | {"idna": "1.0"}
    assert state_of(work) == before


def test_a_workspace_with_extras_groups_a_git_dependency_and_its_own_index(index, work, tmp_path):
    own = Index(tmp_path / "own")
    own.add("torch", "1.0+cpu")
    own.add("six", "1.0", code="WRONG = True")
    library = project(tmp_path / "library", name="library", code="AT = 'locked'")
    commit(library)
    project(tmp_path / "beside", name="beside")
    project(work / "members/part", "torch", name="part")
    project(work / "members/spare", "torch", name="spare")
    more = f"""
        [project.optional-dependencies]
        text = ["idna"]
        [dependency-groups]
        data = ["nvidia-dali"]
        [tool.uv]
        workspace.members = ["members/*"]
        index = [{{name = "own", url = "{own.address}", explicit = true}}]
        [tool.uv.sources]
        torch.index = "own"
        part.workspace = true
        library.git = "{library.as_uri()}"
        beside.path = "../beside"
    """
    uv(project(work, "torch==1.0", "six", "part", "library", "beside", more=more), "lock")
    commit(work)
    commit(library, {"library/__init__.py": "AT = 'later'"})
    own.add("torch", "2.0+cpu")
    later(index)
    usual = {
        "torch": "1.0+cpu",
        "six": "1.0",
        **dict.fromkeys(("mine", "part", "library", "beside"), "1"),
    }
    assert installed("project:.") == usual
    code = "import library, six; print(library.AT, hasattr(six, 'WRONG'))"
    assert printed(built("project:."), code) == "locked False"
    chosen = installed("project:.,extra=text,group=data,bump=torch==2.0")
    assert chosen == usual | {"torch": "2.0+cpu", "idna": "1.0", "nvidia_dali": "1.0"}
    assert installed("project:members/spare") == {"torch": "1.0+cpu", "spare": "1"}
    assert installed("project:.,package=all") == usual | {"spare": "1"}
    assert "txet" in refused("project:.,extra=txet")
    assert not (tmp_path / "beside/left-by-the-build").exists()


def test_poetrys_own_tables(index, work):
    settings = """
        [tool.poetry]
        name = "mine"
        package-mode = false
        dependencies = {python = "^3.10", torch = "~1.0", idna = {version = "^1", optional = true}}
        extras.text = ["idna"]
        group.test.dependencies.six = "*"
        group.seeing = {optional = true, dependencies.torchvision = ">=0.5 <2"}
    """
    write(work, {"pyproject.toml": settings, "poetry.lock": poetry_lock(index, *POETRY)})
    assert installed("project:.").keys() == {"torch", "nvidia_old", "six"}
    assert installed("project:.,extra=text,group=seeing") == OLD | {"idna": "1.0"}
    write(work, {"pyproject.toml": settings.replace("~1.0", "^2.0")})
    assert "poetry.lock has no torch that pyproject.toml allows" in refused("project:.")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_requirements_file_as_people_write_it(index, work, tmp_path, encoding):
    own = Index(tmp_path / "own")
    own.add("torch", "1.0+cpu")
    own.add("six", "0.5")
    Index(tmp_path / "loose").add("loose", "1.0").rename(
        write(work / "wheels", {"x": ""}) / "loose-1.0-py3-none-any.whl"
    )
    digest = sha256(index.folder / "idna/idna-1.0-py3-none-any.whl")
    later(index)
    files = {
        "requirements/dev.txt": f"# für uns\n-r base.txt\n-c  ../limits.txt # why\n\n-e .\n"
        f"IDNA == 1.0 \\\n    --hash=sha256:{digest}\nnone-such==1 ; sys_platform == 'win32'\n"
        "--find-links ../wheels\nloose==1.0",
        "requirements/base.txt": f"--extra-index-url {own.address}\ntorch==1.0+cpu  # CPU\nsix\n",
        "limits.txt": "six<2\n",
    }
    project(work, "torch")
    write(work, {k: v.replace("\n", "\r\n").encode(encoding) for k, v in files.items()})
    commit(work, {".gitignore": "*.whl"})
    expected = {"torch": "1.0+cpu", "six": "1.0", "idna": "1.0", "loose": "1.0"} | MINE
    assert installed("requirements:requirements/dev.txt") == expected
    assert installed("requirements:requirements/dev.txt,bump=six") == expected | {"six": "2.0"}


@pytest.mark.parametrize("line", ["library @ git+{}@v1", "-e git+{}@v1#egg=library", "git+{}@v1"])
def test_a_requirements_file_with_a_git_dependency_and_a_wheel(index, work, tmp_path, line):
    library = project(tmp_path / "library", name="library", code="AT = 'tagged'")
    git(library, "tag", "v1", commit(library))
    commit(library, {"library/__init__.py": "AT = 'later'"})
    Index(work / "vendor").add("loose", "1.0")
    lines = "torch==1.0", line.format(library.as_uri()), "vendor/loose/loose-1.0-py3-none-any.whl"
    write(work, {"r.txt": "\n".join(lines)})
    later(index)
    code = "import library, loose, torch; print(library.AT, torch.__version__)"
    assert printed(built("requirements:r.txt,bump=torch"), code) == "tagged 2.0"


def test_logs_and_results_are_no_edits_and_secrets_stay_out(index, work):
    commit(project(work, "torch"), {".env": "TOKEN=hunter2"})
    first = built("project:.")
    write(work, {"run.log": "1", "results/1/journal.jsonl": "", "results/1/inputs.json": ""})
    assert built("project:.") == first
    assert not list(first.parents[1].rglob(".env"))


def test_a_submodule_is_at_the_commit_that_the_revision_names(index, work, tmp_path):
    library = project(tmp_path / "library", name="library", code="AT = 1")
    commit(library)
    commit(write(work, {"requirements.txt": "torch==1.0\n./library"}))
    git(work, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", library)
    commit(work)
    commit(work / "library", {"library/__init__.py": "AT = 2"})
    for keys, expected in {",rev=HEAD": "1", "": "2"}.items():
        assert printed(built(f"project:.{keys}"), "import library; print(library.AT)") == expected


def test_a_hash_that_does_not_match_stops_the_build(index, work):
    write(work, {"r.txt": f"torch==1.0\nsix==1.0 --hash=sha256:{'0' * 64}\n"})
    assert "Hash mismatch" in refused("requirements:r.txt", code=3)
    later(index)
    assert "Hash mismatch" in refused("requirements:r.txt,bump=torch", code=3)


def test_a_conflict_names_the_two_requirements(index, work):
    index.add("plugin", "0.1", "torch")  # older than the limit, and no way out
    index.add("plugin", "1.0", "torch<2")
    write(work, {"r.txt": "torch==1.0\nplugin==1.0\nsix<2"})
    later(index)
    message = refused("requirements:r.txt,bump=torch==2.0")
    assert "torch<2" in message
    assert "torch==2.0" in message
    assert "plugin" in message
    index.add("plugin", "2.0", "torch", "six>=2")
    message = refused("requirements:r.txt,bump=torch==2.0")
    assert "six>=2" in message
    assert "six<2" in message
    assert installed("requirements:r.txt,bump=torch==2.0,bump=six")["plugin"] == "2.0"


def test_what_must_move_drags_no_more_than_it_has_to(index, work):
    index.add("plugin", "1.0", "torch<2", "six")
    write(work, {"r.txt": "torch==1.0\nplugin==1.0\nsix==1.0\nnvidia-dali==1.0\nnvidia-old==1.0"})
    later(index)
    index.add("plugin", "2.0", "torch", "six")
    index.add("plugin", "3.0", "torch", "six>=2")
    moved = {"torch": "2.0", "plugin": "2.0", "nvidia_new": "1.0"}
    assert installed("requirements:r.txt,bump=torch") == moved | {
        "six": "1.0",
        "nvidia_dali": "1.0",
    }


def test_a_bump_can_go_back(index, work):
    later(index)
    uv(project(work, "torch>=2", "torchvision>=2", "six==1.0"), "lock")
    assert installed("project:.,bump=torch==1.0") == OLD | MINE


def test_a_revision_is_its_commit_and_no_revision_has_the_edits(index, work):
    commit(project(work, *NEEDS, code="AT = 'first'"))
    git(work, "tag", "-a", "v1", "-m", "v1")
    commit(work, {"mine/__init__.py": "AT = 'second'"})
    write(work, {"mine/__init__.py": "from mine.new import AT", "mine/new.py": "AT = 'edited'"})
    before = state_of(work)
    for keys, expected in {",rev=v1": "first", ",rev=main": "second", "": "edited"}.items():
        assert printed(built(f"project:.{keys}"), "import mine; print(mine.AT)") == expected
    assert state_of(work) == before


def test_its_python_is_that_of_the_revision(index, work):
    commit(project(work, "torch"), {".python-version": "# ours\r\n3.13\r\n"})
    (work / ".python-version").unlink()
    write(work, {"pyproject.toml": '[project]\nname = "a"\nrequires-python = ">=3.12.2"'})
    specs = resolve(["project:.,rev=HEAD", "project:.", "project:.,python=3.10"], (), {})
    assert [spec.python for spec in specs] == ["3.13", "3.12", "3.10"]


@pytest.mark.parametrize(
    ("spec", "files", "cause"),
    [
        ("project:.", {}, "has none of uv.lock"),
        ("project:nowhere", {}, "There is no folder nowhere"),
        ("project:README", {}, "Use requirements:README"),
        ("project:.,rev=main", {}, "needs a git repository"),
        ("project:.", {"pyproject.toml": "[project"}, "not valid TOML"),
        ("project:.", {"pylock.toml": "lock-version = '2.0'"}, "not of version 1"),
        ("project:.", {"requirements.txt": "six==1.0"}, "has no torch"),
        ("requirements:r.txt", {"r.txt": "-r other.txt"}, "includes other.txt"),
        ("requirements:r.txt", {"r.txt": "torch=1.0"}, "r.txt"),
        ("requirements:r.txt,bump=2.14.1", {"r.txt": "torch"}, "torch==2.14.1"),
        ("requirements:r.txt,bump=torch==7", {"r.txt": "torch"}, "torch==7"),
        ("cpu,rev=main", {}, "is for project:DIR"),
        ("cpu,with=r.txt", {"r.txt": "torch"}, "Use -e requirements:r.txt"),
    ],
)
def test_bad_input_names_its_cause(index, work, spec, files, cause):
    write(work, files)
    message = refused(spec)
    assert cause in message
    assert "/cache/projects/" not in message
