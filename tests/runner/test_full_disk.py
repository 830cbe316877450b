"""A write that fails leaves each existing file whole, and no other file."""

import os
import resource
import shutil
import subprocess
import threading

from driver import BINARY, BUILD, RunnerTest, cpu_only


@cpu_only
class FullDiskTest(RunnerTest):
    def contents(self) -> dict[str, bytes]:
        return {file.name: file.read_bytes() for file in self.folder.iterdir() if file.is_file()}

    def test_results_and_traces(self) -> None:
        for name in ("a.npy", "b.npy", "t.json"):
            (self.folder / name).write_text("old")
        before = self.contents()
        # The size limit fails a write part of the way through, as a full disk does. It lets the
        # inverses through, which are f16, but not the i32 statuses.
        self.limits = {resource.RLIMIT_FSIZE: 3000}
        line = "run blas.inverse_ex eye:f16:1000x1x1 -o a.npy -o b.npy"
        self.assert_fails(line, 1, "cannot write b.npy", "too large")
        self.limits = {resource.RLIMIT_FSIZE: 50}
        self.assertIn("t.json: File too", self.start("run math.exp 1 --trace t.json", 1).stderr)
        self.assertEqual(self.contents(), before)

    def test_a_reader_that_leaves(self) -> None:
        (self.folder / "a.npy").write_text("old")
        os.mkfifo(self.folder / "pipe")
        reader = threading.Thread(target=lambda: (self.folder / "pipe").open("rb").close())
        reader.daemon = True
        reader.start()
        self.assert_fails("run blas.inverse_ex eye:f32:500000x1x1 -o a.npy -o pipe", 1, "Broken")
        self.assertEqual(self.contents(), {"a.npy": b"old"})

    def test_a_pack(self) -> None:
        pack = BUILD / "tests" / "runner_packs" / "flawed"
        shutil.copytree(pack, self.folder, dirs_exist_ok=True)
        before = self.contents()
        (library,) = pack.glob("*.so")
        unhashed = self.folder / "built" / (library.stem.rpartition("-")[0] + ".so")
        unhashed.parent.mkdir()
        shutil.copy(library, unhashed)
        # The first is already in place, so only its manifest is written.
        for built, victim in ((unhashed, "pack.toml"), (library, ".so")):
            done = subprocess.run(
                [BINARY.with_name("oprack-manifest"), self.folder, built],
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50)),
                capture_output=True,
                text=True,
                check=False,
            )
            self.assertEqual(done.returncode, 1)
            self.assertIn(f"{victim}: File too large", done.stderr)
            self.assertEqual(self.contents(), before)
