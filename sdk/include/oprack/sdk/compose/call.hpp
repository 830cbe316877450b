// What a composite and a derivative rule both know of their operator's call.
#pragma once

#include "oprack/sdk/arguments.hpp"
#include "oprack/sdk/compose/functions.hpp"

namespace oprack::sdk::detail::compose {

// The attributes are read as a kernel reads them, but an input is an array.
class Call : public Arguments {
 public:
  Call(const oprack_builder* builder, const oprack_arguments& arguments, const int32_t* inputs)
      : Arguments(arguments), builder_(builder), inputs_(inputs) {}

  // An optional input that is left out gives an empty array, which a step can pass on.
  Array input(ArgumentKey key) const { return array(inputs_[input_index(key)]); }
  const Layout& output_layout(ArgumentKey key = 0) const { return Arguments::output(key); }

  // An attribute that is given at launch.
  LaunchNumber scalar(const char* name) const {
    scalar_index(name);
    return LaunchNumber(name);
  }

  // Those of the named attributes that have values, to pass on to a step under the same names.
  Settings forward(std::initializer_list<const char*> names) const {
    Settings settings;
    const oprack_arguments& raw = raw_arguments();
    for (const char* name : names) {
      int index = 0;
      while (index < raw.attribute_count &&
             std::string_view(raw.schema->attributes[index]->name) != name)
        ++index;
      if (index == raw.attribute_count)
        fail(OPRACK_PACK_ERROR, "there is no attribute ", name, " to forward");
      if (raw.attributes[index]) {
        settings.emplace_back(name, *raw.attributes[index]);
      } else if (raw.schema->attributes[index]->flags & OPRACK_ARGUMENT_AT_LAUNCH) {
        settings.emplace_back(name, LaunchNumber(name));
      }
    }
    return settings;
  }

  // Calls an operator that has no inputs.
  Array step(const char* op, const Settings& settings) const {
    return detail::add_step(builder_, op, {}, settings).front();
  }

 protected:
  Array array(int32_t value) const { return {builder_, value}; }

 private:
  const oprack_builder* builder_;
  const int32_t* inputs_;
};

}  // namespace oprack::sdk::detail::compose
