#pragma once

#include "solvers/problem/plot.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace rhoflow {

/// One reported quantity at one time.
struct Estimate {
  std::string quantity;
  double time = 0;
  double value = 0;
  double error = 0;
  /// The error that the tolerance allows; none where it makes no promise.
  std::optional<double> allowed = {};

  bool meets_tolerance() const { return !allowed || error <= *allowed; }
};

/// Numbers for pictures, saved as `name`.csv.
struct Table {
  std::string name;
  std::vector<std::string> columns;
  std::vector<std::vector<double>> rows = {};
};

/// The discretisation that gave the results. Zero stands for what does not apply.
struct Resolution {
  std::uint64_t n_unknowns = 0;
  std::uint64_t n_cells = 0;
  unsigned degree = 0;
  double time_step = 0;
  double control_penalty = 0;
};

/// What a solver returns, and a cross-check too.
struct Results {
  std::vector<Estimate> estimates;
  std::vector<Table> tables = {};
  /// Why the solver stopped short of the tolerance or of the last output time, if it did.
  std::optional<std::string> shortfall = {};
  std::vector<Plot> plots = {};
  Resolution resolution = {};

  const Estimate *find(std::string_view quantity, double time) const {
    for (const Estimate &estimate : estimates)
      if (estimate.time == time && estimate.quantity == quantity)
        return &estimate;
    return nullptr;
  }
};

} // namespace rhoflow
