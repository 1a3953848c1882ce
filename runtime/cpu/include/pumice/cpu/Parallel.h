// Shares work among the processor's cores.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace pumice::cpu {

/// How many threads `forEachTask` should use for so many simple operations. Within a task, 1.
size_t workersFor(double operations);

/// Calls `work(task, worker)` once for each task below `count`. Worker 0 is the calling thread, and
/// no other thread outlives the call. After an exception no further task starts, and that of the
/// earliest task is thrown again.
void forEachTask(int64_t count, size_t workers, const std::function<void(int64_t, size_t)> &work);

} // namespace pumice::cpu
