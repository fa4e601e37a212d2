#pragma once

#include "solvers/problem/results.h"

namespace rhoflow {

/// A solver's estimate beside the particles', if they have one.
struct Comparison {
  Estimate solver;
  std::optional<Estimate> particles;

  /// The difference that the solver's own error leaves unexplained, in particle errors.
  double discrepancy() const;
};

std::vector<Comparison> side_by_side(const Results &solver, const Results &particles);

/// The text of results.csv, at full precision.
std::string results_csv(const std::vector<Comparison> &rows);
std::string table_csv(const Table &table);

/// A header and one row of cells for each comparison, rounded for people to read.
std::vector<std::vector<std::string>> readable_cells(const std::vector<Comparison> &rows);

} // namespace rhoflow
