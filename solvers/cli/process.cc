#include "solvers/cli/process.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

/// Exported by the threaded builds of OpenBLAS, for use around `fork`.
extern "C" [[gnu::weak]] int blas_thread_shutdown_();

namespace rhoflow {
namespace {

/// A fresh page costs far more than the arithmetic on it. So freed memory is kept for reuse, and
/// the start of the heap is offered huge pages.
void tune_heap() {
  constexpr int megabyte = 1 << 20;
  mallopt(M_MMAP_THRESHOLD, 8 * megabyte);
  mallopt(M_TRIM_THRESHOLD, 128 * megabyte);
  mallopt(M_TOP_PAD, 96 * megabyte);
  char *const start = static_cast<char *>(sbrk(0));
  void *volatile grown = malloc(megabyte);
  madvise(start, static_cast<char *>(sbrk(0)) - start, MADV_HUGEPAGE);
  free(grown);
  mallopt(M_TOP_PAD, megabyte);
}

} // namespace

void tune_process() {
  tune_heap();
  // Its threads get no work, but would spin for a tenth of a second on the cores that ours need.
  if (blas_thread_shutdown_)
    blas_thread_shutdown_();
}

} // namespace rhoflow
