#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

namespace rhoflow {

/// Calls `task(i)` for each i < n, on all threads. Calls may nest, and exceptions come back to the
/// caller. To get the same numbers for any thread count, keep a result for each i and add them in
/// order afterwards.
void parallel_for(std::size_t n, const std::function<void(std::size_t)> &task);

/// A run of consecutive items.
struct Chunk {
  std::size_t index;
  std::size_t first;
  std::size_t size;
};

constexpr std::size_t n_chunks(std::size_t n_items, std::size_t chunk_size) {
  return (n_items + chunk_size - 1) / chunk_size;
}

/// Calls `task(Chunk)` in parallel, for chunks that do not depend on the thread count.
template <class Task>
void for_each_chunk(std::size_t n_items, std::size_t chunk_size, const Task &task) {
  parallel_for(n_chunks(n_items, chunk_size), [&](std::size_t index) {
    const std::size_t first = index * chunk_size;
    task(Chunk{index, first, std::min(chunk_size, n_items - first)});
  });
}

/// Sets the number of threads from now on; 0 means one for each core.
/// BLAS is kept to the calling thread, since it is called from inside parallel loops.
void set_n_threads(unsigned n);
unsigned n_threads();

} // namespace rhoflow
