// A runtime's log, which goes to standard error or to the host's sink.
#pragma once

#include <memory>

#include "oprack/runtime.h"
#include "oprack/sdk/error.hpp"

namespace spdlog {
class logger;
}

namespace oprack::core {

class Log {
 public:
  Log(oprack_log_level threshold, oprack_log_sink sink, void* user);
  ~Log();

  template <class... Parts>
  void write(oprack_log_level level, const Parts&... parts) const noexcept {
    try {
      if (level >= threshold_ && level < OPRACK_LOG_OFF) emit(level, sdk::concat(parts...));
    } catch (...) {  // a lost line is better than a failed call
    }
  }

 private:
  void emit(oprack_log_level level, const std::string& message) const;

  oprack_log_level threshold_;
  std::unique_ptr<spdlog::logger> logger_;
};

}  // namespace oprack::core
