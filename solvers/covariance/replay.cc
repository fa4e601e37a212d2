#include "solvers/covariance/replay.h"

#include "solvers/liouville/dg_flow.h"
#include "solvers/numerics/parallel.h"

namespace rhoflow {
namespace {

/// The steps around the last one asked for are always kept, since interpolation needs them.
constexpr std::size_t stencil_size = 4;

} // namespace

Replay::Replay(const DgOperator &advection, const History &history, Vector start,
               std::size_t n_slots)
    : advection(advection), history(history), n_slots(n_slots) {
  kept[0] = std::move(start);
}

const Vector &Replay::density(std::size_t step) {
  if (const auto known = kept.find(step); known != kept.end())
    return known->second;
  kept.erase(kept.upper_bound(step + stencil_size), kept.end());
  while (kept.size() + stencil_size > n_slots)
    kept.erase(std::next(kept.begin(), kept.size() / 2));

  // Half of the free slots go to checkpoints; the rest is left for the stretches between them.
  const auto &[from, start] = *std::prev(kept.upper_bound(step));
  const std::size_t n_free = n_slots - stencil_size - kept.size();
  const std::size_t stride = step - from <= n_free ? 1 : (step - from) / (n_free / 2 + 1) + 1;
  DgFlow flow(advection, as_span(start));
  for (std::size_t i = from + 1; i <= step; ++i) {
    flow.step(history.times[i] - history.times[i - 1]);
    if ((i - from) % stride == 0 || i + stencil_size > step)
      kept[i] = as_vector(flow.density());
  }
  return kept.at(step);
}

DgLinearization Replay::at_step(std::size_t step) {
  return {advection, density(step), history.residuals[step]};
}

DgLinearization Replay::at_time(double time, std::size_t first, std::size_t last) {
  const auto [offset, weights] =
      cubic_stencil(std::span(history.times).subspan(first, last - first + 1), time);
  Vector mixed(advection.space.size());
  Vector residual = Vector::Zero(advection.modes.size());
  for (Index i = weights.size(); i-- > 0;) {
    const Vector &known = density(first + offset + i);
    for_each_chunk(mixed.size(), 16'384, [&](const Chunk &chunk) {
      auto part = mixed.segment(chunk.first, chunk.size);
      if (i + 1 == weights.size())
        part.setZero();
      part += weights[i] * known.segment(chunk.first, chunk.size);
    });
    residual += weights[i] * history.residuals[first + offset + i];
  }
  return {advection, std::move(mixed), residual};
}

} // namespace rhoflow
