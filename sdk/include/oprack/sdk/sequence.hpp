// A kernel made of several launches. Planning records the steps, and the places that they read and
// write. A launch turns each place into an address and runs the steps in order.
//
// The workspace holds the sequence's arrays first. The rest is scratch memory that every step
// reuses, so it is as large as the most that any one step needs.
#pragma once

#include <functional>
#include <vector>

#include "oprack/sdk/kernel.hpp"
#include "oprack/sdk/workspace.hpp"

namespace oprack::sdk {

// An address that is known only at launch: an offset into an operand, the workspace or a table.
class Place {
 public:
  static constexpr Place input(int index) { return {Home::input, index}; }
  static constexpr Place output(int index = 0) { return {Home::output, index}; }
  static constexpr Place workspace() { return {Home::workspace, 0}; }
  static constexpr Place table(const void* address) { return {Home::table, 0, address}; }

  // The offset in bytes from the start of the operand, workspace or table.
  constexpr int64_t offset() const { return offset_; }
  constexpr Place advanced(int64_t bytes) const {
    Place moved = *this;
    moved.offset_ += bytes;
    return moved;
  }
  Place advanced(int64_t elements, oprack_dtype dtype) const {
    return advanced(elements * size_of(dtype));
  }

  // A step must not write through the address of an input or a table.
  char* address(const Launch& launch) const {
    const void* base = table_;
    if (home_ == Home::input) base = launch.input(index_);
    if (home_ == Home::output) base = launch.output(index_);
    if (home_ == Home::workspace) base = launch.workspace();
    return static_cast<char*>(const_cast<void*>(base)) + offset_;
  }

 private:
  enum class Home { input, output, workspace, table };

  constexpr Place(Home home, int index, const void* table = nullptr)
      : home_(home), index_(index), table_(table) {}

  Home home_;
  int index_;
  const void* table_;
  int64_t offset_ = 0;
};

// A kernel may derive from it, and then needs only a constructor.
class Sequence {
 public:
  using Step = std::function<void(const Launch& launch, char* scratch)>;

  // Adds an array to the workspace, which keeps its contents from one step to the next.
  Place add_array(int64_t bytes) { return Place::workspace().advanced(arrays_.add(bytes)); }
  Place add_array(const Layout& packed) { return Place::workspace().advanced(arrays_.add(packed)); }

  // Copies constants to device memory that the plan keeps.
  Place add_table(const Host& host, const void* contents, uint64_t bytes) {
    return Place::table(tables_.emplace_back(host.allocate(bytes, contents)).get());
  }

  void add_step(Step step, uint64_t scratch_bytes = 0) {
    steps_.push_back(std::move(step));
    scratch_bytes_ = std::max(scratch_bytes_, scratch_bytes);
  }

  // The part of the workspace that a step's scratch memory cannot use.
  uint64_t array_bytes() const { return arrays_.bytes(); }
  uint64_t workspace_bytes() const { return array_bytes() + scratch_bytes_; }

  void launch(const Launch& launch) const {
    char* const scratch = array_at<char>(launch.workspace(), arrays_.bytes());
    for (const Step& step : steps_) step(launch, scratch);
  }

 private:
  std::vector<std::shared_ptr<void>> tables_;
  std::vector<Step> steps_;
  WorkspaceLayout arrays_;
  uint64_t scratch_bytes_ = 0;
};

}  // namespace oprack::sdk
