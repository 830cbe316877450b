oprack_add_library(mypack npu DEVICE npu SOURCES softsign.cpp)

add_test(NAME check_on_emulator
  COMMAND oprack::runner check ${pack} --device npu --set npu_emulator=1)
