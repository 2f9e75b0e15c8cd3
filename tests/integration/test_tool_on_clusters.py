"""The tool covers a whole cluster from one address."""
import json

import pytest

from support import OK
from support.auditing import findings, follow_steps, paste
from support.clusters import Router, ask


@pytest.mark.parametrize("kind", ["ebb", "valkey"])
def test_one_address_is_enough(start_cluster, run_tool, cleanup, kind):
    def run(*arguments):
        result = run_tool(*arguments, "--json", "-p", replica.port)
        assert result.returncode in (0, 3) and not result.stderr
        return json.loads(result.stdout)

    *primaries, replica = nodes = start_cluster(3, 1, kind=kind)
    router = Router(primaries)
    cleanup.callback(router.close)
    for i in range(150):
        assert router.call("SET", f"page:{i}", "v", *(["EXAT", 4_000_000_000] if i < 90 else [])) == OK
    assert run("check")["keys"] == max(ask(node, "DBSIZE") for node in primaries)
    assert run("spread", "page:*", "--over", "1h", "--yes")["spread"] >= 90
    report = run("audit", "--observe", 0)
    assert (report["keys"], report["keys_without_ttl"]) == (150, 60)
    for finding in report["findings"]:
        follow_steps(finding)
    assert run("audit", "--observe", 0)["findings"] == []
    if kind == "ebb":
        assert all(len(ask(node, "EBB", "RULE", "LIST")) == 1 for node in nodes)
        ask(primaries[1], "EBB", "RULE", "SET", "odd:", "pin")
        finding, = findings(run("audit", "--observe", 0), "rules-differ", "odd:")
        assert f":{primaries[1].port} " in finding["message"] and "odd: pin" in paste(finding["steps"][0]["line"])
        ask(primaries[2], "CONFIG", "SET", "min-replicas-to-write", 5)
        finding, = findings(run("audit", "--observe", 0), "too-few-replicas")
        assert f":{primaries[2].port}: Writes are being refused" in finding["message"]
        ask(primaries[2], "CONFIG", "SET", "min-replicas-to-write", 0)
    result = run_tool("sweep", "*", "--this-node", "--json", "-p", primaries[0].port)
    assert json.loads(result.stdout)["matched"] == ask(primaries[0], "DBSIZE")
    assert run("sweep", "page:*", "--yes")["deleted"] == 150
    primaries[2].kill()
    result = run_tool("sweep", "*", "-p", replica.port)
    assert result.returncode == 1 and f":{primaries[2].port}" in result.stderr
