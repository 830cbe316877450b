"""Reads the options, and finds or installs the peers before anything imports them."""

import argparse
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
REQUIRED_PEERS = ("numpy", "torch")
CPU_PEERS = ("scipy_openblas32", "onnx", "onnxruntime")
PEER_ENVIRONMENT = ROOT / "build" / "bench-peers"
# ONNX Runtime has no such setting.
HELD_TO_AVX2 = {
    "OPRACK_CPU_VARIANT": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL "
    "AVX512_ICL AVX512_SPR",
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures oprack beside its peers. A ratio above 1 means that oprack is "
        "faster than the fastest of them. The exit status is 1 if a row could not be measured "
        "or gave a wrong result; a missed target does not change it.",
    )
    parser.add_argument(
        "rows", nargs="*", help="keep the rows whose names or groups hold any of these"
    )
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "release", metavar="DIR")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), metavar="N")
    parser.add_argument("--odd", action="store_true", help="add rows at odd sizes nearby")
    parser.add_argument(
        "--tenfold",
        action="store_true",
        help="add rows with ten times the work, and show how time and memory grow",
    )
    parser.add_argument("--avx2", action="store_true", help="hold oprack and the peers to AVX2")
    parser.add_argument("--no-peers", action="store_true", help="time oprack alone")
    parser.add_argument("--list", action="store_true", help="show the rows' names, and stop")
    parser.add_argument("--json", action="store_true", help="print JSON; the table goes to stderr")
    parser.add_argument(
        "--install-peers",
        action="store_true",
        help="install them if even one is missing",
    )
    options = parser.parse_args()
    if not (options.build / "lib" / "liboprack.so").exists():
        parser.error(f"{options.build} has no lib/liboprack.so; build oprack, or give --build")
    if options.threads < 1:
        parser.error("--threads must be 1 or more")
    return options


def missing(modules: tuple[str, ...]) -> list[str]:
    return [name for name in modules if importlib.util.find_spec(name) is None]


def restart_with_peers(absent: list[str]) -> None:
    if Path(sys.prefix).resolve() == PEER_ENVIRONMENT.resolve():
        sys.exit(f"{PEER_ENVIRONMENT} lacks {', '.join(absent)}; remove it and try again")
    python = str(PEER_ENVIRONMENT / "bin" / "python")
    finished = PEER_ENVIRONMENT / "installed"
    print(f"{sys.executable} lacks {', '.join(absent)}; using {python}", file=sys.stderr)
    if not finished.exists():
        packages = [name.replace("_", "-") for name in REQUIRED_PEERS + CPU_PEERS]
        print(f"Installing {' '.join(packages)} there (several GB)", file=sys.stderr)
        for command in (
            [sys.executable, "-m", "venv", str(PEER_ENVIRONMENT)],
            [python, "-m", "pip", "install", *packages],
        ):
            if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
                sys.exit("The peers could not be installed. Debian needs python3-venv for that.")
        finished.touch()
    os.execv(python, [python, *sys.argv])


def set_environment(threads: int, avx2: bool) -> None:
    for library in ("OMP", "OPENBLAS", "MKL", "OPRACK"):
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    # These would hold OpenBLAS to another processor's kernels.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    if avx2:
        os.environ.update(HELD_TO_AVX2)


def main() -> int:
    options = parse_options()
    absent = missing(REQUIRED_PEERS + (CPU_PEERS if options.device == "cpu" else ()))
    if missing(REQUIRED_PEERS) or (absent and options.install_peers):
        restart_with_peers(absent)
    if absent:
        print(
            f"Going without {', '.join(absent)}; --install-peers adds them",
            file=sys.stderr,
        )
    set_environment(options.threads, options.avx2)

    # The peers read their thread counts as they are imported.
    from suite.schedule import run_benchmark

    return run_benchmark(options)
