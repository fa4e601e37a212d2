#pragma once

#include "solvers/numerics/parallel.h"

#include <cmath>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace rhoflow {

/// Links a rank's copies of other ranks' entries, its ghosts, to their owners.
class Halo {
public:
  virtual ~Halo() = default;
  virtual void update_ghosts(const double * /*owned*/, double * /*ghosts*/) {}
  /// Leaves the ghosts undefined.
  virtual void add_to_owners(double * /*owned*/, double * /*ghosts*/) {}
};

/// The factors of a sum of dense matrices, one from each rank, on unknowns that they share.
class SharedFactors {
public:
  virtual ~SharedFactors() = default;
  /// Overwrites this rank's term of the right-hand side by the solution.
  virtual void solve(std::span<double> values) = 0;
};

/// The processes, or ranks, that share a job. This base class is one process by itself.
/// All ranks must make the same calls in the same order, from their main thread.
class Team {
public:
  static const Team &alone();
  /// The team over which solvers spread their large jobs.
  static const Team &current();

  /// Makes a team the current one for a while.
  class Scope {
  public:
    explicit Scope(const Team &team);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    const Team &earlier;
  };

  /// What this rank has sent so far.
  struct Traffic {
    std::uint64_t n_reductions = 0;
    std::uint64_t n_reduced_values = 0;
    std::uint64_t n_messages = 0; ///< To neighbours.
    std::uint64_t n_sent_values = 0;
  };

  virtual ~Team() = default;

  bool is_alone() const { return size == 1; }
  bool is_leader() const { return rank == 0; }
  /// A rank's run of `n` items.
  Chunk share_of(std::size_t n, unsigned any_rank) const {
    const std::size_t first = n * any_rank / size;
    return {any_rank, first, n * (any_rank + 1) / size - first};
  }
  Chunk share_of(std::size_t n) const { return share_of(n, rank); }

  enum class Reduction { sum, max };
  virtual void reduce(std::span<double> /*values*/, Reduction /*reduction*/) const {}

  /// The entries of an array or a matrix, each summed over the ranks.
  template <class Values>
  Values sums(Values values) const {
    reduce({values.data(), static_cast<std::size_t>(values.size())}, Reduction::sum);
    return values;
  }
  double sum(double value) const {
    reduce({&value, 1}, Reduction::sum);
    return value;
  }
  /// Among several ranks, NaN counts as infinite, so that all get the same answer.
  double max(double value) const {
    value = std::isnan(value) && !is_alone() ? HUGE_VAL : value;
    reduce({&value, 1}, Reduction::max);
    return value;
  }
  double min(double value) const { return -max(-value); }
  bool any(bool holds) const { return max(holds ? 1 : 0) > 0; }
  void wait_for_all() const { sum(0); }

  /// Every rank's bytes.
  virtual std::vector<std::string> gather(std::string own) const { return {std::move(own)}; }

  /// Blocks of `block_size` values are numbered rank by rank, and `ghosts` must increase.
  virtual std::unique_ptr<Halo> halo(std::size_t /*n_owned_blocks*/,
                                     std::span<const std::size_t> /*ghosts*/,
                                     std::size_t /*block_size*/) const {
    return std::make_unique<Halo>();
  }

  /// `matrix`, by columns, couples the unknowns `names`. None if the sum is singular.
  virtual std::unique_ptr<SharedFactors> factorize(std::span<const std::size_t> /*names*/,
                                                   std::span<const double> /*matrix*/) const {
    return nullptr;
  }

  // These two may be called by one rank alone.

  /// True for only the first rank that asks, which is to report the failure.
  virtual bool is_first_to_fail() const { return true; }
  /// Ends all ranks, if there are others.
  virtual void abort(int /*status*/) const {}

  unsigned rank = 0;
  unsigned size = 1;
  unsigned n_on_this_machine = 1;
  mutable Traffic traffic;
};

/// Calls `task(i)` for each i < n: on all threads, or else in order if the tasks talk to the ranks
/// of `team`.
void for_each_with(const Team &team, std::size_t n, const std::function<void(std::size_t)> &task);

/// Calls `task(i)` on all threads, for each i < n that is this rank's turn.
void for_own_turns(std::size_t n, const std::function<void(std::size_t)> &task);

/// A limit on work or memory for one rank, raised for all that share the job.
inline double for_all_ranks(double limit) {
  return limit * Team::current().size;
}

/// The ranks that a launcher such as mpirun has started, or else this process alone.
std::unique_ptr<Team> join_launched_ranks();

} // namespace rhoflow
