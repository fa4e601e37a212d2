#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rhoflow {

/// Sums of one function along some chains, in memory that does not grow with their length.
class ChainSums {
public:
  /// These are `n_chains` among `n_all_chains`, and each will bring `n_samples` values.
  ChainSums(std::size_t n_chains, std::size_t n_all_chains, std::uint64_t n_samples);

  /// `values` holds one for each chain, for one step after another.
  void add(std::span<const double> values);

  template <class Archive>
  void serialize(Archive &archive) {
    archive(n_added, origin, open_sum, square_sum, closed_sums);
  }

private:
  friend struct ChainSummary;

  std::uint64_t batch_length;
  std::uint64_t n_added = 0;
  /// Each chain's first value. Sums are of the difference from it, against cancellation.
  std::vector<double> origin;
  std::vector<double> open_sum;    ///< Of the unfinished batch.
  std::vector<double> square_sum;  ///< Over all batches.
  std::vector<double> closed_sums; ///< Batch by batch, one for each chain.
};

/// What all chains together say about a function.
struct ChainSummary {
  explicit ChainSummary(std::span<const ChainSums *const> parts);

  double mean = 0;
  double variance = 0; ///< Of the function; the rest is meaningful only if this is positive.
  /// Allows for autocorrelation: from the spread of the chains' means if there are many, and
  /// otherwise by Geyer's initial monotone sequence on the means of short batches.
  double standard_error = 0;
  double degrees_of_freedom = 1; ///< Roughly, of the squared standard error.
  double r_hat = 1;              ///< Gelman and Rubin's, with each chain split in halves.
  double r_hat_error = 0;
  double n_chains = 0;
  double half_chain_spread = 0; ///< The standard deviation of the halves' means.
  /// Student's t for a difference between the chains' first and second halves, without its sign.
  double drift = 0;
  /// Fisher's F for the variance between chains, over what the differences of their halves explain.
  double memory = 0;
  /// The standard error, widened where a few rare excursions make up the mean.
  double cautious_error = 0;
  /// Whether a few stretches of the chains make up most of the standard error.
  bool is_concentrated = false;

  double effective_sample_size() const { return variance / (standard_error * standard_error); }
};

} // namespace rhoflow
