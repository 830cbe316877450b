# Cross-builds with Debian's g++-aarch64-linux-gnu. qemu-user runs the manifest writer and the tests.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
# GCC notes each use of a type whose calling convention changed in GCC 10.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)
# This processor has no pointer authentication, which is very slow to emulate.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu)
