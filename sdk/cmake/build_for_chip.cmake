# Compiles SOURCE with CANN's COMPILER for the CORE of a 910B or 910_93, and links it as OUTPUT.
#
# These kernels are optional, so a toolkit that rejects them must not fail the build. A failure is a
# warning, and leaves an empty binary whose kernels decline every call.
#
# The -mllvm options are those of Huawei's own builds. The last one stops the compiler from flushing
# the data cache after scalar accesses to global memory, where oprack's kernels only read tables.
cmake_path(REPLACE_FILENAME COMPILER ld.lld OUTPUT_VARIABLE linker)
string(REPLACE vector vec unit ${CORE})
execute_process(RESULT_VARIABLE failure
  COMMAND ${COMPILER} -c -O2 -std=c++17 -xcce --cce-aicore-only --cce-aicore-arch=dav-c220-${unit}
          -mllvm -cce-aicore-stack-size=0x8000 -mllvm -cce-aicore-function-stack-size=0x8000
          -mllvm -cce-aicore-record-overflow=true -mllvm -cce-aicore-addr-transform
          -mllvm -cce-aicore-dcci-insert-for-scalar=false
          -DMEMORY_BASE -DPTO_COMM_NOT_SUPPORTED ${INCLUDES}
          -MD -MF ${OUTPUT}.d -MT ${OUTPUT} ${SOURCE} -o ${OUTPUT}.o)
if(NOT failure)
  execute_process(RESULT_VARIABLE failure
    COMMAND ${linker} -m aicorelinux -Ttext=0 -static ${OUTPUT}.o -o ${OUTPUT})
endif()
if(failure)
  message(WARNING "CANN could not build ${SOURCE}, so its kernels are left out. Please report this.")
  file(WRITE ${OUTPUT} "")
  file(WRITE ${OUTPUT}.d "${OUTPUT}:\n")
endif()
