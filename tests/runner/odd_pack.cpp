// A pack whose every text holds the characters that end a string or a comment in some format.
#include "oprack/sdk/kernel.hpp"
#include "oprack/sdk/schema.hpp"

using namespace oprack::sdk;

namespace {

constexpr const char* odd = "\"\"\" '' \\ \\n \n[end]\n */ {} {0} %s %n \t\x01\x7f café \\";

class Zero {
 public:
  explicit Zero(const Request& request) {
    request.host().log(OPRACK_LOG_INFO, odd);
    if (request.input(0).rank > 0) unsupported(odd);
  }
  void launch(const Launch& launch) const { *launch.output<f32>() = 0; }
};

}  // namespace

OPRACK_OPERATOR(zero, schema) {
  schema.summary(odd)
      .details(odd)
      .input({"x", odd, "f32"})
      .attribute({.name = "note", .help = odd, .kind = OPRACK_KIND_STRING, .default_value = odd})
      .output({.help = odd});
}

OPRACK_KERNEL(Zero, .op = "odd.zero", .name = "only");
