#include "solvers/numerics/parallel.h"

#include "solvers/numerics/resource_limits.h"

#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <optional>

extern "C" void openblas_set_num_threads(int);

namespace rhoflow {

void parallel_for(std::size_t n, const std::function<void(std::size_t)> &task) {
  const auto unless_overdue = [&](std::size_t i) {
    break_if_overdue();
    task(i);
  };
  if (n == 1)
    return unless_overdue(0);
  // Isolated, so that a waiting thread takes up no outer task and thread-local buffers stay safe.
  tbb::this_task_arena::isolate([&] { tbb::parallel_for(std::size_t{0}, n, unless_overdue); });
}

void set_n_threads(unsigned n) {
  static std::optional<tbb::global_control> limit;
  limit.reset();
  if (n > 0)
    limit.emplace(tbb::global_control::max_allowed_parallelism, n);
  openblas_set_num_threads(1);
}

unsigned n_threads() {
  return std::min<std::size_t>(
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism),
      tbb::this_task_arena::max_concurrency());
}

} // namespace rhoflow
