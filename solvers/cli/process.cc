#include "solvers/cli/process.h"

#include "solvers/numerics/open_blas.h"
#include "solvers/numerics/team.h"

#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

#include <thread>

extern "C" {
/// jemalloc's settings. A fresh page costs far more than the arithmetic on it, so pages are huge,
/// and freed ones are kept for a while.
const char *malloc_conf = "thp:always,oversize_threshold:0";

/// Exported by the threaded builds of OpenBLAS, for use around `fork`.
[[gnu::weak]] int blas_thread_shutdown_();
}

namespace rhoflow {
namespace {

/// As it loads, OpenBLAS starts a thread for each core, and each tries for ever to map its buffer.
/// Only the environment prevents that. So under a limit on address space the program starts anew
/// with that setting, before any library is initialised. `setenv` does not work so early.
void restart_without_blas_threads(int /*argc*/, char **argv, char **environment) {
  rlimit space{};
  rlimit data{};
  getrlimit(RLIMIT_AS, &space);
  getrlimit(RLIMIT_DATA, &data);
  static char setting[] = "OPENBLAS_NUM_THREADS=1";
  if ((space.rlim_cur == RLIM_INFINITY && data.rlim_cur == RLIM_INFINITY) ||
      (environment[0] && std::string_view(environment[0]) == setting))
    return;
  std::size_t n = 0;
  while (environment[n])
    ++n;
  // Of two settings of one name, the first counts.
  auto **const changed = static_cast<char **>(alloca((n + 2) * sizeof(char *)));
  changed[0] = setting;
  std::copy_n(environment, n + 1, changed + 1);
  execve(reinterpret_cast<const char *>(getauxval(AT_EXECFN)), argv, changed);
}

[[gnu::used, gnu::section(".preinit_array")]] constinit auto *const before_libraries =
    restart_without_blas_threads;

} // namespace

void start_threads(unsigned n) {
  // Ranks on one machine share its cores.
  if (const unsigned n_sharing = Team::current().n_on_this_machine; n == 0 && n_sharing > 1)
    n = std::max(1U, std::thread::hardware_concurrency() / n_sharing);
  set_n_threads(n);
  set_n_threads(reserve_blas_buffers(n_threads()));
  // Its threads get no work, but would spin for a tenth of a second on the cores that ours need.
  if (blas_thread_shutdown_)
    blas_thread_shutdown_();
}

} // namespace rhoflow
