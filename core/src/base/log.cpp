// The one place where spdlog is compiled. The logger stays out of spdlog's global registry.
#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <mutex>

#include "oprack/internal/held_signals.hpp"

namespace oprack::core {
namespace {

constexpr spdlog::level::level_enum spdlog_levels[] = {spdlog::level::trace, spdlog::level::debug,
                                                       spdlog::level::info, spdlog::level::warn,
                                                       spdlog::level::err};

class HostSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  HostSink(oprack_log_sink function, void* user) : sink_(function), user_(user) {}

 private:
  void sink_it_(const spdlog::details::log_msg& line) override {
    const auto* level = std::find(std::begin(spdlog_levels), std::end(spdlog_levels), line.level);
    sink_(user_, static_cast<oprack_log_level>(level - spdlog_levels),
          std::string(line.payload.data(), line.payload.size()).c_str());
  }
  void flush_() override {}

  oprack_log_sink sink_;
  void* user_;
};

spdlog::sink_ptr make_sink(oprack_log_sink sink, void* user) {
  if (sink) return std::make_shared<HostSink>(sink, user);
  return std::make_shared<spdlog::sinks::stderr_sink_mt>();
}

}  // namespace

Log::Log(oprack_log_level threshold, oprack_log_sink sink, void* user)
    : threshold_(threshold),
      logger_(std::make_unique<spdlog::logger>("oprack", make_sink(sink, user))) {
  logger_->set_level(spdlog::level::trace);
  // spdlog would complain of a lost line on standard error, even beside a host's sink.
  logger_->set_error_handler([](const std::string&) {});
  logger_->set_pattern("%n %H:%M:%S.%e %l: %v");
}

Log::~Log() = default;

void Log::emit(oprack_log_level level, const std::string& message) const {
  const internal::HarmlessWrites harmless;  // standard error may be a closed pipe
  logger_->log(spdlog_levels[level], spdlog::string_view_t(message));
}

}  // namespace oprack::core
