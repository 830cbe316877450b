# shellcheck shell=bash
# What the packaging tests share. Each case runs in a scratch folder outside the source tree, with
# no settings or packs of the user's. CMakeLists.txt sets the upper-case variables.
set -euo pipefail

export source_tree
source_tree=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
scratch=$(cd "$(mktemp -d)" && pwd -P)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export XDG_CONFIG_HOME=$scratch/config XDG_DATA_HOME=$scratch/data XDG_CACHE_HOME=$scratch/cache
unset OPRACK_{PACK_PATH,CONFIG,NPU_EMULATOR,CPU_VARIANT,PREFER,PIN,DISABLE} CMAKE_BUILD_TYPE

fail() {
  echo "FAILED: $*"
  exit 1
}

skip() {
  echo "skipped: $*"
  exit 77
}

only_if_slow() {
  [[ ${OPRACK_TEST_SLOW:-} == 1 ]] || skip "set OPRACK_TEST_SLOW=1 to run it"
}

# exits STATUS COMMAND...: runs the command, and keeps what it prints in $output.
exits() {
  local wanted=$1 status=0
  shift
  echo "+ $*"
  output=$("$@" 2>&1) || status=$?
  ((status == wanted)) || fail "the status is $status, not $wanted:"$'\n'"$output"
}

ok() { exits 0 "$@"; }

# Each pattern must match a line of the last command's output.
says() {
  local pattern
  for pattern; do
    grep -Eq -- "$pattern" <<<"$output" || fail "no line matches '$pattern':"$'\n'"$output"
  done
}

never_says() {
  if grep -Eq -- "$1" <<<"$output"; then fail "a line matches '$1':"$'\n'"$output"; fi
}
