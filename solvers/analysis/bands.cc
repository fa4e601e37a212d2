#include "solvers/analysis/bands.h"

#include "solvers/analysis/segments.h"
#include "solvers/analysis/switches.h"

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

/// Calls `visit(segment, crossings)` for some segments across the part of the box that `bands` take
/// up, with the increasing places at which they cross any level set of `all`.
template <class Visit>
void cross_bands(const Bands &bands, std::span<const Bands> all, const Box &box, unsigned dim,
                 const Visit &visit) {
  constexpr int n_segments = 24;
  const Tape function(bands.function);
  const Interval range = bounds(function, box);
  Box region = box;
  for (const Interval inside :
       {Interval{-infinity, bands.levels.back()}, {bands.levels.front(), infinity}})
    if (!fills(function, inside, box) && inside.lower < range.upper && range.lower < inside.upper)
      region = hull_where(function, region, inside).value_or(region);
  const std::vector<unsigned> axes(std::from_range, std::views::iota(0U, dim));
  std::mt19937_64 random(1);
  for (int trial = 0; trial < n_segments; ++trial) {
    Segment segment = Segment::across(region, axes, random);
    // Every other one starts anywhere, so that bands in any corner are met.
    for (unsigned d = 0; d < dim && trial % 2 == 1; ++d) {
      const double start = region[d].at(std::uniform_real_distribution()(random));
      segment.direction[d] += std::exchange(segment.start[d], start) - start;
    }
    std::vector<double> crossings;
    for (const Bands &any : all)
      for (const Formula along = segment.restrict(any.function); const double level : any.levels)
        crossings.append_range(sign_changes(along - level, 0, {0, 1}));
    std::ranges::sort(crossings);
    visit(segment, crossings);
  }
}

} // namespace

std::vector<Bands> bands_of(std::span<const Formula> level_sets) {
  std::vector<Formula> functions;
  std::vector<double> levels;
  for (const Formula &one : level_sets) {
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

double thickness_of(const Bands &bands, const Box &box) {
  // A segment that grazes a band is short in it, so the median of the thinnest pieces counts.
  std::vector<double> thinnest;
  cross_bands(bands, {&bands, 1}, box, box.size(),
              [&](const Segment &, std::span<const double> crossings) {
                if (crossings.size() > 1)
                  thinnest.push_back(std::ranges::min(
                      crossings |
                      std::views::pairwise_transform([](double a, double b) { return b - a; })));
              });
  std::ranges::sort(thinnest);
  return thinnest.empty() ? 1 : thinnest[thinnest.size() / 2];
}

bool has_spike(const Formula &formula, std::span<const Bands> all, const Box &box, unsigned dim,
               double thin, double negligible) {
  const Tape tape(formula);
  bool is_found = false;
  const auto examine = [&](const Segment &segment, std::span<const double> crossings) {
    const auto value = [&](double s) { return tape(segment.at(s)); };
    const double size = std::abs(value(0.23)) + std::abs(value(0.71));
    // Crossings that follow one another closely make one layer.
    for (const auto layer :
         crossings | std::views::chunk_by([&](double a, double b) { return b - a < thin; })) {
      const double width = layer.back() - layer.front();
      const double before = value(layer.front() - width / 2);
      const double after = value(layer.back() + width / 2);
      for (const auto [from, to] : layer | std::views::pairwise) {
        const double inside = value(std::midpoint(from, to));
        const double excess =
            std::max(inside - std::max(before, after), std::min(before, after) - inside);
        is_found |= width < 4 * thin && excess > std::abs(after - before) &&
                    excess * (to - from) > negligible * size && to - from > 1e-13;
      }
    }
  };
  for (const Bands &bands : all)
    if (!formula.is_constant() && !is_found)
      cross_bands(bands, all, box, dim, examine);
  return is_found;
}

} // namespace rhoflow
