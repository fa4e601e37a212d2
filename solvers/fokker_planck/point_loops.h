#pragma once

#include "solvers/numerics/parallel.h"

#include <array>
#include <vector>

namespace rhoflow::conforming {

/// Simple work on fewer points than this is not worth a thread.
inline constexpr std::size_t points_per_task = 16'384;

template <class Visit>
void for_each_point(std::size_t n_points, const Visit &visit) {
  for_each_chunk(n_points, points_per_task, [&](const Chunk &chunk) {
    for (std::size_t point = chunk.first; point < chunk.first + chunk.size; ++point)
      visit(point);
  });
}

/// The sums of `terms(point)`, an array. They do not depend on the number of threads.
template <class Terms>
auto sums_over_points(std::size_t n_points, const Terms &terms) {
  using Sums = decltype(terms(n_points));
  const auto add = [](Sums &sums, const Sums &more) {
    for (std::size_t k = 0; k < sums.size(); ++k)
      sums[k] += more[k];
  };
  std::vector<Sums> parts(n_chunks(n_points, points_per_task));
  for_each_chunk(n_points, points_per_task, [&](const Chunk &chunk) {
    Sums own{};
    for (std::size_t point = chunk.first; point < chunk.first + chunk.size; ++point)
      add(own, terms(point));
    parts[chunk.index] = own;
  });
  Sums all{};
  for (const Sums &part : parts)
    add(all, part);
  return all;
}

} // namespace rhoflow::conforming
