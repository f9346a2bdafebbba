#include "runtime/system/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <utility>

#include "compiler/ir/error.h"
#include "runtime/system/locks.h"
#include "runtime/system/settings.h"

namespace indexjit {
namespace {

spdlog::level::level_enum configured_level() {
  std::string name = environment("INDEXJIT_LOG");
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const auto level = spdlog::level::from_str(name);
  if (level == spdlog::level::off && !name.empty() && name != "off") {
    fail(ErrorKind::Value,
         "INDEXJIT_LOG must be trace, debug, info, warn, error, critical or off, but is '", name,
         "'");
  }
  return level;
}

/// The caller holds GlobalLock::Log. Never destroyed, since threads may log during exit.
spdlog::logger& logger() {
  static spdlog::logger* instance = nullptr;
  if (instance == nullptr) {
    const auto level = configured_level();
    instance = new spdlog::logger("indexjit", std::make_shared<spdlog::sinks::stderr_sink_st>());
    instance->set_level(level);
  }
  return *instance;
}

struct HostLog {
  LogSink sink;
  LogLevel level;
};

/// Guarded by GlobalLock::Log. Null unless a host has a sink; never destroyed at exit.
HostLog* host = nullptr;

}  // namespace

void set_log_sink(LogSink sink, LogLevel level) {
  // Ends up with the previous sink, whose destructor must not run under the lock.
  auto other = sink ? std::make_unique<HostLog>(HostLog{std::move(sink), level}) : nullptr;
  const std::scoped_lock lock(global_mutex(GlobalLock::Log));
  other.reset(std::exchange(host, other.release()));
}

bool logs(LogLevel level) {
  const std::scoped_lock lock(global_mutex(GlobalLock::Log));
  if (host != nullptr) return level >= host->level;
  return logger().should_log(static_cast<spdlog::level::level_enum>(level));
}

void log(LogLevel level, std::string_view message) {
  const std::scoped_lock lock(global_mutex(GlobalLock::Log));
  if (host != nullptr) {
    if (level >= host->level) host->sink(level, std::string(message).c_str());
    return;
  }
  logger().log(static_cast<spdlog::level::level_enum>(level),
               spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace indexjit
