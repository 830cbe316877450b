// Tracks the operators that this thread is planning or expanding inside one another, so that a
// cycle is an error that names its chain, and not a stack overflow.
#pragma once

#include "dispatch/call.hpp"

namespace oprack::core {

class Nesting {
 public:
  // An operator may use itself on other arguments, as a divide-and-conquer method does.
  explicit Nesting(const Call& call);
  // With no arguments to differ in, any repeat of the operator is a cycle.
  explicit Nesting(const Schema& schema) : Nesting(schema.name, {}) {}
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { innermost_ = outer_; }

 private:
  Nesting(std::string_view op, std::string arguments);

  static inline thread_local const Nesting* innermost_ = nullptr;
  const Nesting* outer_;
  std::string_view op_;
  std::string arguments_;
};

}  // namespace oprack::core
