#include "solvers/analysis/pulses.h"

#include "solvers/analysis/layers.h"
#include "solvers/analysis/switches.h"

namespace rhoflow {

std::vector<double> find_pulses(std::span<const Formula> formulas, Box space, Interval range) {
  if (!(range.width() > 0 && range.is_bounded()))
    return {};
  space = cut_far_out(std::move(space));
  const unsigned time = space.size();
  space.push_back(range);
  std::vector<double> spacing(time);
  spacing.push_back(stage_spacing * range.width());
  const Layers layers = find_layers(formulas, space, spacing);

  std::vector<double> times = layer_positions(layers.found, time, range);
  // A pulse whose shape depends on the place is cut into a few equal spans.
  constexpr int n_spans = 8;
  for (const Layer &layer : layers.found) {
    if (layer.argument.variables().size() == 1)
      continue;
    if (layer.hull[time].width() < range.width() / 2)
      for (int k = 0; k <= n_spans; ++k)
        times.push_back(layer.hull[time].at(1.0 * k / n_spans));
    else {
      // One that repeats or travels is timed where it passes the middle of its way.
      std::vector<Formula> middle(std::from_range, centre_of(layer.hull));
      for (unsigned axis = 0; axis < time; ++axis)
        if (layer.hull[axis].contains(0) && layer.hull[axis].width() > space[axis].width() / 4)
          middle[axis] = 0;
      middle[time] = Formula::variable(time);
      for (const Formula &level_set : layer.level_sets())
        times.append_range(sign_changes(level_set.substitute(middle), time, range));
    }
  }
  std::ranges::sort(times);
  return times;
}

} // namespace rhoflow
