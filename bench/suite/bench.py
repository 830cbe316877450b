"""What every row is given, and what it gives back."""

import subprocess
from ctypes import c_void_p
from dataclasses import dataclass, field
from pathlib import Path

from suite import capi
from suite.timing import settle

US = "oprack"


@dataclass(frozen=True)
class Settings:
    build: Path
    device: str
    threads: int
    with_peers: bool


@dataclass(frozen=True)
class Bench(Settings):
    library: capi.Library
    runtime: c_void_p

    def run_program(self, name: str, *arguments: object) -> str:
        """Runs one of the benchmark's C++ programs, and gives its output."""
        settle()
        command = [str(self.build / "bench" / name), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr.strip() or f"{name} ended with {done.returncode}")
        return done.stdout


@dataclass(frozen=True)
class Floor:
    """The least time that the hardware allows, and the part of it that sets that time."""

    seconds: float
    limit: str


@dataclass
class Measurement:
    seconds: float
    peer_seconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)  # ours and the peers'
    kernel: str | None = None
    flops: int | None = None
    operand_bytes: int | None = None
    extra_bytes: int | None = None
    floor: Floor | None = None
    notes: list[str] = field(default_factory=list)
