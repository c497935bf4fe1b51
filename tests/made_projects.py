"""Small projects, repositories and indexes. Their torch is a few lines, so they build at once."""

import base64
import hashlib
import json
import os
import subprocess
import zipfile
from pathlib import Path

from uv import find_uv_bin

from rig import torchrig

# A build backend with no requirements. It packs the folder that has the project's name.
BACKEND = """\
import pathlib, tomllib, zipfile

def build_wheel(folder, *_, **__):
    project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]
    name, info = project["name"], f"{project['name']}-1.dist-info"
    root = pathlib.Path("src" if pathlib.Path("src").exists() else ".")
    files = {str(p.relative_to(root)): p.read_text() for p in sorted((root / name).rglob("*.py"))}
    files[f"{name}/built.py"] = "BUILT = True"
    needs = "".join(f"Requires-Dist: {each}\\n" for each in project.get("dependencies", ()))
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 1\\n{needs}"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files[f"{info}/RECORD"] = "".join(f"{each},,\\n" for each in [*files, f"{info}/RECORD"])
    pathlib.Path("left-by-the-build").touch()
    with zipfile.ZipFile(f"{folder}/{name}-1-py3-none-any.whl", "w") as archive:
        for each, text in files.items():
            archive.writestr(zipfile.ZipInfo(each), text)
    return f"{name}-1-py3-none-any.whl"

build_editable = build_wheel
"""
BUILD = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
# It stands aside for the torch of another venv, under its own version.
_REAL_TORCH = """\
import importlib, sys
del sys.modules["torch"]
sys.path.insert(0, {packages!r})
torch = importlib.import_module("torch")
sys.path.append(sys.path.pop(0))
torch.__version__ = type(torch.__version__)({version!r})
"""


class Index:
    """A folder in the layout of PyPI."""

    def __init__(self, folder):
        self.folder, self.address = folder, folder.as_uri()
        folder.mkdir(parents=True)

    def add(self, name, version, *needs, code="", files=None):
        module, page = name.replace("-", "_"), self.folder / name
        info = f"{module}-{version}.dist-info"
        required = "".join(f"Requires-Dist: {each}\n" for each in needs)
        facts = f"Name: {name}\nVersion: {version}\n{required}"
        contents = {
            f"{module}/__init__.py": f"__version__ = '{version}'\n{code}",
            f"{info}/METADATA": f"Metadata-Version: 2.1\n{facts}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            **(files or {}),
        }
        rows = (f"{k},sha256={_digest(v)},{len(v.encode())}\n" for k, v in contents.items())
        contents[f"{info}/RECORD"] = "".join(rows) + f"{info}/RECORD,,\n"
        page.mkdir(exist_ok=True)
        path = page / f"{module}-{version}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as archive:
            for each, text in contents.items():
                archive.writestr(zipfile.ZipInfo(each), text)
        links = (f'<a href="{w.name}#sha256={sha256(w)}">{w.name}</a>' for w in page.glob("*.whl"))
        (page / "index.html").write_text("\n".join(links))
        return path

    def add_real_torch(self, version, python, code=""):
        packages = str(next(python.parents[1].glob("lib/*/site-packages")))
        self.add(
            "torch", version, code=_REAL_TORCH.format(packages=packages, version=version) + code
        )


def _digest(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def project(folder, *needs, name="mine", more="", code="", packaged=True):
    listed = f'[project]\nname = "{name}"\nversion = "1"\nrequires-python = ">=3.11"\n'
    text = f"{listed}dependencies = {json.dumps(needs)}\n{BUILD * packaged}{more}"
    return write(
        folder, {"pyproject.toml": text, "backend.py": BACKEND, f"{name}/__init__.py": code}
    )


def uv(folder, *arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], cwd=folder, check=True)


def git(folder, *arguments):
    who = "-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"
    return subprocess.check_output(["git", *who, *arguments], cwd=folder, text=True).strip()


def commit(folder, files=None, message="A change"):
    if not (folder / ".git").exists():
        git(folder, "init", "--quiet", "--initial-branch=main")
    write(folder, files or {})
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", message)
    return git(folder, "rev-parse", "HEAD")


def state_of(folder):
    """Every file, git's own among them, with its contents and date."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (sha256(path), path.stat().st_mtime_ns) for path in files}


def built(spec, *flags):
    """The interpreter of its venv."""
    done = torchrig("build", "-e", spec, "--runtime", "venv", "--format", "json", *flags)
    return Path(done.json["environments"][0]["location"])


def installed(spec):
    """Versions by name, without the wheel of the project's files."""
    names = (each.stem for each in built(spec).parents[1].glob("lib/*/site-packages/*.dist-info"))
    return dict(name.split("-") for name in names if not name.startswith("torchrig_"))


def printed(python, code):
    return subprocess.check_output([python, "-I", "-c", code], text=True, cwd=os.sep).strip()
