"""Runs docs/recipes.md.

Each "## " section gets a server of its own, whose configuration is the section's `conf` blocks. In its `console`
blocks, each line after "$ " runs in a shell and must print the lines below it, in which "..." stands for any text.
"""
import re
import subprocess

import pytest

from support import EBB_TOOL, ROOT
from support.waiting import PATIENCE_S

_, *PARTS = re.split(r"^## (.*)$", (ROOT / "docs/recipes.md").read_text(), flags=re.MULTILINE)
RECIPES = dict(zip(PARTS[::2], PARTS[1::2]))


def blocks(recipe, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```$", recipe, re.MULTILINE | re.DOTALL))


def run_on(server, line):
    """The page's commands go to the default port, and print as they do on a terminal."""
    programs = f"""
        redis-cli() {{ command redis-cli --no-raw -p {server.port} "$@"; }}
        ebb() {{ '{EBB_TOOL}' "$1" -p {server.port} "${{@:2}}"; }}
    """
    return subprocess.run(["bash", "-c", programs + line], cwd=server.dir, stdin=subprocess.DEVNULL, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=PATIENCE_S).stdout


@pytest.mark.parametrize("title", RECIPES)
def test_recipe(start_ebb, tmp_path, title):
    config = tmp_path / "ebb.conf"
    config.write_text(blocks(RECIPES[title], "conf"))
    server = start_ebb(config=config)
    _, *steps = re.split(r"^\$ ", blocks(RECIPES[title], "console"), flags=re.MULTILINE)
    assert steps
    for step in steps:
        line, _, expected = step.partition("\n")
        printed = run_on(server, line)
        pattern = ".*".join(map(re.escape, expected.strip().split("...")))
        assert re.fullmatch(pattern, printed.strip(), re.DOTALL), f"$ {line}\n{printed}"
