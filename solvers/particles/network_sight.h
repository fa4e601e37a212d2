#pragma once

#include "solvers/particles/training_plan.h"

namespace rhoflow {

/// Whether the examples of a group's networks, taken together, show all of the target and of the
/// law of the inputs. A spike that lies between them would bias every network alike.
bool examples_show_task(const NetworkSource &source, const NetworkGroup &group);

/// Where some units lie, and how the averages vary among them.
struct UnitSpread {
  std::vector<double> lowest; ///< Along each axis.
  std::vector<double> highest;
  std::vector<double> squared_deviations; ///< For each average, summed over the units.
  double n_units = 0;

  void merge(const UnitSpread &other);

  template <class Archive>
  void serialize(Archive &archive) {
    archive(lowest, highest, squared_deviations, n_units);
  }
};

UnitSpread spread_of_units(const NetworkFormulas &formulas, const Columns &units);

/// Whether the scatter of an average over these units tells the error of its mean. It does not if
/// bounds leave room for a narrow or rare part that few of them have met.
bool units_show_average(const MeanFieldProblem &problem, std::size_t average,
                        const UnitSpread &spread);

} // namespace rhoflow
