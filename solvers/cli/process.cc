#include "solvers/cli/process.h"

extern "C" {
/// jemalloc's settings. A fresh page costs far more than the arithmetic on it, so pages are huge,
/// and freed ones are kept for a while.
const char *malloc_conf = "thp:always,oversize_threshold:0";

/// Exported by the threaded builds of OpenBLAS, for use around `fork`.
[[gnu::weak]] int blas_thread_shutdown_();
}

namespace rhoflow {

void tune_process() {
  // Its threads get no work, but would spin for a tenth of a second on the cores that ours need.
  if (blas_thread_shutdown_)
    blas_thread_shutdown_();
}

} // namespace rhoflow
