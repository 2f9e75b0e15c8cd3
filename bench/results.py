"""What a scenario measured. Each is kept in a file of its own, so that one can be run again without the others."""
import json
import os
import platform
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class Figure:
    label: str
    unit: str
    better: str  # "lower", "higher", or "" for one that only gives context
    runs: dict[str, list[float]] = field(default_factory=dict)  # by contender


@dataclass
class Result:
    machine: str
    versions: list[str]
    contenders: list[str]
    figures: list[Figure] = field(default_factory=list)
    curves: dict[str, list[tuple[float, float]]] = field(default_factory=dict)  # by contender, from its first run
    failures: list[str] = field(default_factory=list)
    stolen_percent: float | None = None  # of all cores' time

    def add(self, contender: str, label: str, value: float, unit: str, better: str) -> None:
        figure = next((figure for figure in self.figures if figure.label == label), None)
        if figure is None:
            self.figures.append(figure := Figure(label, unit, better))
        figure.runs.setdefault(contender, []).append(float(f"{value:.5g}"))

    def save(self, path: Path) -> None:
        text = json.dumps(asdict(self), indent=1)
        # Lists of numbers go on one line.
        text = re.sub(r"\[\s+(?=[-\d\[I])[-+\s\d.,e\[\]Infity]+\]", lambda numbers: "".join(numbers[0].split()), text)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")

    @staticmethod
    def load(path: Path) -> "Result":
        fields = json.loads(path.read_text())
        return Result(**fields | {"figures": [Figure(**figure) for figure in fields["figures"]]})


def stolen_s() -> float:
    """How long this virtual machine's cores have waited for their host."""
    steal_ticks = int(Path("/proc/stat").read_text().split()[8])
    return steal_ticks / os.sysconf("SC_CLK_TCK")


def describe_machine() -> str:
    processor = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", processor, re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    huge_pages = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    mode = re.search(r"\[(\w+)]", huge_pages.read_text()) if huge_pages.exists() else None
    return (f"{len(os.sched_getaffinity(0))} {'virtual ' * (' hypervisor' in processor)}cores of "
            f"{model[1] if model else platform.machine()}, {memory_gib:.0f} GiB, "
            f"Linux {platform.release().split('-')[0]}, transparent huge pages `{mode[1] if mode else 'never'}`")
