#include "solvers/numerics/line_law.h"

#include <ranges>

namespace rhoflow {
namespace {

/// The gap between consecutive entries that holds `value`, or the nearest one.
std::size_t gap_of(const std::vector<double> &sorted, double value) {
  std::size_t first = 0;
  for (std::size_t length = sorted.size() - 1; length > 1; length -= length / 2)
    first += sorted[first + length / 2] <= value ? length / 2 : 0;
  return first;
}

} // namespace

LineLaw::LineLaw(std::vector<double> nodes_, std::vector<double> values_)
    : nodes(std::move(nodes_)), values(std::move(values_)), shares(nodes.size()) {
  for (std::size_t i = 1; i < nodes.size(); ++i)
    shares[i] = shares[i - 1] + (nodes[i] - nodes[i - 1]) * (values[i] + values[i - 1]) / 2;
  const double mass = shares.back();
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    shares[i] /= mass;
    values[i] /= mass;
  }
}

LineLaw::Quantile LineLaw::quantile(double share) const {
  const std::size_t i = gap_of(shares, share);
  const double slope = (values[i + 1] - values[i]) / (nodes[i + 1] - nodes[i]);
  const double rest = share - shares[i];
  const double density = std::sqrt(std::max(0.0, values[i] * values[i] + 2 * slope * rest));
  const double step = rest > 0 ? 2 * rest / (values[i] + density) : 0;
  return {std::min(nodes[i] + step, nodes[i + 1]), density};
}

double LineLaw::share_below(double position) const {
  const std::size_t i = gap_of(nodes, position);
  const double width = nodes[i + 1] - nodes[i];
  const double step = std::clamp(position - nodes[i], 0.0, width);
  return shares[i] + step * (values[i] + (values[i + 1] - values[i]) * step / (2 * width));
}

LineLaw LineLaw::tempered(double power) const {
  std::vector<double> powers(values.size());
  std::ranges::transform(values, powers.begin(), [&](double v) { return std::pow(v, power); });
  return {nodes, std::move(powers)};
}

LineLaw LineLaw::focused(std::span<const Interval> foci) const {
  if (foci.empty())
    return *this;
  // The nodes for a focus lie at centre + half width * sinh(s), for equal steps in s.
  const double step = std::min(0.02 * foci.size(), 1.0);
  const auto reach = [&](Interval focus, double x) {
    return std::asinh(2 * (x - focus.centre()) / focus.width());
  };
  std::vector<double> all = nodes;
  std::vector<Interval> reaches;
  for (const Interval focus : foci) {
    const Interval own =
        reaches.emplace_back(reach(focus, nodes.front()), reach(focus, nodes.back()));
    for (int k = 1; k * step < own.width(); ++k)
      all.push_back(focus.centre() + focus.width() / 2 * std::sinh(own.lower + k * step));
  }
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  std::vector<double> heights;
  for (const double x : all) {
    const std::size_t i = gap_of(nodes, x);
    const double gap = nodes[i + 1] - nodes[i];
    double height = gap > 0 ? std::lerp(values[i], values[i + 1], (x - nodes[i]) / gap) : values[i];
    for (const auto &[focus, own] : std::views::zip(foci, reaches))
      height += 1 / (std::hypot(x - focus.centre(), focus.width() / 2) * own.width() * foci.size());
    heights.push_back(std::max(height, 0.0));
  }
  return {std::move(all), std::move(heights)};
}

std::vector<double> graded_edges(const std::function<double(double)> &share, Interval range,
                                 unsigned n_cells, const std::vector<double> &breaks) {
  std::vector<double> edges{range.lower, range.upper};
  for (const double position : breaks)
    if (share(position) > 1e-9 && share(position) < 1 - 1e-9)
      edges.push_back(position);
  for (unsigned i = 1; i < n_cells; ++i) {
    const double wanted = static_cast<double>(i) / n_cells;
    const auto is_near = [&](double b) { return std::abs(share(b) - wanted) * n_cells < 0.5; };
    if (std::ranges::any_of(breaks, is_near))
      continue;
    Interval bracket = range;
    while (bracket.lower < bracket.centre() && bracket.centre() < bracket.upper &&
           share(bracket.upper) - share(bracket.lower) > 1e-7 / n_cells)
      (share(bracket.centre()) < wanted ? bracket.lower : bracket.upper) = bracket.centre();
    edges.push_back(bracket.centre());
  }
  std::ranges::sort(edges);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return edges;
}

} // namespace rhoflow
