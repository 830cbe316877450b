#!/usr/bin/env bash
# Installs oprack with pip into clean virtual environments, and uses it. The argument names a case.

# support.sh hides the user's folders, but a build of the whole project needs the compiler's cache.
if command -v ccache >/dev/null; then
  CCACHE_DIR=$(ccache --get-config cache_dir) CCACHE_BASEDIR=$(ccache --get-config base_dir)
  export CCACHE_DIR CCACHE_BASEDIR
fi
# shellcheck source=tests/packaging/support.sh
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"

unset PYTHONPATH
# One instruction set and no CUDA compiler: the other tests cover the kernels.
export CMAKE_ARGS="-DOPRACK_CPU_VARIANTS=$VARIANT -DOPRACK_CUDA=OFF"
CMAKE_ARGS+=" -DOPRACK_WARNINGS_AS_ERRORS=${WARNINGS_AS_ERRORS:-OFF}"
# The builds share a folder, where ccache knows the sources by the names that the main build uses.
build_folder=(--config-settings build-dir=build/wheel)
python=$scratch/env/bin/python
oprack=$scratch/env/bin/oprack

# pip_installs ARGUMENT...: makes the environment, and checks what any way of installing must give.
pip_installs() {
  ok "$PYTHON" -m venv env
  ok "$python" -m pip install "$@"
  ok "$python" -m pip list
  never_says '^torch '
  ok "$python" "$source_tree/examples/python/operators.py"
  ok "$oprack" run blas.gemm a=randn:c64:6x3 b=randn:c64:3x8 --check
  OPRACK_NPU_EMULATOR=1 ok "$oprack" run math.pow x=2,3 y=2 --device npu --check
  exits 2 "$oprack" run
  ok "$oprack" --prefix
  says "^$scratch/env/"
  prefix=$output
  ok ls "$prefix"/{py.typed,ops/blas.pyi,include/oprack/oprack.h,lib/cmake/oprack/OprackPack.cmake}
  ok find "$prefix" -type f '(' -name '*.so*' -o -path '*/bin/oprack*' ')' -exec readelf --dynamic {} +
  never_says "PATH.*\[/|NEEDED.*(boost|torch|spdlog|fmt|python)"
}

ships_a_pack() {
  ok "$oprack" new mypack
  says 'as a wheel'
  CMAKE_ARGS=-DOPRACK_CPU_VARIANTS=$VARIANT CMAKE_PREFIX_PATH=$prefix \
    ok "$python" -m pip wheel ./mypack --wheel-dir dist
  ok "$python" -m pip install dist/oprack_mypack-0.1.0-py3-none-linux_*.whl
  rm -r mypack
  ok "$oprack" check mypack
  ok "$python" -c 'import numpy, oprack
print(oprack.fuse(lambda x: oprack.ops.mypack.softsign(x) * 4)(numpy.array([-3.0, 1])).tolist())'
  says '^\[-3.0, 2.0\]$'
  ok "$python" -m oprack.stubs
  ok grep 'class _softsign' "$prefix/ops/mypack.pyi"
  ok "$python" -m pip uninstall --yes oprack-mypack
  exits 1 "$oprack" describe mypack.softsign
}

wheel() {
  only_if_slow
  ok "$PYTHON" -m pip wheel --no-build-isolation --no-deps "${build_folder[@]}" --wheel-dir dist \
    "$source_tree"
  pip_installs dist/oprack-*.whl
  ships_a_pack

  # PyTorch and pytest are lent from the tests' own environment, as they take gigabytes.
  "$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("purelib"))' >"$prefix/../tests.pth"
  OPRACK_TEST_SLOW='' ok "$python" -m pytest -q -p no:cacheprovider "$source_tree/tests/python"
  says " passed"
}

pip_install() {
  only_if_slow
  pip_installs "${build_folder[@]}" "$source_tree"
}

git_url() {
  only_if_slow
  git -C "$source_tree" cat-file -e HEAD:pyproject.toml || skip "the sources are not in git"
  pip_installs "${build_folder[@]}" "git+file://$source_tree"
}

missing_headers() {
  exits 1 "$CMAKE" -S "$source_tree" -B build "-DCMAKE_IGNORE_PATH=/usr/include;/usr/local/include"
  says 'apt-get install libboost-dev .*libtomlplusplus-dev'
}

"$1"
