"""Writes docs/reference.md from the schemas of the built packs, or checks that it is current.

The dtypes of each device are found by planning sample calls on it. For a device that this machine
lacks, the page's existing entries are kept.
"""

import argparse
import difflib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "reference.md"
DEVICES = ("cpu", "cuda", "npu")
CLASSES = {
    "any": "bool u8 u16 u32 u64 i8 i16 i32 i64 f16 bf16 f32 f64 c32 c64 c128",
    "integer": "u8 u16 u32 u64 i8 i16 i32 i64",
    "float": "f16 bf16 f32 f64",
    "complex": "c32 c64 c128",
}
INTRODUCTION = f"""# Operator reference

`scripts/reference.py` writes this page from the schemas; [Operators](operators.md) has the rules that all
share. Tensors stand before the `;`, attributes after it, and `?` marks an optional argument or output. A gradient comes
from a derivative rule, or from the operator's steps. "Composite" marks an operator that runs as steps of other
operators wherever no kernel takes a call; the dtypes below include those that it reaches that way.

## Dtypes by device

`integer` is `{CLASSES["integer"]}`, `float` is `{CLASSES["float"]}`, `complex` is `{CLASSES["complex"]}`, and
`any` is those and `bool`. The NPU's were found on the emulator, not on hardware; [NPU](npu.md) has its other
limits. `oprack describe NAME --dtypes --device DEVICE` asks your own device.

| Operator | CPU | CUDA | NPU |
|---|---|---|---|
"""

Json = dict[str, Any]


@dataclass(frozen=True)
class Runner:
    program: Path

    def ask(self, *arguments: str) -> Any:
        settings = {"OPRACK_NPU_EMULATOR": "1", "OPRACK_PACK_PATH": ""}
        command = [str(self.program), *arguments, "--json"]
        return json.loads(subprocess.check_output(command, env=os.environ | settings))


def dtypes_text(dtypes: list[str]) -> str:
    text = f" {' '.join(dtypes)} "
    for name, members in CLASSES.items():
        text = text.replace(f" {members} ", f" {name} ")
    return text.strip() or "none"


def recorded_dtypes(page: str) -> dict[tuple[str, str], str]:
    rows = re.findall(r"^\| \[`(\S+)`\]\(\S+\) \| (.*) \|$", page, re.MULTILINE)
    return {
        (op, device): cell
        for op, cells in rows
        for device, cell in zip(DEVICES, cells.split(" | "), strict=True)
    }


def escaped(text: str | None) -> str:
    return re.sub(r"([|*<\[])", r"\\\1", text or "")


def axes_text(operand: Json) -> str:
    return f" `[..., {operand['axes'].replace(',', ', ')}]`" if operand["axes"] else ""


def attribute_type(attribute: Json) -> str:
    spellings = zip(attribute["choices"], attribute["aliases"], strict=True)
    choices = " ".join("/".join([choice, *aliases]) for choice, aliases in spellings)
    return (f"`{choices}`" if choices else str(attribute["kind"]).replace("_", " ")) + (
        ", may change at launch" if attribute["at_launch"] else ""
    )


def gradient_text(op: Json) -> str:
    gradient = op["gradient"]
    if gradient["inputs"]:
        names = ", ".join(f"`{name}`" for name in gradient["inputs"])
        text = (
            f"Gradient in {names}, from {'a rule' if gradient['source'] == 'rule' else 'its steps'}"
        )
    else:
        text = "No gradient"
    text += f" (missing: {escaped(gradient['missing'])})." if gradient["missing"] else "."
    if op["composite"]["missing"]:
        return f"{text} No composite: {escaped(op['composite']['missing'])}."
    return text + (" Composite." if op["composite"]["usable"] else "")


def section(op: Json) -> str:
    rows = [
        *((each, dtypes_text(each["dtypes"]) + axes_text(each)) for each in op["inputs"]),
        *((each, attribute_type(each)) for each in op["attributes"]),
        *((each, "output" + axes_text(each)) for each in op["outputs"]),
    ]
    lines = [f"- `{each['name']}` ({kind}): {escaped(each['help'])}" for each, kind in rows]
    prose = f"{escaped(op['summary'])}. {escaped(op['details'])}".strip()
    arguments = "\n".join(line.removesuffix(": ") for line in lines)
    heading = f"\n### {op['name']}\n\n`{op['signature']}`. {gradient_text(op)}"
    return f"{heading}\n\n{prose}\n\n{arguments}\n"


def page_text(runner: Runner, old_page: str) -> str:
    names = [op["name"] for op in runner.ask("list", "ops")]
    present = {each["kind"] for each in runner.ask("list", "devices") if each["present"]}
    recorded = recorded_dtypes(old_page)

    def table_row(name: str) -> str:
        cells = [
            dtypes_text(runner.ask("describe", name, "--dtypes", "--device", device))
            if device in present
            else recorded.get((name, device), "not probed")
            for device in DEVICES
        ]
        return f"| [`{name}`](#{name.replace('.', '')}) | {' | '.join(cells)} |\n"

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        text = INTRODUCTION + "".join(pool.map(table_row, names))
        for pack, of_pack in groupby(names, lambda name: name.partition(".")[0]):
            operators = pool.map(lambda name: runner.ask("describe", name), of_pack)
            text += f"\n## {pack}\n" + "".join(map(section, operators))
    return text


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runner", type=Path, default=ROOT / "build/release/bin/oprack")
    parser.add_argument("--check", action="store_true", help="show what differs; write nothing")
    options = parser.parse_args()
    old = PAGE.read_text() if PAGE.exists() else ""
    new = page_text(Runner(options.runner), old)
    if not options.check:
        PAGE.write_text(new)
    elif new != old:
        sys.stdout.writelines(difflib.unified_diff(old.splitlines(True), new.splitlines(True)))
        print(f"{PAGE} is out of date; run scripts/reference.py")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
