// Shares a CPU kernel's tasks with a thread pool of TensorFlow's or of XLA's.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include "common/run.h"

namespace tfops::binding {

// The caller works too, and waits only for pieces that another thread has begun. It never waits on
// the pool's queue, so it cannot deadlock a pool that it runs on.
template <class Pool>
class PoolWorkers : public Workers {
 public:
  PoolWorkers(Pool& pool, int64_t threads) : pool_(pool), threads_(std::max<int64_t>(threads, 1)) {}

  void Run(int64_t tasks, int64_t cycles_per_task, const Range& range) override {
    constexpr int64_t kCyclesWorthAThread = 100'000;
    constexpr int64_t kPiecesPerThread = 8;
    const int64_t piece =
        std::max(CeilDiv(kCyclesWorthAThread, std::max<int64_t>(cycles_per_task, 1)),
                 CeilDiv(tasks, threads_ * kPiecesPerThread));
    struct Progress {
      std::atomic<int64_t> claimed{0}, done{0};
    };
    const auto progress = std::make_shared<Progress>();
    // A helper that starts late claims nothing, and so never touches `range`.
    const auto work = [progress, piece, tasks, range = &range] {
      for (int64_t begin; (begin = progress->claimed.fetch_add(piece)) < tasks;) {
        const int64_t end = std::min(begin + piece, tasks);
        (*range)(begin, end);
        progress->done += end - begin;
      }
    };
    for (int64_t i = 1; i < std::min(threads_, CeilDiv(tasks, piece)); ++i) {
      pool_.Schedule([work] { work(); });
    }
    work();
    while (progress->done < tasks) std::this_thread::yield();
  }

 private:
  Pool& pool_;
  const int64_t threads_;
};

}  // namespace tfops::binding
