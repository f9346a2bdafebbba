// Streams that do nothing until somebody waits for them, so that a missing wait shows. No stream
// waits for another unless an event says so, not even for the default one.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "tests/cuda/stand_in/fault.h"
#include "tests/cuda/stand_in/memory.h"

namespace stand_in {

using Work = std::function<void()>;
using Graph = std::vector<Work>;

struct Stream {
  void enqueue(Work work) {
    if (capture) return capture->push_back(std::move(work));
    queue.push_back(std::move(work));
    ++enqueued;
  }

  /// Runs the work that was among the first `count`. A fault drops the rest.
  void drain(std::uint64_t count) {
    const DeviceAccess access;
    while (enqueued - queue.size() < count) {
      const Work work = std::move(queue.front());
      queue.pop_front();
      try {
        work();
      } catch (const Fault&) {
        queue.clear();
        throw;
      }
    }
  }

  int device = 0;
  std::deque<Work> queue{};
  std::uint64_t enqueued = 0;
  std::optional<Graph> capture{};
};

struct Event {
  Stream* stream = nullptr;
  std::uint64_t count = 0;
};

}  // namespace stand_in
