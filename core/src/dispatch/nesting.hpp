// Tracks the operators that this thread is planning or expanding inside one another, so that a
// cycle is an error that names its chain, and not a stack overflow.
#pragma once

#include "dispatch/call.hpp"

namespace oprack::core {

class Nesting {
 public:
  // An operator may use itself on other arguments, as a divide-and-conquer method does.
  // `purpose` tells apart the stages through which one call passes.
  Nesting(const Call& call, const char* purpose);
  // For a graph file that is being read or inferred, in which any repeat of the operator is a
  // cycle. Such a level takes three times the stack.
  Nesting(const Schema& schema, const char* purpose) : Nesting(schema.name, purpose, 3) {}
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { innermost_ = outer_; }

 private:
  Nesting(std::string_view op, std::string arguments, int levels);

  static inline thread_local const Nesting* innermost_ = nullptr;
  const Nesting* outer_;
  std::string_view op_;
  std::string arguments_;
  int depth_;
};

}  // namespace oprack::core
