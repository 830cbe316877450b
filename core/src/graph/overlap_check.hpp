// Refuses a call of a graph whose outputs overlap what they must not. It allocates nothing.
#pragma once

#include "graph/schedule.hpp"

namespace oprack::core::graph {

class OverlapCheck {
 public:
  // `schedule` outlives it.
  explicit OverlapCheck(const Schedule& schedule);

  // The call has the schedule's layouts, and every output.
  void run(const Signature& call);

 private:
  struct Operand {
    intptr_t begin() const { return reinterpret_cast<intptr_t>(data) + range.begin; }
    intptr_t end() const { return reinterpret_cast<intptr_t>(data) + range.end; }

    const Storage* storage;
    ByteRange range;
    const char* data;
    intptr_t reach = 0;  // of an output: the highest end of it and of those before it
  };
  using Operands = std::vector<Operand>;

  // From the outputs before `last`, all of which begin before `other` ends.
  void keep_apart(const Operand& other, Operands::const_iterator last) const;
  bool may_share(const Operand& output, const Operand& other) const;

  const Schedule& schedule_;
  Operands outputs_;  // by address, so that a large graph need not try every pair
  Operands sources_;  // the inputs and constants
};

}  // namespace oprack::core::graph
