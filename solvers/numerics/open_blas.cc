#include "solvers/numerics/open_blas.h"

#include "solvers/numerics/free_memory.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <format>
#include <mutex>
#include <vector>

extern "C" {
char *openblas_get_corename();
int openblas_get_num_threads();
void openblas_set_num_threads(int);
// Not every build exports these.
[[gnu::weak]] void gotoblas_dynamic_init();
[[gnu::weak]] void gotoblas_dynamic_quit();
[[gnu::weak]] void *blas_memory_alloc(int);
[[gnu::weak]] void blas_memory_free(void *);
}

namespace rhoflow {
namespace {

std::mutex blas_mutex;
unsigned n_blas_buffers = 0;
unsigned n_serial_blas_users = 0;
int n_blas_threads_of_host = 1;

const char *best_blas_kernels() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("x86-64-v4"))
    return "SkylakeX";
  if (__builtin_cpu_supports("x86-64-v3"))
    return "Haswell";
#endif
  return nullptr;
}

} // namespace

std::string blas_kernels() {
  return openblas_get_corename();
}

void correct_blas_kernels() {
  constexpr const char *variable = "OPENBLAS_CORETYPE";
  const char *const best = best_blas_kernels();
  if (!best || std::getenv(variable) || blas_kernels() != "Prescott" || !gotoblas_dynamic_init)
    return;
  setenv(variable, best, 1);
  gotoblas_dynamic_quit();
  gotoblas_dynamic_init();
  unsetenv(variable);
}

unsigned reserve_blas_buffers(unsigned n_threads) {
  // 128 MiB on x86-64, and the stack of the thread.
  constexpr double bytes_per_thread = (128 + 8) << 20;
  // Further threads may take this share of the room; the rest is for the problem.
  constexpr double share_of_threads = 0.25;
  const std::scoped_lock lock(blas_mutex);
  const double room = free_address_space() + n_blas_buffers * bytes_per_thread;
  if (std::isinf(room) || !blas_memory_alloc)
    return n_threads;
  if (room < bytes_per_thread)
    throw std::runtime_error(std::format("out of memory: ulimit leaves {:.0f} MB of address space, "
                                         "and OpenBLAS alone needs {:.0f} MB",
                                         room / 1e6, bytes_per_thread / 1e6));
  std::vector<void *> buffers(
      std::min<double>(n_threads, 1 + share_of_threads * room / bytes_per_thread));
  std::ranges::generate(buffers, [] { return blas_memory_alloc(0); });
  std::ranges::for_each(buffers, blas_memory_free);
  n_blas_buffers = std::max<unsigned>(n_blas_buffers, buffers.size());
  return buffers.size();
}

SerialBlas::SerialBlas() {
  const std::scoped_lock lock(blas_mutex);
  if (n_serial_blas_users++ == 0)
    n_blas_threads_of_host = openblas_get_num_threads();
  openblas_set_num_threads(1);
}

SerialBlas::~SerialBlas() {
  const std::scoped_lock lock(blas_mutex);
  if (--n_serial_blas_users == 0)
    openblas_set_num_threads(n_blas_threads_of_host);
}

} // namespace rhoflow
