#!/usr/bin/env bash
# Tests the build rule for the chip, the opt-in setting and the doctor. Usage: tools_test.sh CASE
source "$(dirname "${BASH_SOURCE[0]}")/../packaging/support.sh"
unset OPRACK_NPU_OWN_KERNELS ASCEND_TOOLKIT_HOME
oprack=$OPRACK_BUILD/bin/oprack

# The compiler and the linker are mocks that write their arguments into their output. This shows
# that the rule finds a toolkit, calls it and embeds the result. It says nothing about the real
# compiler.
chip_build() {
  mkdir -p toolkit/{bin,include} project
  ln -s "$PTO_HEADERS/pto" toolkit/include/pto
  cat >toolkit/bin/bisheng <<'EOF'
#!/usr/bin/env bash
[[ -z ${MOCK_FAILS:-} ]] || exit 1
output=${!#}
echo "bisheng $*" >"$output"
echo "${output%.o}:" >"${output%.o}.d"
EOF
  cat >toolkit/bin/ld.lld <<'EOF'
#!/usr/bin/env bash
{ cat "${@: -3:1}" && echo "ld.lld $*"; } >"${!#}"
EOF
  chmod +x toolkit/bin/*
  cat >project/CMakeLists.txt <<EOF
cmake_minimum_required(VERSION 3.25)
project(chip CXX)
find_package(oprack REQUIRED)
message(STATUS "has PTO: \${OPRACK_HAS_PTO}")
if(OPRACK_HAS_PTO)
  add_executable(show show.cpp)
  target_link_libraries(show oprack::sdk)
  oprack_add_pto_binary(show product cube $source_tree/plugins/blas/npu/pto/product_kernel.cpp)
  oprack_add_pto_binary(show inverse vector $source_tree/plugins/blas/npu/pto/inverse_kernel.cpp)
endif()
EOF
  cat >project/show.cpp <<'EOF'
#include <cstdio>
#include "oprack/sdk/pto/binary.hpp"
extern const oprack::sdk::pto::Binary product, inverse;
int main() {
  for (const auto* binary : {&product, &inverse}) {
    std::fwrite(binary->chip.begin, 1, binary->code(false).size(), stdout);
    std::printf("simulator: %zu bytes\n", binary->code(true).size());
  }
}
EOF
  local configure=("$CMAKE" -G Ninja -S project -B build "-Doprack_DIR=$OPRACK_BUILD/lib/cmake/oprack")
  ASCEND_HOME_PATH='' ok "${configure[@]}"
  says 'has PTO: OFF'
  ASCEND_HOME_PATH=$scratch/toolkit ok "${configure[@]}"
  says 'has PTO: ON'
  ok "$CMAKE" --build build
  ok build/show
  says "^bisheng .*-xcce .*arch=dav-c220-cube .*toolkit/include .*sdk/include .*product_kernel.cpp" \
    "^bisheng .*arch=dav-c220-vec .*inverse_kernel.cpp" '^ld.lld -m aicorelinux' 'simulator: 0 bytes'
  says ' -mllvm -cce-aicore-addr-transform' ' -mllvm -cce-aicore-record-overflow=true' \
    ' -mllvm -cce-aicore-dcci-insert-for-scalar=false'
  never_says __CPU_SIM

  rm build/*.chip
  MOCK_FAILS=1 ok "$CMAKE" --build build
  says 'CANN could not build'
  ok build/show
  never_says bisheng
}

opt_in() {
  export OPRACK_NPU_EMULATOR=1
  ok "$oprack" describe math.is_inf randn:f16:8 --device npu
  says 'math\.npu\.' 'needs own_kernels'
  ok "$oprack" bench math.is_inf randn:f16:8 --device npu --repeats 1
  never_says 'math\.pto\.tiles'
  ok "$oprack" bench math.is_inf randn:f16:8 --device npu --repeats 1 --set npu_own_kernels=on
  says 'math\.pto\.tiles'
}

doctor() {
  export OPRACK_NPU_EMULATOR=1
  local operators=(blas.{gemm,inverse,inverse_ex} math.{is_inf,is_finite,is_nan,pow,pows}
    math.{sqrt,exp,log,sigmoid,floor,ceil}
    elementwise.{binary,trinary,add,sub,mul,div,maximum,minimum,neg,conj,abs,permute,cast})
  ok "$oprack" doctor --device npu "${operators[@]}"
  says '^ok +blas.gemm blas.pto.cube' '^ok +blas.inverse_ex blas.pto.panels' \
    '^ok +elementwise.trinary elementwise.pto.tiles' '^ok +math.pows math.pto.tiles' \
    "blas.pto.cube +oprack's +[0-9.]+ .*s +[0-9]+%" "blas.npu.aclnn +vendor's" \
    "Emulator's time" "say nothing of an NPU's"
  ok "$oprack" doctor --device npu math.is_inf --set npu_own_kernels=off
  says 'own NPU kernels were not tried'
}

"$1"
