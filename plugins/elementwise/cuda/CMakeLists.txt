# The formulas need no toolkit; these kernels do.
target_sources(elementwise_cuda PRIVATE reduce.cpp reduce_function.cu)
oprack_target_cuda(elementwise_cuda)
