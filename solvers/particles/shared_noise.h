#pragma once

#include "solvers/particles/batch_source.h"

namespace rhoflow {

/// A span of time whose length is the learning rate times 2^level.
struct NoiseInterval {
  int level;
  std::uint64_t index; ///< Among all of its level.
  double length;
  /// When the whole increment acts: at the centre, or just after an output time that is there.
  double kick_time = (index + 0.5) * length;

  Interval span() const { return {index * length, (index + 1) * length}; }
  NoiseInterval half(std::uint64_t which) const {
    return {level - 1, 2 * index + which, length / 2};
  }
};

/// One path of the noise MF (66): a Brownian motion for each of some inputs that stand for mu.
/// Over an interval it moves a unit z by  -sum of weight * residual(x) * grad h(x, z)  over them.
class NoisePath {
public:
  NoisePath(const MeanFieldProblem &problem, Batch examples, std::uint64_t number);

  /// They add up to zero. Those of an interval are the sums of those of its halves.
  std::vector<double> weights(const NoiseInterval &interval) const;
  /// Those from the interval's start to a time inside it.
  std::vector<double> weights_until(const NoiseInterval &interval, double time) const;

  Batch examples;

private:
  MiniBatches batches;
  RandomStream random;

  std::vector<double> increments(const NoiseInterval &interval) const;
  void narrow(std::vector<double> &increments, const NoiseInterval &half) const;
  std::vector<double> as_weights(std::vector<double> increments) const;
};

/// The random input of Dean's equation. It is all that its solver shares with the networks.
///
/// A path is defined by one increment for each step of training, whatever is observed of it. A long
/// run merges neighbouring steps, which is an approximation that `halved` refines.
class SharedNoise {
public:
  explicit SharedNoise(const MeanFieldProblem &problem);

  /// Each interval is halved `count` times, but only down to the steps unless `splits_steps`.
  SharedNoise halved(int count, bool splits_steps = false) const;
  bool merges_steps() const { return usual_length > step_length; }

  NoisePath path(std::uint64_t number) const;
  /// The position of the first interval that does not act before `time`.
  std::size_t first_from(double time) const;
  /// The weights of the noise up to `time`, less those of the intervals that have acted. None at
  /// the end of an interval. An observation adds them, and the path goes on without.
  std::optional<std::vector<double>> lag(const NoisePath &path, double time) const;

  std::size_t n_examples;
  double usual_length = 0; ///< The early intervals may be shorter.
  std::vector<NoiseInterval> intervals;

private:
  const MeanFieldProblem &problem;
  BatchSource source;
  double step_length = 0; ///< The learning rate, halved as often as stiffness needs.

  double stiffness() const;
  void require_few_intervals() const;
  void add(NoiseInterval interval, double longest);
};

} // namespace rhoflow
