"""Checks the shape of src/: includes go only downwards and never in a circle, and struct names are unique."""
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder includes only from itself and from those before it.
LAYERS = ("base memory types keyspace audit protocol net runtime access commands scripting persistence replication "
          "cluster dashboard server tool").split()
SOURCE = Path(__file__).resolve().parent.parent / "src"


def includes(text: str) -> list[Path]:
    return [Path(name) for name in re.findall(r'^\s*#\s*include "(.+)"', text, re.MULTILINE)]


def wrong_directions(files: dict[Path, str]) -> Iterator[str]:
    for path, text in files.items():
        if path.parts[0] not in LAYERS:
            yield f"{path}: its folder has no place among the layers in {Path(__file__).name}"
            continue
        for included in includes(text):
            if ".." in included.parts:
                yield f"{path}: name {included} from src/"
            elif included.parts[0] in LAYERS[LAYERS.index(path.parts[0]) + 1:]:
                yield f"{path}: may not include {included}"


def circles_in(needs: dict[Path, set[Path]]) -> Iterator[str]:
    while True:
        try:
            graphlib.TopologicalSorter(needs).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1]
            yield "these include each other in a circle: " + " -> ".join(map(str, reversed(circle)))
            needs[circle[1]].remove(circle[0])


def circles(files: dict[Path, str]) -> Iterator[str]:
    """Among headers, and among modules: a.c includes b.h while b.c includes a.h, directly or by way of others."""
    yield from circles_in({path: set(includes(text)) for path, text in files.items() if path.suffix == ".h"})
    yield from circles_in({path: {included.with_suffix(".c") for included in includes(text)} - {path}
                           for path, text in files.items() if path.suffix == ".c"})


def shared_struct_names(files: dict[Path, str]) -> Iterator[str]:
    first_seen: dict[str, Path] = {}
    for path, text in files.items():
        for name in re.findall(r"^(?:static |const )*struct (\w+) \{", text, re.MULTILINE):
            if first_seen.setdefault(name, path) != path:
                yield f"{path}: struct {name} is also in {first_seen[name]}"


def main() -> int:
    files = {path.relative_to(SOURCE): path.read_text() for path in sorted(SOURCE.rglob("*.[ch]"))}
    findings = [finding for check in (wrong_directions, circles, shared_struct_names) for finding in check(files)]
    for finding in findings:
        print(finding)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
