// The base of a kernel that runs steps in turn, between its operands and arrays in its workspace.
#pragma once

#include "common/steps.hpp"

namespace oprack::signal {

enum class Memory { first_input, second_input, output, workspace, table };
struct Place {
  Memory memory;
  int64_t offset = 0;  // in bytes

  Place advanced(int64_t elements, oprack_dtype dtype) const {
    return {memory, offset + elements * sdk::size_of(dtype)};
  }
};
inline constexpr Place input{Memory::first_input};
inline constexpr Place output{Memory::output};

class Sequence {
 public:
  uint64_t workspace_bytes() const { return arrays_.bytes() + step_bytes_; }

  void launch(const sdk::Launch& launch) const {
    char* steps_workspace = launch.workspace<char>() + arrays_.bytes();
    for (const Entry& entry : entries_) {
      entry.step->run(address(launch, entry.from), address(launch, entry.to), steps_workspace,
                      launch.stream());
    }
  }

 protected:
  Place add_array(const sdk::Layout& packed) {
    return {Memory::workspace, static_cast<int64_t>(arrays_.add(packed))};
  }
  Place add_table(const sdk::Host& host, const std::vector<char>& bytes) {
    table_ = host.allocate(bytes.size(), bytes.data());
    return {Memory::table};
  }
  void add_step(std::unique_ptr<Step> step, Place from, Place to) {
    step_bytes_ = std::max(step_bytes_, step->workspace_bytes());
    entries_.push_back({std::move(step), from, to});
  }

 private:
  struct Entry {
    std::unique_ptr<Step> step;
    Place from, to;
  };

  char* address(const sdk::Launch& launch, Place place) const {
    const void* base = table_.get();
    if (place.memory == Memory::first_input) base = launch.input(0);
    if (place.memory == Memory::second_input) base = launch.input(1);
    if (place.memory == Memory::output) base = launch.output();
    if (place.memory == Memory::workspace) base = launch.workspace();
    return static_cast<char*>(const_cast<void*>(base)) + place.offset;
  }

  std::vector<Entry> entries_;
  WorkspaceLayout arrays_;
  uint64_t step_bytes_ = 0;
  std::shared_ptr<void> table_;
};

}  // namespace oprack::signal
