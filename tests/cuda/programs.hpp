// Pointwise programs for tests, and two ways to run them.
#pragma once

#include <deque>
#include <filesystem>
#include <span>
#include <vector>

#include "oprack/abi/pointwise.h"
#include "support/arrays.hpp"

namespace oprack::test {

struct Operand {
  int size;            // of an element, in bytes
  Shape strides = {};  // row-major if left out
  int shift = 0;       // elements by which it misses the alignment of vectors
};

// Each step mixes the bytes of the value so far, of one more input and of a scalar. The first
// output takes the last value, the second the one before it, and so on. One input makes a copy.
class Chain {
 public:
  Chain(const Shape& shape, const std::vector<Operand>& inputs,
        const std::vector<Operand>& outputs);
  Chain(const Chain&) = delete;

  // Computes one element on the host.
  void apply(std::span<char* const> operands) const;
  // A launch on the null stream, which borrows `operands`.
  oprack_launch launch(const std::vector<void*>& operands) const;

  oprack_program program{};
  std::vector<oprack_layout> layouts;  // the inputs, then the outputs
  std::deque<oprack_subkernel> subkernels;
  std::vector<int32_t> results;
  std::vector<oprack_scalar> scalars;

 private:
  struct Storage {
    std::string function;
    oprack_dtype input_dtypes[2];
    int32_t inputs[2];
    oprack_step step;
  };

  std::deque<Storage> storage_;
  std::vector<const oprack_layout*> layout_pointers_;
  std::vector<const oprack_step*> steps_;
};

// An operand's memory on the host, aligned for vectors.
struct Buffer {
  std::span<char> bytes;
  int64_t origin;  // of element (0, 0, ...), in bytes
};

// Compiles the generated source as host code, and runs the GPU's threads one by one.
void run_emulated(const Chain& chain, const std::vector<Buffer>& buffers);
// Goes through the driver's own table, as the core does.
void run_on_gpu(const Chain& chain, const std::vector<Buffer>& buffers);

// The generated source of a program's kernel.
std::string source_of(const oprack_program& program);

// The same as check_fails(), for the driver's own code, which throws the SDK's errors.
void check_throws(const std::function<void()>& action, oprack_status status,
                  std::initializer_list<std::string_view> phrases);

// Where the test programs are.
std::filesystem::path program_folder();

}  // namespace oprack::test
