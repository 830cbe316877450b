// What tests leave out on the device under test.
#pragma once

namespace oprack::test {

// An emulator would take minutes over the largest cases.
bool is_emulated();

}  // namespace oprack::test
