"""What `cmake --install` lays out, which is also all that the tarball and the package hold."""
import re
import subprocess

import pytest

from support import EBB_SERVER, OK, ROOT
from support.certificates import Authority


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", EBB_SERVER.parent, "--prefix", folder], check=True, capture_output=True)
    return folder


def test_the_layout(prefix):
    expected = {"bin/ebb", "bin/ebb-server", "lib/systemd/system/ebb.service", "share/ebb/ebb.conf",
                "share/man/man1/ebb.1", "share/man/man1/ebb-server.1", "share/bash-completion/completions/ebb",
                "share/bash-completion/completions/ebb-server", "share/ebb/alerts.yml", "share/doc/ebb/README.md",
                *(f"share/doc/ebb/docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))}
    assert expected <= {str(path.relative_to(prefix)) for path in prefix.rglob("*")}


def test_the_server_runs_with_every_example_of_its_configuration(prefix, start_server, tmp_path, free_port):
    text = re.sub(r"(?m)^#(?=[a-z])", "", (prefix / "share/ebb/ebb.conf").read_text())
    text = re.sub(r"/(var/lib|var/log|run)/ebb", ".", text)
    text = text.replace("/etc/ebb/tls", str(Authority(tmp_path).dir))
    text = re.sub(r"\b(6379|6380|6390|8379)\b", lambda _: str(free_port()), text)
    (tmp_path / "ebb.conf").write_text(text)
    wire = start_server(prefix / "bin/ebb-server", (), kill=False, config=tmp_path / "ebb.conf").wire()
    assert wire.call("AUTH", "a long random string") == OK
    assert wire.call("EVAL", "return cjson.encode({1, 'two'})", 0) == b'[1,"two"]'


def test_the_manual_pages_hold_the_programs_help(prefix):
    assert r"\fB\-\-maxmemory\fR" in (prefix / "share/man/man1/ebb-server.1").read_text()
    assert r"Usage: ebb audit" in (prefix / "share/man/man1/ebb.1").read_text()


@pytest.mark.parametrize("line, expected", [
    ("ebb aud", ["audit"]), ("ebb sweep --no-t", ["--no-ttl-only"]), ("ebb-server --appendfs", ["--appendfsync"]),
    ("ebb-server --appendfsync ", ["always", "everysec", "no"]), ("ebb-server --appendonly y", ["yes"])])
def test_completion(prefix, line, expected):
    script = """
        PATH=$0/bin:$PATH COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        source "$0/share/bash-completion/completions/$1"
        "_${1/-/_}" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    assert subprocess.check_output(["bash", "-c", script, prefix, *line.split(" ")], text=True).split() == expected
