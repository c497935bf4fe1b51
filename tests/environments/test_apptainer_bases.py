"""What `--base-image` may name for Apptainer. These bases hold a shell, and no Python."""

import gzip
import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
import threading
from contextlib import closing
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from rig import USER, lacking, torchrig
from torchrig.environments.cleaning import clean_up
from torchrig.environments.context import BuildContext
from torchrig.environments.named import named_environments
from torchrig.environments.runtimes.apptainer.bases import find_base
from torchrig.environments.runtimes.apptainer.containers import ApptainerRuntime, Contents
from torchrig.environments.runtimes.table import choose_runtime
from torchrig.environments.specs import resolve
from torchrig.errors import BuildError, InputError

pytestmark = pytest.mark.apptainer

OCI = "application/vnd.oci.image"
(CPU,) = resolve(["cpu"], (), named_environments())


@pytest.fixture
def context(here):
    if not shutil.which("apptainer"):
        lacking("there is no apptainer on the PATH")
    return BuildContext(here / "cache", "apptainer")


@pytest.fixture
def root(here):
    programs = ["/bin/sh", "/usr/bin/env", "/bin/true", "/bin/cat"]
    libraries = re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", *programs], text=True))
    for path in {*programs, *libraries}:
        copy = here / f"root{path}"
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    for name in ("dev", "etc", "proc", "sys", "tmp", "var/tmp"):
        (here / "root" / name).mkdir(parents=True)
    (here / "root/name").write_text("first")
    return here / "root"


def name_in(base):
    with closing(ApptainerRuntime(Contents(base.root, "python"), CPU, None)) as container:
        container.open()
        return container.run("read", "cat", "/name")


def test_a_folders_hash_follows_its_contents_and_not_its_place(root, context, here):
    base = find_base("root", context)
    assert (base.name, name_in(base)) == (str(root), "first")
    shutil.copytree(root, here / "copy")
    assert find_base("./copy", context).digest == find_base("root/", context).digest == base.digest
    (root / "name").write_text("other")
    assert find_base("root", context).digest != base.digest


def test_an_image_file_has_its_own_hash_and_is_unpacked_again_when_it_changes(root, context, here):
    for name in ("first", "other"):
        (root / "name").write_text(name)
        subprocess.run(["apptainer", "--quiet", "build", "--force", "my.sif", root], check=True)
        flags = ("--runtime", "apptainer", "--cache-dir", context.cache)
        assert "Unpacking" in torchrig("build", "-e", "image:my.sif", *flags, inside=USER).err
        base = find_base("my.sif", context)
        assert base.digest == digest((here / "my.sif").read_bytes())
        assert name_in(base) == name
    assert [each.kind for each in clean_up(None, context, dry_run=False)] == ["base", "base"]
    assert (base.root.exists(), (here / "my.sif").exists()) == (False, True)


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


@pytest.fixture
def registry(root, monkeypatch):
    """The address of one that has `root` as base:1."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        tar.add(root, ".")
    machine = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    config = {"architecture": machine, "os": "linux", "config": {"Env": ["PATH=/bin:/usr/bin"]}}
    config["rootfs"] = {"type": "layers", "diff_ids": [digest(layer.getvalue())]}
    files = {"/v2/": b"{}"}

    def blob(kind, data):
        files[f"/v2/base/blobs/{digest(data)}"] = data
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}

    manifest = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json"}
    manifest["config"] = blob("config.v1+json", json.dumps(config).encode())
    manifest["layers"] = [blob("layer.v1.tar+gzip", gzip.compress(layer.getvalue(), 1))]
    text = json.dumps(manifest).encode()
    files |= {f"/v2/base/manifests/{name}": text for name in ("1", digest(text))}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            data = files.get(self.path, b"")
            self.send_response(200 if data else 404)
            self.send_header("Content-Type", manifest["mediaType"])
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("APPTAINER_NOHTTPS", "true")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_reference_is_pulled_once_and_has_the_same_hash_everywhere(registry, context, here):
    reference, offline = f"{registry}/base:1", replace(context, offline=True)
    with pytest.raises(BuildError, match="--offline forbids pulling"):
        find_base(reference, offline)
    base = find_base(reference, context)
    assert (base.name, name_in(base)) == (reference, "first")
    assert find_base(reference, offline) == base
    elsewhere = replace(context, cache=here / "elsewhere")
    assert find_base(f"docker://{reference}", elsewhere).digest == base.digest
    with pytest.raises(BuildError, match="--base-image names another"):
        find_base(f"{registry}/base:2", context)
    assert list(context.cache.glob("apptainer/bases/*")) == [base.root.parent]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("absent.sif", "no image file or folder"),
        ("./absent", "no image file or folder"),
        ("docker-archive:absent.tar", "no image file or folder"),
        (".", "not the root folder of an image"),
        ("/", "not the root folder of an image"),
        ("recipe.def", "not a SIF or SquashFS image"),
        ("damaged.sqsh", "not a SIF or SquashFS image"),
    ],
)
def test_what_is_no_base_is_refused(context, name, said):
    Path("recipe.def").write_text("Bootstrap: scratch\n")
    Path("damaged.sqsh").write_text("hsqs\nBootstrap: scratch\n" * 9)
    with pytest.raises(InputError, match=said):
        find_base(name, context)


def test_auto_never_chooses_it(context, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "unix:///nonexistent/docker.sock")
    assert choose_runtime([CPU], replace(context, runtime="auto")).name == "venv"


def test_without_the_program_it_is_exit_3(here):
    done = torchrig("build", "--runtime", "apptainer", env={"PATH": str(here)}, code=3)
    assert "no apptainer on the PATH" in done.err
