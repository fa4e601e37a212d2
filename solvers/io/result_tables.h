#pragma once

#include "solvers/io/text_table.h"
#include "solvers/problem/results.h"

namespace rhoflow {

/// A solver's estimate beside the particles', if they have one.
struct Comparison {
  Estimate solver;
  std::optional<Estimate> particles;

  /// The difference that the solver's own error leaves unexplained, in particle errors.
  double discrepancy() const;
  bool disagrees() const { return discrepancy() > max_discrepancy; }

  /// What the particles can tell of the solver's value. They check it only if they would have
  /// disagreed with 0, and with twice that value.
  enum class Check { made, skipped, too_wide, by_construction };
  Check check() const;

  static constexpr double max_discrepancy = 5;
};

std::vector<Comparison> side_by_side(const Results &solver, const Results &particles);

/// With two digits beyond those that the error leaves certain.
std::string rounded(const Estimate &estimate);

inline constexpr std::string_view results_header =
    "quantity,time,value,error,particles,particles_error";
std::string results_line(const Comparison &row);
/// The text of results.csv, at full precision.
std::string results_csv(const std::vector<Comparison> &rows);
std::string table_csv(const Table &table);

/// A header and one row of cells for each comparison, rounded for people to read.
TextTable readable_cells(const std::vector<Comparison> &rows);

} // namespace rhoflow
