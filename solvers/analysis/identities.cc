#include "solvers/analysis/identities.h"

#include "solvers/analysis/layers.h"
#include "solvers/analysis/segments.h"
#include "solvers/analysis/switches.h"

#include <ranges>

namespace rhoflow {

Truth differ(const Formula &a, const Formula &b, const Box &box, double share, double floor) {
  const std::array both{a, b};
  const std::vector<unsigned> axes = (a + b).variables();
  if (const Tape shared(both); shared.results[0] == shared.results[1])
    return Truth::no;
  const Layers layers = find_layers(both, box, node_spacing(box));
  std::vector<Formula> borders;
  for (const Formula &formula : both)
    borders.append_range(switching_functions(formula) | std::views::transform(&Switch::level_set));
  for (const Layer &layer : layers.found)
    borders.append_range(layer.level_sets());

  constexpr int n_pieces_anyway = 8;
  const int n_segments = axes.size() > 1 ? 8 : 1;
  const Tape first(a);
  const Tape second(b);
  std::mt19937_64 random(1);
  // The means of |a| and |a - b| over the box, or a region's share of them.
  const auto means_in = [&](const Box &region) {
    double share_of_box = 1;
    for (const unsigned axis : axes)
      share_of_box = std::fmin(share_of_box, region[axis].width() / box[axis].width());
    std::array<double, 2> means{};
    for (int trial = 0; trial < n_segments; ++trial) {
      const Segment segment = Segment::across(region, axes, random);
      std::vector<double> ends;
      for (int k = 0; k <= n_pieces_anyway; ++k)
        ends.push_back(1.0 * k / n_pieces_anyway);
      for (const Formula &border : borders)
        ends.append_range(sign_changes(segment.restrict(border), 0, {0, 1}));
      std::ranges::sort(ends);
      for (const auto [from, to] : ends | std::views::pairwise) {
        const auto point =
            segment.at(std::lerp(from, to, std::uniform_real_distribution(0.2, 0.8)(random)));
        const double weight = share_of_box * (to - from) / n_segments;
        if (const double gap = std::abs(first(point) - second(point)); std::isfinite(gap))
          means = {means[0] + weight * std::abs(first(point)), means[1] + weight * gap};
      }
    }
    return means;
  };
  auto [size, gap] = means_in(box);
  for (const Layer &layer : layers.found)
    gap = std::max(gap, means_in(layer.hull)[1]);
  if (gap > share * size + floor)
    return Truth::yes;
  return layers.is_complete ? Truth::no : Truth::unknown;
}

} // namespace rhoflow
