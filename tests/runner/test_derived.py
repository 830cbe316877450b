"""Gradients, composites and optional outputs under check, describe, run and explain."""

import re
import shlex

from driver import BUILD, DEVICE, FLAWED, RunnerTest, cpu_only
from numpy.testing import assert_array_equal

DERIVED = f"--pack-path {shlex.quote(str(BUILD / 'tests' / 'derived_packs'))}"


def verdicts(report: str) -> dict[str, str]:
    """Maps each subject of a check to its status, or to its first finding if it failed."""
    lines = re.findall(
        r"^(\w+) +(.+?) on \S+?(?: by (\S+?))?(?:: .*)?\n(?: +(.*))?", report, re.MULTILINE
    )
    return {f"{subject} {by}".strip(): finding or status for status, subject, by, finding in lines}


class CheckTest(RunnerTest):
    def check(self, seed: int = 0) -> dict[str, str]:
        line = f"check derived {DERIVED} --device {DEVICE} --seed {seed} --timeout 300"
        return verdicts(self.oprack(line, 1))

    def test_only_planted_faults_are_found(self) -> None:
        found = self.check()
        for name in ("right", "kinks", "poles", "edges", "halves"):
            self.assertEqual(found[f"the gradient of derived.{name}"], "ok")
            self.assertEqual(found[f"derived.{name} derived.composite"], "ok")
        self.assertIn(found["the gradient of derived.coarse"], ("ok", "untried"))
        self.assertEqual(found["the gradient of derived.next_number"], "untried")
        self.assertIn(
            "cycle: derived.ping needs derived.pong needs derived.ping",
            found["derived.ping derived.composite"],
        )
        self.assertRegex(found["derived.needy derived.composite"], "derived.needy: .*'absent.add'")
        self.assertRegex(found["derived.misspelt derived.composite"], "^error: .*'exponant'")
        self.assertRegex(found["derived.mixes_items derived.composite"], "^batch: out is wrong")
        if DEVICE != "cpu":
            return
        faults = {
            "wrong_factor": "of y gives a slope",
            "wrong_in_f32": "of y gives a slope",
            "no_conj": "of x gives a slope .*c128",
            "no_input": "of y gives a slope of 0 ",
            "not_linear": "of x is not linear",
            "not_a_number": "of y gives a slope of -?nan",
            "wrong_choice": "of x .*mood=rare",
            "wrong_broadcast": "of x gives a slope",
            "wrong_when_large": "of x gives a slope",
        }
        for name, fault in faults.items():
            self.assertRegex(found[f"the gradient of derived.{name}"], f"^gradient: .*{fault}")

    @cpu_only
    def test_a_step_that_is_stricter_than_the_schema(self) -> None:
        report = self.oprack(f"check derived {DERIVED} --device cpu", 1)
        self.assertRegex(report, "derived.squared on cpu .*a step rejects a call .*blas.gemm")

    @cpu_only
    def test_hard_gradients_pass_with_other_samples(self) -> None:
        for seed in (1, 2):
            found = self.check(seed)
            for name in ("kinks", "poles", "edges", "coarse"):
                self.assertIn(found[f"the gradient of derived.{name}"], ("ok", "untried"))

    @cpu_only
    def test_a_kernel_that_needs_an_optional_output(self) -> None:
        found = verdicts(self.oprack(f"check flawed {FLAWED} --device cpu", 1))
        self.assertEqual(found["flawed.twins flawed.cpu.right"], "ok")
        self.assertRegex(
            found["flawed.twins flawed.cpu.needs_second"], "^omitted output: first .*without second"
        )


@cpu_only
class DescribeTest(RunnerTest):
    def test_the_source_of_a_gradient(self) -> None:
        for op, inputs, source in (
            ("blas.gemm", ["a", "b", "c"], "rule"),
            ("elementwise.select", None, "rule"),
            ("derived.kinks", ["x", "y"], "steps"),
            ("elementwise.less", [], None),
        ):
            described = self.json(f"describe {op} {DERIVED}")
            if inputs is None:  # all but the mask
                inputs = [each["name"] for each in described["inputs"][1:]]
            expected = {"inputs": inputs, "source": source, "missing": None}
            self.assertEqual(described["gradient"], expected)

    def test_a_formula_that_cannot_be_recorded(self) -> None:
        described = self.json(f"describe derived.next_number {DERIVED}")
        self.assertFalse(described["composite"]["usable"])
        self.assertIn("works on the bits", described["composite"]["missing"])
        text = self.oprack(f"describe derived.next_number {DERIVED}")
        self.assertRegex(text, "\nGradient: none: .*the bits.*\nComposite: none.*the bits")

    def test_a_composite_that_lacks_a_pack(self) -> None:
        described = self.json("describe math.rsqrt --set disable=elementwise")
        self.assertTrue(described["kernels"])
        self.assertFalse(described["composite"]["usable"])
        self.assertIn("disable elementwise", described["composite"]["missing"])
        described = self.json(f"describe derived.needy {DERIVED}")
        self.assertIn("'absent.add'", described["gradient"]["missing"])

    def test_a_composite_with_a_faulty_step(self) -> None:
        described = self.json(f"describe derived.misspelt {DERIVED}")
        self.assertFalse(described["composite"]["usable"])
        self.assertIn("'exponant'", described["composite"]["missing"])

    def test_a_composite_has_devices_and_dtypes(self) -> None:
        poles = next(op for op in self.json(f"list {DERIVED}") if op["name"] == "derived.poles")
        self.assertTrue(poles["composite"])
        self.assertLessEqual({"cpu", "npu"}, set(poles["devices"]))
        line = f"describe derived.poles {DERIVED} --device npu --set npu_emulator=1"
        self.assertEqual(self.json(f"{line} --dtypes"), ["f32", "c64"])
        self.assertRegex(self.oprack(f"{line} 1 2"), "derived.composite +npu +chosen")


class RunTest(RunnerTest):
    def test_an_unwanted_output(self) -> None:
        line = f"derived.halves 1,2:f64 3,4,5 extra=1 {DERIVED} -o _ -o squares.npy --check"
        self.assertNotIn("total", self.call(line))
        assert_array_equal(self.load("squares.npy"), [9, 16, 25])
        self.call("blas.inverse_ex zeros:f32:2x2 -o _ -o info.npy")
        self.assertEqual(self.load("info.npy"), 1)
        self.assertEqual({path.name for path in self.folder.iterdir()}, {"squares.npy", "info.npy"})

    def test_a_composite_is_explained(self) -> None:
        line = f"explain derived.edges 1:f64 2 {DERIVED} --device {DEVICE}"
        text = self.oprack(line)
        self.assertRegex(text, r" 1 +out = derived.edges\(x, y\) .*steps begin at 1.1\n")
        self.assertRegex(text, r" 1\.\d +out = elementwise.mul\(")
        self.assertNotIn("derived.edges", self.oprack(f"{line} --dot"))
