oprack_add_library(elementwise npu DEVICE npu SOURCES kernels.cpp)
