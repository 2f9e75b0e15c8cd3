"""Ebb's benchmark. Run it as ./dev bench."""
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MIB = 1 << 20


class BenchError(Exception):
    """A run that cannot give a valid figure."""
