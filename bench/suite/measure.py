"""Measures one row: checks every contender's result, and then times them."""

import json
import math
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from ctypes import POINTER, byref, c_char_p, cast, sizeof
from dataclasses import replace
from pathlib import Path

import torch

from suite import capi, limits, peers
from suite.bench import US, Bench, Measurement
from suite.cases import Case
from suite.timing import Contender, median_times, paired_times


def spoiled(tensor: torch.Tensor) -> torch.Tensor:
    """Poisons an output, so that the check catches any element that is never written."""
    return tensor.fill_(math.nan if tensor.is_floating_point() or tensor.is_complex() else -1)


def checked_error(case: Case, contender: Contender) -> float:
    if contender.reset:
        contender.reset()
    error = case.error_of(torch.as_tensor(contender.call()))
    if not error <= case.error_bound:
        raise RuntimeError(f"wrong result: the error is {error:.3g}, over {case.error_bound:.3g}")
    return error


def peak_growth(action: Callable[[], object]) -> int:
    """The peak number of bytes that the action adds to this process's memory."""

    def peak() -> int:
        status = Path("/proc/self/status").read_text()
        return 1024 * int(re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", status)[0])

    with suppress(OSError):  # A sandbox may forbid resetting the peak.
        Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    action()
    return peak() - before


def beside_peers(case: Case, ours: Contender, bench: Bench, alone: bool = False) -> Measurement:
    contenders = [ours]
    errors = {US: checked_error(case, ours)}
    notes = []
    for name, make_peer in case.peers.items() if bench.with_peers and not alone else ():
        try:
            # All contenders share one output, as its placement in the cache can move a time by 1/3.
            peer = make_peer(spoiled(case.output))
            errors[name] = checked_error(case, peer)
            contenders.append(peer)
        except Exception as error:  # noqa: BLE001 - the other peers still count
            notes.append(f"{name} is left out: {error}")
    times = median_times(contenders, bench.device)
    return Measurement(times.pop(US), times, errors, notes=notes)


def measure_case(make_case: Callable[[str], Case], bench: Bench, alone: bool) -> Measurement:
    torch.manual_seed(0)
    case = make_case(bench.device)
    with ExitStack() as owner:
        planner = capi.Planner(bench.library, bench.runtime, bench.device, owner)
        output = spoiled(case.output)
        plan = (
            planner.plan(case.op, case.inputs, output, case.attributes)
            if isinstance(case.op, str)
            else planner.plan_graph(case.op, case.inputs, output)
        )
        touched = peak_growth(plan) if bench.device == "cpu" else 0
        measured = beside_peers(case, Contender(US, plan), bench, alone)
    return replace(
        measured,
        kernel=plan.kernel,
        flops=case.flops,
        operand_bytes=case.operand_bytes,
        extra_bytes=max(plan.workspace_bytes, touched),
        floor=limits.floor_of(case, plan.kernel, bench),
    )


def run_small_calls(bench: Bench, *arguments: str) -> dict[str, float]:
    return paired_times(json.loads(bench.run_program("bench_small_calls", *arguments)))


def measure_small_gemms(way: str, bench: Bench) -> Measurement:
    openblas = peers.find_openblas()
    if not openblas:
        raise RuntimeError("OpenBLAS is missing; install scipy-openblas32")
    times = run_small_calls(bench, "gemm", str(openblas.path), openblas.symbol("cblas_cgemm"))
    return Measurement(times[way], {"OpenBLAS": times["openblas"]})


def measure_prepared_call(bench: Bench) -> Measurement:
    times = run_small_calls(bench, "overhead")
    return Measurement(times["plan"], {"a bare call": times["bare"]})


def install_copies(pack: Path, count: int, folder: Path) -> None:
    """Installs a pack under many names. The copies can be listed, but would fail to load."""
    for number in range(count):
        name = f"{pack.name}{number}"
        (folder / name).mkdir()
        for file in pack.iterdir():
            if file.suffix == ".toml":
                text = re.sub(rf'"{pack.name}(?=[".])', f'"{name}', file.read_text())
                (folder / name / file.name).write_text(text)
            else:
                (folder / name / file.name).symlink_to(file.resolve())


def measure_start_up(count: int, bench: Bench) -> Measurement:
    only_given_packs = 3  # OPRACK_IGNORE_ENVIRONMENT | OPRACK_NO_DEFAULT_PACKS
    samples = []
    with tempfile.TemporaryDirectory() as folder:
        install_copies(bench.build / "lib" / "oprack" / "packs" / "blas", count, Path(folder))
        paths = (c_char_p * 1)(os.fsencode(folder))
        options = capi.Options(sizeof(capi.Options), only_given_packs, None, paths, 1, 0)
        for _ in range(21):
            start = time.perf_counter()
            with bench.library.handle("runtime", byref(options)) as runtime:
                samples.append(time.perf_counter() - start)
                with bench.library.handle("catalog", runtime, 0) as catalog:
                    found = cast(catalog, POINTER(capi.Catalog)).contents.operator_count
            if found < count:
                raise RuntimeError(f"{count} packs gave only {found} operators")
    return Measurement(statistics.median(samples))
