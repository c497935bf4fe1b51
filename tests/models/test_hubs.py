"""`timm:` and `hf:` models, with the real libraries and real files."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rig import by_id, suite, torchrig
from torchrig.investigate.script import Device, script
from torchrig.plan.suites import load_suite

ONCE = ("--runtime", "venv", "--rounds", 1, "--threads", 1, "--format", "json")
ENCODER = "hf:sentence-transformers/all-MiniLM-L6-v2"


@pytest.mark.torch
def test_the_host_fetches_and_the_environment_loads(here):
    cases = (
        {"workload": ENCODER, "params": {"sequence": 8, "pass": ["eval", "train"]}},
        {"workload": "timm:test_resnet", "params": {"pass": ["eval", "train"]}},
    )
    # The worker's own cache is empty, so it can have only what the host has sent.
    environment = (
        "-e",
        f"cpu,env.HF_HOME={here}/empty",
        "--with",
        "timm",
        "--with",
        "transformers",
    )
    names = (suite(here, *cases), "timm:resnet18.a1_in1k", "timm:nothing", "hf:./absent/")
    result = torchrig("run", *names, *environment, *ONCE).json
    found = {name: case["measurements"][0] for name, case in by_id(result).items()}
    assert found.pop("timm:nothing[batch=1,threads=1]")["status"] == "missing"
    assert "Could not fetch" in found.pop("hf:./absent/[batch=1,threads=1]")["reason"]
    assert [each.get("reason") for each in found.values()] == [None] * 5
    weights = 22.7e6 * 4  # the encoder's
    assert (
        found[f"{ENCODER}[batch=1,sequence=8,threads=1]"]["metrics"]["peak_host_memory"]["value"]
        > weights
    )


@pytest.mark.torch
def test_their_scripts_need_no_torchrig(here):
    libraries = "--with", "timm", "--with", "transformers", "--runtime", "venv"
    python = torchrig("build", *libraries).out.partition(": ")[2].strip()
    for name in (ENCODER, "timm:resnet18.a1_in1k"):
        (case,) = load_suite(name).cases
        text = script(name, case, [({}, Device("cpu"))], ["time"])
        assert "us a step" in subprocess.check_output([python, "-I", "-c", text], text=True)


@pytest.mark.torch
def test_a_missing_library_or_file_names_the_remedy(here, cpu_python):
    assert "--with timm" in torchrig("run", "timm:resnet18", *ONCE, code=3).out
    (here / "empty").mkdir()
    assert "lacks config.json" in torchrig("run", "hf:./empty", *ONCE, code=2).err
    env = {"HF_HOME": str(here / "empty")}
    assert "Could not fetch" in torchrig("run", ENCODER, *ONCE, "--offline", env=env, code=3).err


class Proxy(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_error(407)

    def log_message(self, *_):
        pass


@pytest.mark.torch
@pytest.mark.parametrize("scheme", ["http", "socks9"])
def test_a_proxys_error_is_a_message_and_exit_3(here, cpu_python, scheme):
    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        address = f"127.0.0.1:{proxy.server_port}"
        env = {"HF_HOME": str(here), "HF_ENDPOINT": f"https://{address}", "HF_HUB_OFFLINE": "0"}
        for name, value in (("https_proxy", f"{scheme}://me:hunter2@{address}"), ("no_proxy", "")):
            env |= {name: value, name.upper(): value}
        try:
            done = torchrig("run", "hf:any/model", *ONCE, env=env, code=3)
        finally:
            proxy.shutdown()
    assert "Check HTTPS_PROXY" in done.err
    assert "hunter2" not in done.err
    assert "Traceback" not in done.err
