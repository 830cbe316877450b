# A formula runs on an NPU without this folder. A kernel here is preferred to the formula's steps.
oprack_add_library(mypack npu DEVICE npu SOURCES softsign.cpp)
