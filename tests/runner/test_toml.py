"""Configuration files, graph files and manifests: as people save them, and at their limits."""

import resource
import shutil
from collections.abc import Callable

import numpy as np
from driver import BUILD, RunnerTest, cpu_only

FOLDER = "modèle a=1"
FILES = {
    "config.toml": f"""pack_path = ["{FOLDER}"]  # “quoted”, with [brackets] and 'quotes
log = "WARNING"
prefer = "FLAWED"
[packs.Flawed]
scale = 1.5
""",
    "graph.toml": f"""outputs = ["y"]
constants = {{ w = "{FOLDER}/w.npy", v = '~/w.npy' }}
[[step]]
op = "flawed.square"
inputs = ["w"]
output = "carré"
[[step]]
op = "blas.gemm"
inputs = ["carré", "v"]
attrs = {{ trans_a = "t" }}
output = "product"
[[step]]
op = "elementwise.cast"
inputs = "product"
attrs.dtype = "INT32"
output = "y"
""",
}
MANIFEST = f"{FOLDER}/pack.toml"
RUN = "run graph.toml --config config.toml --device CPU -o y.npy"

SAME: dict[str, Callable[[str], bytes]] = {
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "tabs and blank lines": lambda text: text.replace("\n", " \n\n\t").encode(),
    "upper case": lambda text: text.replace('"cpu"', '"CPU"').encode(),
}
# Each key is a phrase of the expected message.
REFUSED: dict[str, Callable[[str], bytes]] = {
    "line 1: the file is UTF-16": lambda text: text.encode("utf-16"),
    "line 1: the file is UTF-16 or": lambda text: text.encode("utf-16-be"),
    "line 2: Encountered invalid utf-8": lambda text: b"\n# caf\xe9\n" + text.encode(),
    "line 2: “ is a typographic quote": lambda text: f"\na = “b”\n{text}".encode(),
    "line 2: there is a no-break space": lambda text: f"\na\u00a0= 1\n{text}".encode(),
    "line 2: a character that is not ASCII": lambda text: f"\nclé = 1\n{text}".encode(),
    "line 2: after a backslash": lambda text: f'a = """\\\n é"""\n{text}'.encode(),
    "line 1: text must not hold a null": lambda text: f'a = "\\u0000"\n{text}'.encode(),
    "line 1: Error while parsing key": lambda text: f"[=\n{text}".encode(),
    "text goes in quotes": lambda text: f"log = info\n{text}".encode(),
    "line 2: text goes in quotes from": lambda text: f"\na = l'été\n{text}".encode(),
    "in 'single quotes'": lambda text: f'a = "C:\\data"\n{text}'.encode(),
}


@cpu_only
class SavedFormsTest(RunnerTest):
    def setUp(self) -> None:
        super().setUp()
        shutil.copytree(BUILD / "tests" / "runner_packs" / "flawed", self.folder / FOLDER)
        self.save(f"{FOLDER}/w.npy", np.array([[1, 2], [3, 4]], np.float32))
        self.texts = {**FILES, MANIFEST: (self.folder / MANIFEST).read_text(encoding="utf-8")}

    def run_with(self, name: str, contents: bytes, status: int) -> str:
        """Returns standard error."""
        for each, text in self.texts.items():
            (self.folder / each).write_bytes(contents if each == name else text.encode())
        done = self.start(RUN, status, {"HOME": str(self.folder / FOLDER)})
        if status == 0:
            self.assertEqual(self.load("y.npy").tolist(), [[52, 74], [76, 108]])
        return done.stderr

    def test_the_result_is_the_same(self) -> None:
        for name, text in self.texts.items():
            for form, encode in SAME.items():
                with self.subTest(name=name, form=form):
                    self.assertEqual(self.run_with(name, encode(text), 0), "")

    def test_the_message_has_the_line_and_cause(self) -> None:
        for name, text in self.texts.items():
            for cause, encode in REFUSED.items():
                with self.subTest(name=name, cause=cause):
                    self.assert_holds(self.run_with(name, encode(text), 1), f"{name}, line", cause)

    def test_such_paths_as_arguments(self) -> None:
        home = {"HOME": str(self.folder / FOLDER)}
        for word in (f"{FOLDER}/w.npy", f"x={FOLDER}/w.npy", "~/w.npy", "x=~/w.npy"):
            self.start(f"run elementwise.add '{word}' 1 -o '{FOLDER}/y=é.npy'", 0, home)
            self.assertEqual(self.load(f"{FOLDER}/y=é.npy").tolist(), [[2, 3], [4, 5]])

    def test_an_unknown_key_is_reported(self) -> None:
        for name, text in self.texts.items():
            report = self.run_with(name, f"\ncolour = 1\n{text}".encode(), int(name != MANIFEST))
            self.assert_holds(report, f"{name}, line 2", "'colour'")
        for known in ("abi = ", "kernels = "):
            later = self.texts[MANIFEST].replace(known, f"later = 1\nextensions.a = 1\n{known}")
            report = self.run_with(MANIFEST, later.encode(), 0)
            self.assertEqual([report.count("\n"), report.count("no key 'later'")], [1, 1])
        misspelt = FILES["config.toml"].replace("packs.Flawed", "packs.flawde").encode()
        self.assertIn("did you mean flawed?", self.run_with("config.toml", misspelt, 0))


