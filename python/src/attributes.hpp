// The attributes of one call, read from Python objects.
#pragma once

#include "cache.hpp"
#include "oprack/cpp/plan.hpp"

namespace oprack::python {

class AttributeValues {
 public:
  // `defaults` has one for each attribute that is given at launch.
  AttributeValues(const char* title, std::span<const oprack_scalar> defaults) : title_(title) {
    std::ranges::copy(defaults, scalars_);
  }

  // Adds to the key whatever a plan depends on. `scalar_index` is negative for a plan-time one.
  void add(const oprack_attribute& attribute, int scalar_index, PyObject* object, Key& key);
  void apply_to(Operation& operation) const;
  const oprack_scalar* scalars() const { return scalars_; }

 private:
  bool read(PyObject* object, oprack_value& value);

  const char* title_;
  size_t count_ = 0;
  oprack_named_value values_[OPRACK_MAX_ATTRIBUTES];
  oprack_scalar scalars_[OPRACK_MAX_ATTRIBUTES];
  std::vector<nb::object> texts_;  // the values point into these two
  std::vector<std::vector<int64_t>> lists_;
};

}  // namespace oprack::python
