"""What a scenario is, and what it is given to work with."""
import contextlib
import inspect
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .contenders import Contender
from .results import Result
from .server import Server

RATE = "k/CPU s"
CURVE_POINTS = 120


@dataclass
class Run:
    """One contender's turn at one scenario."""
    contender: Contender
    result: Result
    quick: bool
    traces: Path | None

    def scaled(self, amount: int) -> int:
        """A count or a duration, which a quick run cuts to a twentieth."""
        return max(amount // 20, 1) if self.quick else amount

    @contextlib.contextmanager
    def start(self, *flags: object, limit_bytes: int = 0) -> Iterator[Server]:
        with tempfile.TemporaryDirectory(prefix="ebb-bench-") as directory:
            server = Server(self.contender, Path(directory), limit_bytes, flags)
            try:
                server.launch()
                yield server
            finally:
                server.kill()

    def record(self, label: str, value: float, unit: str, better: str = "lower") -> None:
        self.result.add(self.contender.name, label, value, unit, better)

    def record_rate(self, label: str, thousands_per_cpu_second: float) -> None:
        self.record(label, thousands_per_cpu_second, RATE, "higher")

    def record_curve(self, points: list[tuple[float, float]]) -> None:
        """Keeps the highest point of each stretch, so that thinning hides no spike."""
        step = len(points) // CURVE_POINTS + 1
        kept = [max(points[at:at + step], key=lambda point: point[1]) for at in range(0, len(points), step)]
        self.result.curves.setdefault(self.contender.name, [(round(x, 3), round(y, 3)) for x, y in kept])


@dataclass(frozen=True)
class Bars:
    """A plot of the figures that have this unit."""
    unit: str
    axis: str
    logarithmic: bool = False


@dataclass(frozen=True)
class Curves:
    """A plot of what was given to record_curve."""
    x_axis: str
    y_axis: str
    logarithmic: bool = False


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str
    measure: Callable[[Run], None]  # its docstring is the method, as the page shows it
    runs: dict[Contender, int]
    plot: Bars | Curves | None = None
    needs: str = ""  # the option without which a full run leaves it out

    @property
    def method(self) -> str:
        return inspect.getdoc(self.measure) or ""
