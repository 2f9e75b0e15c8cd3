"""The image's files and entry point, and the manifests' pods, in namespaces as a container engine would set them up.

With EBB_DEBOOTSTRAP=1, and as root, the image is made by the Containerfile's own steps in a new Debian root. That takes
several minutes. Otherwise its last step is run on the programs under test.
"""
import json
import os
import shutil
import signal
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest
import yaml

from support import EBB_SERVER, OK, ROOT, Wire, wait_until
from support.waiting import PATIENCE_S

STEPS = [line.split(" ", 1) for line in (ROOT / "Containerfile").read_text().splitlines() if line[:1].isupper()]
USER, GROUP = dict(STEPS)["USER"].split(":")
NAMESPACES = "unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child"
# The root is read-only, and the program starts without any capability.
ENTER = f"""
    root=$1 volumes=$2; shift 2
    mount --bind "$root" "$root"
    mount -o remount,bind,ro "$root"
    mount -t proc proc "$root/proc"
    mount --bind "$volumes/data" "$root/data"
    mount --bind "$volumes/secrets" "$root/run/secrets/ebb"
    exec unshare --map-user={USER} --map-group={GROUP} --root="$root" "$@"
"""


def build_in_new_root(root):
    subprocess.run(["debootstrap", "--variant=minbase", "bookworm", root], check=True, stdout=subprocess.DEVNULL)
    ignored = [line.removeprefix("**/") for line in (ROOT / ".dockerignore").read_text().split()]
    folder = "/"
    for step, text in STEPS[1:[step for step, _ in STEPS].index("FROM", 1)]:
        if step == "COPY":
            shutil.copytree(ROOT / text.split()[0], f"{root}{text.split()[1]}", ignore=shutil.ignore_patterns(*ignored))
        elif step == "WORKDIR":
            folder = text
        else:
            assert step == "RUN"
            subprocess.run(["unshare", "--pid", "--fork", "--mount", "--mount-proc", f"--root={root}", f"--wd={folder}",
                            "sh", "-c", text], check=True, env={"PATH": "/usr/sbin:/usr/bin"})
    return root / "image"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    if subprocess.run([*NAMESPACES, "--mount-proc", "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no namespaces")
    root = tmp_path_factory.mktemp("image")
    if os.environ.get("EBB_DEBOOTSTRAP"):
        root = build_in_new_root(root)
    else:
        subprocess.run([ROOT / "packaging/container/assemble.sh", EBB_SERVER.parent, root], check=True)
    for mount_point in "proc", "data", "run/secrets/ebb":
        (root / mount_point).mkdir(parents=True)
    return root


class Pod:
    """A manifest's container, on loopback ports of its own."""

    def __init__(self, image, volumes, spec, free_port, variables):
        [self.container] = spec["template"]["spec"]["containers"]
        self.image, self.volumes = image, volumes
        self.ports = {port["name"]: free_port() for port in self.container["ports"]}
        self.variables = {each["name"]: each["value"] for each in self.container["env"]} | variables | {
            "EBB_PORT": "tcp://10.0.0.1:6379", "ASAN_OPTIONS": "detect_leaks=0", "PATH": "/usr/sbin:/usr/bin"}
        for name in "data", "secrets":
            (volumes / name).mkdir(parents=True)
        (volumes / "secrets/password").write_text("sesame\n")

    def command(self, *words):
        return [*NAMESPACES, "sh", "-ec", ENTER, "enter", self.image, self.volumes, *map(str, words)]

    def start(self):
        flags = "--bind", "127.0.0.1", "--port", self.ports["redis"], "--http-port", self.ports["http"]
        entry_point = json.loads(dict(STEPS)["ENTRYPOINT"])
        self.process = subprocess.Popen(self.command(*entry_point, *flags), env=self.variables)
        wait_until(lambda: self.passes("livenessProbe"))
        self.pid = int(Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text())
        return self

    def passes(self, probe):
        assert self.process.poll() is None
        request = self.container[probe]["httpGet"]
        url = f"http://127.0.0.1:{self.ports[request['port']]}{request['path']}"
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).status == 200
        except urllib.error.URLError:
            return False

    def call(self, *words):
        wire = Wire(self.ports["redis"])
        logged_in, reply = wire.pipeline([("AUTH", "sesame"), words])
        wire.close()
        assert logged_in == OK
        return reply

    def stop(self):
        os.kill(self.pid, signal.SIGTERM)
        assert self.process.wait(PATIENCE_S) == 0


@pytest.fixture
def start_pod(image, tmp_path, free_port, cleanup):
    specs = {each["metadata"]["name"]: each["spec"] for path in (ROOT / "packaging/kubernetes").iterdir()
             for each in yaml.safe_load_all(path.read_text()) if each["kind"] != "Service"}

    def start(name, **variables):
        pod = Pod(image, tmp_path / name, specs[name], free_port, variables)
        cleanup.callback(lambda: (pod.process.kill(), pod.process.wait()))
        return pod.start()
    return start


def test_the_cache_runs_as_process_1_without_root_on_a_read_only_root(start_pod):
    pod = start_pod("ebb-cache")
    assert pod.passes("readinessProbe") and b"process_id:1\r\n" in pod.call("INFO", "server")
    assert "CapEff:\t0000000000000000" in Path(f"/proc/{pod.pid}/status").read_text()
    assert " / ro," in Path(f"/proc/{pod.pid}/mountinfo").read_text()
    assert int(pod.call("CONFIG", "GET", "maxmemory")[1]) > 0
    assert pod.call("EVAL", "return cjson.encode({1})", 0) == b"[1]"
    tool = pod.command("/usr/bin/ebb", "ping", "-p", pod.ports["redis"], "-a", "sesame", "-t", PATIENCE_S)
    assert subprocess.check_output(tool, env=pod.variables) == b"ok\n"
    pod.stop()
    assert not list((pod.volumes / "data").iterdir())


def test_a_replica_is_ready_once_it_has_synced_and_sigterm_saves(start_pod):
    primary = start_pod("ebb-primary")
    assert primary.call("SET", "k", "v") == OK
    primary.stop()
    replica = start_pod("ebb-replica", EBB_REPLICAOF=f"127.0.0.1 {primary.ports['redis']}")
    assert not replica.passes("readinessProbe")
    primary.start()
    wait_until(lambda: replica.passes("readinessProbe"))
    assert replica.call("GET", "k") == b"v"
    replica.stop()
    assert (replica.volumes / "data/dump.rdb").exists()
