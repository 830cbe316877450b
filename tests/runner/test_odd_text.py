"""Text from packs and files stays text in JSON, DOT, traces, manifests and the log."""

import itertools
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import tomllib
from driver import BINARY, BUILD, RunnerTest, cpu_only

ODD = '""" \'\' \\ \\n \n[end]\n */ {} {0} %s %n \t\x01\x7f café \\'  # as in odd_pack.cpp
# "\udcff" is the byte 0xff, which is not UTF-8.
ODD_PATH = 'a "b" \\ {0} %s */ \n é\udcff'
SHOWN_PATH = ODD_PATH.replace("\udcff", "\ufffd")
GRAPH = """outputs = ["é-1"]
step = [{op = "math.exp", inputs = "node", output = "edge"},
        {op = "math.exp", inputs = "edge", output = "graph"},
        {op = "odd.zero", inputs = "graph", output = "é-1", attrs = {note = '"]; */'}}]
"""


@cpu_only
class OddTextTest(RunnerTest):
    def setUp(self) -> None:
        super().setUp()
        self.pack = self.folder / ODD_PATH
        shutil.copytree(BUILD / "tests" / "odd_packs" / "odd", self.pack)
        (self.pack / "g.toml").write_text(GRAPH, encoding="utf-8")
        self.found = f"--pack-path {shlex.quote(ODD_PATH)}"
        self.graph = f"{shlex.quote(ODD_PATH)}/g.toml 1 {self.found}"

    def spoil_library(self) -> Path:
        """Leaves its text as a source file in Latin-1 would."""
        (library,) = self.pack.glob("*.so")
        library.write_bytes(library.read_bytes().replace("café".encode(), b"caf\xe9!"))
        return library

    def test_the_manifest(self) -> None:
        manifest = tomllib.loads((self.pack / "pack.toml").read_text(encoding="utf-8"))
        (contents,) = manifest["contents"].values()
        self.assertEqual(contents["operators"], {"zero": ODD})

    def test_lists_and_descriptions(self) -> None:
        listed = {op["name"]: op for op in self.json(f"list ops {self.found}")}
        self.assertEqual(listed["odd.zero"]["summary"], ODD)
        self.assertIn(SHOWN_PATH, self.json(f"list packs {self.found}")[0]["folder"])
        op = self.json(f"describe odd.zero {self.found}")
        arguments = op["inputs"] + op["outputs"] + op["attributes"]
        texts = [op["summary"], op["details"], op["attributes"][0]["default"]]
        self.assertEqual(texts + [argument["help"] for argument in arguments], [ODD] * 6)

    def test_text_that_is_not_utf8(self) -> None:
        library = self.spoil_library()
        self.assertIn("caf\ufffd!", self.json(f"describe odd.zero {self.found}")["details"])
        command = [BINARY.with_name("oprack-manifest"), self.folder / "new", library]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 1)
        self.assertIn("not UTF-8", done.stderr)

    def test_logs_and_errors(self) -> None:
        self.assertIn(ODD, self.start(f"run odd.zero 1 --log info {self.found}").stderr)
        self.assert_fails(f"run odd.zero 1,2 {self.found}", 1, ODD)

    def test_timings_and_traces(self) -> None:
        result = self.json(f"bench {self.graph} --time 0 --repeats 1 --trace t.json")
        self.assertIn(f"{SHOWN_PATH}/g.toml", result.values())
        trace = json.loads((self.folder / "t.json").read_text(encoding="utf-8"))
        details = [event["args"]["detail"] for event in trace["traceEvents"]]
        self.assertIn(f"{SHOWN_PATH}/g.toml, line 2, step 1", details)

    def test_a_drawing(self) -> None:
        drawing = self.oprack(f"explain {self.graph} --dot")
        quoted = r'"(?:[^"\\\n]|\\.)*"'
        edges = re.findall(f"({quoted}) -> ({quoted})", drawing)
        path = ['"node"', '"step edge"', '"step graph"', '"step é-1"', '"output é-1"']
        self.assertEqual(edges, list(itertools.pairwise(path)))
        self.assertRegex(re.sub(quoted, "", drawing), r"\Adigraph \{[-\w\s{}\[\]=,;>]*\}\n\Z")

    def test_a_name_that_would_need_quoting_is_refused(self) -> None:
        for name in (r"a\"b", r"a\\", r"a\nb", "*/", "a b"):
            (self.pack / "g.toml").write_text(GRAPH.replace("edge", name), encoding="utf-8")
            self.assert_fails(f"explain {self.graph} --dot", 1, "line 2", "cannot name")
        manifest = self.pack / "pack.toml"
        manifest.write_bytes(manifest.read_bytes().replace(b"zero only", rb"zero a\nb"))
        self.assert_fails(f"run odd.zero 1 {self.found}", 1, "cannot name a variant or a kernel")
