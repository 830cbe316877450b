oprack_add_library(blas npu DEVICE npu SOURCES gemm.cpp inverse.cpp)
