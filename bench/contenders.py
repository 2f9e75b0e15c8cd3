"""The servers that are compared, and their settings."""
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, replace

from . import ROOT

TUNING = ("--activedefrag", "yes", "--active-defrag-ignore-bytes", "1mb", "--active-defrag-threshold-lower", "5",
          "--active-defrag-cycle-min", "25", "--active-defrag-cycle-max", "75", "--active-expire-effort", "10",
          "--hz", "100", "--lazyfree-lazy-eviction", "yes", "--lazyfree-lazy-expire", "yes",
          "--lazyfree-lazy-server-del", "yes", "--lazyfree-lazy-user-del", "yes", "--lazyfree-lazy-user-flush", "yes")


@dataclass(frozen=True)
class Contender:
    name: str
    product: str
    flags: tuple[str, ...] = ()

    def variant(self, name: str, *flags: str) -> "Contender":
        return replace(self, name=f"{self.name} {name}", flags=self.flags + flags)

    def program(self) -> str | None:
        """The path of its server, if that is installed."""
        if self.product == "ebb":
            return shutil.which(os.environ.get("EBB_SERVER", f"{ROOT}/build/ebb-server"))
        name = "memcached" if self.product == "memcached" else f"{self.product}-server"
        peers = os.environ.get("EBB_PEERS", f"{ROOT}/build/peers")
        return shutil.which(f"{peers}/{self.product}/bin/{name}") or shutil.which(name)

    def version(self) -> str:
        banner = subprocess.run([str(self.program()), "--version"], capture_output=True, text=True).stdout
        number = re.search(r"\d+\.\d+\.\d+", banner)
        return f"{self.name.split()[0]} {number[0] if number else '(version unknown)'}"


EBB = Contender("Ebb", "ebb")
VALKEY = Contender("Valkey", "valkey")
REDIS = Contender("Redis", "redis")
MEMCACHED = Contender("memcached", "memcached")
VALKEY_TUNED = VALKEY.variant("tuned", *TUNING)
REDIS_TUNED = REDIS.variant("tuned", *TUNING)
