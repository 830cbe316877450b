oprack_add_library(math npu DEVICE npu SOURCES kernels.cpp)
