#pragma once

#include "solvers/sampling/chain_statistics.h"

#include <limits>
#include <optional>
#include <string>

namespace rhoflow {

/// The value below which this share of the values lies.
double quantile_of(std::vector<double> values, double share);

/// How well chains have mixed, as far as one function shows.
struct Mixing {
  /// Adds what ranks show (Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021). `trace` holds
  /// evenly spaced values: one for each chain, for one time after another.
  void add_ranks(std::span<const double> trace, std::size_t n_chains);
  /// Adds what the function's own mean and variance show.
  void add_moments(const ChainSummary &summary);

  std::string name;
  /// Whether its mean is reported, so that a small pull of the start would matter.
  bool is_result = false;

  double r_hat = 1; ///< The largest of all kinds.
  double r_hat_error = 0;
  double n_half_chains = 0;
  /// Effective sample sizes. Those of the bulk and the tails cannot much exceed the trace's length.
  double mean_size = std::numeric_limits<double>::infinity();
  double bulk_size = mean_size;
  double tail_size = mean_size;
  double size_uncertainty = 0; ///< Relative, of the last two.
  /// How often chains that have mixed would show as much of `ChainSummary::drift` and `memory`.
  double chance_of_drift = 1;
  double chance_of_memory = 1;
};

/// Why the chains have not mixed, if any of the functions shows that.
std::optional<std::string> doubt_about(std::span<const Mixing> functions);

/// Whether the largest deviations in a trace fall off too slowly for a finite variance: a
/// generalised Pareto law that is fitted to them has a shape above 1/2, by two standard errors.
bool has_heavy_tail(std::span<const double> trace, double effective_size);

} // namespace rhoflow
