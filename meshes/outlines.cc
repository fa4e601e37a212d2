#include "meshes/outlines.h"

#include <map>
#include <random>
#include <ranges>

namespace rhoflow {
namespace {

/// Whether points that are spread over `box` fall into the band often enough for nodes to see it.
bool fills(const Tape &function, Interval band, const Box &box) {
  constexpr int n_points = 600;
  constexpr int least_hits = 6;
  std::mt19937_64 random(1);
  std::vector<double> point(box.size());
  int n_hits = 0;
  for (int k = 0; k < n_points && n_hits < least_hits; ++k) {
    for (auto &&[x, side] : std::views::zip(point, box))
      x = side.at(std::uniform_real_distribution()(random));
    n_hits += band.contains(function(point));
  }
  return n_hits == least_hits;
}

} // namespace

std::vector<Bands> bands_of(std::span<const Formula> switches) {
  std::vector<Formula> functions;
  std::vector<double> levels;
  for (const Formula &one : switches) {
    const bool has_level =
        one.operation() == Operation::subtract && one.operands()[1].is_constant();
    functions.push_back(has_level ? one.operands()[0] : one);
    levels.push_back(has_level ? one.operands()[1].constant_value() : 0);
  }
  const Tape shared(functions);
  std::map<unsigned, Bands> gathered;
  for (const auto &[step, function, level] : std::views::zip(shared.results, functions, levels))
    gathered.try_emplace(step, function).first->second.levels.push_back(level);
  std::vector<Bands> all(std::from_range, gathered | std::views::values);
  for (Bands &bands : all) {
    std::ranges::sort(bands.levels);
    bands.levels.erase(std::ranges::unique(bands.levels).begin(), bands.levels.end());
  }
  return all;
}

std::optional<std::vector<Box>> outlines_of(const Bands &bands, const Box &box) {
  const Tape function(bands.function);
  std::vector<double> ends = bands.levels;
  ends.insert(ends.begin(), -infinity);
  ends.push_back(infinity);
  std::vector<Box> outlines;
  for (const auto [lower, upper] : ends | std::views::pairwise) {
    const Interval band{lower, upper};
    if (fills(function, band, box))
      continue;
    // A band without an inside, such as x^2 + y^2 < 0, has no outline.
    if (const Interval range = bounds(function, box); range.lower >= upper || range.upper <= lower)
      continue;
    auto hull = hull_where(function, box, band);
    if (hull && !fills(function, band, *hull))
      return std::nullopt;
    if (hull)
      outlines.push_back(std::move(*hull));
  }
  return outlines;
}

} // namespace rhoflow
