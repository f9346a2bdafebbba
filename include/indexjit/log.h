// Sends the log to a host instead of to standard error.
#pragma once

#include <functional>

#include "indexjit/types.h"

namespace indexjit {

enum class LogLevel : std::uint8_t { Debug = 1, Info, Warning };

/// Runs on one thread at a time. It must not fork or call indexjit.
using LogSink = std::function<void(LogLevel level, const char* message)>;

/// Gives `sink` every message from `level` up, whatever INDEXJIT_LOG says; null restores the
/// default. Once this returns, the previous sink is no longer in use.
INDEXJIT_API void set_log_sink(LogSink sink, LogLevel level = LogLevel::Info);

}  // namespace indexjit