MOST_STEPS = 16384


def graph_text(outputs: list[str], steps: list[tuple[str, list[str]]]) -> str:
    """Step i makes v{i}, counting from 1."""
    return f"outputs = {outputs}\n" + "".join(
        f"[[step]]\nop = '{op}'\ninputs = {inputs}\noutput = 'v{number}'\n"
        for number, (op, inputs) in enumerate(steps, 1)
    )


@cpu_only
class LimitsTest(RunnerTest):
    def setUp(self) -> None:
        super().setUp()
        self.limits = {
            resource.RLIMIT_AS: 1 << 30,
            resource.RLIMIT_CPU: 10,
            resource.RLIMIT_STACK: 1 << 20,
        }
        if b"san_init" in self.binary.read_bytes():
            # A sanitizer reserves terabytes, and is many times slower.
            self.limits = {resource.RLIMIT_CPU: 300}

    def run_text(self, text: str, status: int) -> str:
        (self.folder / "g.toml").write_text(text)
        done = self.start("run g.toml ones:f32:1x1 --threads 1", status)
        return done.stdout + done.stderr

    def test_size(self) -> None:
        graph = graph_text(["v1"], [("elementwise.add", ["v0", "v0"])])
        self.run_text(graph.ljust(4 << 20), 0)
        self.assertIn("limit of 4 MiB", self.run_text(graph.ljust((4 << 20) + 1), 1))
        self.assert_fails("list --config /dev/zero", 1, "limit of 4 MiB")
        self.assertIn("no key 'a'", self.run_text("a = [" + "1," * 2_000_000 + "]", 1))

    def test_nesting(self) -> None:
        forms: list[Callable[[int], str]] = [
            lambda levels: "a." * levels + "a = 1",
            lambda levels: "[" + "a." * (levels - 1) + "a]",
            lambda levels: "a = " + "[" * levels + "]" * levels,
            lambda levels: "a = " + "{a.a = " * (levels // 2) + "1" + "}" * (levels // 2),
            # Neither strings nor comments hide what follows them.
            lambda levels: "b = ['\\', \"\\\"\", '''a'''', 1] # '''\n" + "a . " * levels + "a = 1",
        ]
        for form in forms:
            self.assertIn("no key 'a'", self.run_text(form(64), 1))
            for levels in (66, 500_000):
                self.assertIn("limit of 64 levels", self.run_text(form(levels), 1))

    def test_tables(self) -> None:
        keys = "".join(f"a{i}.b = 1.5\n" for i in range(65536))
        self.assertIn("no key 'a0'", self.run_text(keys, 1))
        self.assertIn("line 65537: the file is past the limit", self.run_text(keys + "[z]", 1))

    def test_a_graph_at_the_limit_runs(self) -> None:
        last = f"v{MOST_STEPS}"
        chain = [("elementwise.add", [f"v{i}", "v0"]) for i in range(MOST_STEPS)]
        self.assertIn("16385", self.run_text(graph_text([last], chain), 0))
        # Nothing fuses, and every step reads the first one's result.
        ops = ("elementwise.add", "blas.gemm")
        apart = [("elementwise.mul", ["v0", "v0"])]
        apart += [(ops[i % 2], [f"v{i}", "v1"]) for i in range(1, MOST_STEPS)]
        self.assertIn("8192", self.run_text(graph_text([last], apart), 0))
        names = [f"v{i + 1}" for i in range(MOST_STEPS)]
        wide = self.run_text(graph_text(names, chain[:1] * MOST_STEPS), 0)
        self.assertEqual(wide.count(": f32 1x1\n"), MOST_STEPS)

    def test_a_graph_past_a_limit_is_refused(self) -> None:
        ring = [("math.exp", [f"v{i or MOST_STEPS}"]) for i in range(MOST_STEPS)]
        self.assertRegex(self.run_text(graph_text(["v1"], ring), 1), r"cycle: .* \.\.\. needs v1\n")
        too_long = graph_text(["v1"], ring + ring[:1])
        self.assertIn("step 16385: a graph has at most 16384 steps", self.run_text(too_long, 1))
        outputs = graph_text([f"v{i}" for i in range(65537)], [])
        self.assertIn("at most 65536 outputs", self.run_text(outputs, 1))
        constants = "[constants]\n" + "".join(f"c{i} = 1\n" for i in range(16385))
        self.assertIn("at most 16384 constants", self.run_text(constants, 1))
