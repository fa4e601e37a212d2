#include "solvers/analysis/features.h"

#include <numeric>
#include <ranges>

namespace rhoflow {
namespace {

std::vector<double> equal_gaps(const Box &box, double n_gaps) {
  return {std::from_range,
          box | std::views::transform([&](Interval side) { return side.width() / n_gaps; })};
}

bool may_switch(const Switch &one, Interval range) {
  return one.at_integers ? std::floor(range.lower) != std::floor(range.upper)
                         : range.contains(0) && range.width() > 0;
}

/// Whether the argument does so much in one cell that six Gauss nodes could miss the layer.
bool is_narrow(const Layer &layer, Interval range) {
  const std::vector<double> &levels = layer.levels;
  // The levels of a dip are positive and geometric.
  if (levels.front() > 0)
    return range.lower < levels.back() && range.upper > 16 * range.lower;
  const Interval active{std::midpoint(levels[0], levels[1]),
                        std::midpoint(levels.end()[-2], levels.back())};
  return std::min(range.upper, active.upper) - std::max(range.lower, active.lower) >
         0.6 * active.width();
}

/// Whether the layer is small along all of its several variables. Its levels then curve too much
/// to be worth following.
bool is_spot(const Layer &layer, const Box &box) {
  const std::vector<unsigned> axes = layer.argument.variables();
  return axes.size() > 1 && std::ranges::all_of(axes, [&](unsigned axis) {
           return layer.hull[axis].width() < box[axis].width() / 4;
         });
}

} // namespace

Features::Features(const Formula &formula, const Box &box, std::span<const double> spacing)
    : switches(switching_functions(formula)),
      layers(find_layers(std::span(&formula, 1), box, spacing)), formula(formula), box(box) {
  for (const Switch &one : switches) {
    functions.emplace_back(one.function);
    level_sets.push_back({Tape(one.level_set())});
  }
  for (const Layer &layer : layers.found) {
    functions.emplace_back(layer.argument);
    level_sets.emplace_back();
    for (const Formula &level_set : layer.level_sets())
      level_sets.back().emplace_back(level_set);
  }
}

Features::Features(const Formula &formula, const Box &box, double n_gaps)
    : Features(formula, box, equal_gaps(box, n_gaps)) {}

std::vector<Features::Unresolved> Features::unresolved_in(const Box &cell) const {
  std::vector<Unresolved> found;
  for (std::size_t i = 0; i < switches.size(); ++i)
    if (const Interval range = bounds(functions[i], cell); may_switch(switches[i], range)) {
      found.push_back({&functions[i], {}, false});
      if (!switches[i].at_integers || range.width() < 2)
        found.back().level_sets.push_back(level_sets[i].data());
    }
  for (std::size_t i = switches.size(); const Layer &layer : layers.found) {
    if (const Interval range = bounds(functions[i], cell); is_narrow(layer, range)) {
      found.push_back({&functions[i], {}, true});
      for (const auto &[level, level_set] : std::views::zip(layer.levels, level_sets[i]))
        if (range.contains(level) && !is_spot(layer, box))
          found.back().level_sets.push_back(&level_set);
    }
    ++i;
  }
  return found;
}

bool Features::meets(const Box &cell) const {
  for (std::size_t i = 0; i < layers.found.size(); ++i) {
    const Interval range = bounds(functions[switches.size() + i], cell);
    const std::vector<double> &levels = layers.found[i].levels;
    if (range.lower < levels.back() && (levels.front() > 0 || range.upper > levels.front()))
      return true;
  }
  return !layers.is_complete || !unresolved_in(cell).empty();
}

std::vector<double> Features::positions(unsigned axis) const {
  std::vector<double> all = switch_positions(formula, axis, box[axis]);
  all.append_range(layer_positions(layers.found, axis, box[axis]));
  std::ranges::sort(all);
  return all;
}

std::vector<Box> Features::hulls() const {
  std::vector<Box> all;
  for (const Layer &layer : layers.found)
    if (layer.argument.variables().size() > 1)
      all.push_back(layer.hull);
  for (const auto &[one, function] : std::views::zip(switches, functions))
    if (one.function.variables().size() > 1 && !one.at_integers)
      for (const Interval side : {Interval{-infinity, 0}, Interval{0, infinity}})
        if (auto hull = hull_where(function, box, side))
          all.push_back(std::move(*hull));
  return all;
}

} // namespace rhoflow
