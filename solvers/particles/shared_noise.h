#pragma once

#include "solvers/particles/batch_source.h"

namespace rhoflow {

/// A span of time whose length is the learning rate times 2^level.
struct NoiseInterval {
  int level;
  std::uint64_t index; ///< Among all of its level.
  double length;

  /// When the interval's whole increment acts.
  double centre() const { return (index + 0.5) * length; }
};

/// One path of the noise MF (66): a Brownian motion for each of some inputs that stand for mu.
/// Over an interval it moves a unit z by  -sum of weight * residual(x) * grad h(x, z)  over them.
class NoisePath {
public:
  NoisePath(const MeanFieldProblem &problem, Batch examples, std::uint64_t number);

  /// They add up to zero. Those of an interval are the sums of those of its halves.
  std::vector<double> weights(const NoiseInterval &interval) const;

  Batch examples;

private:
  MiniBatches batches;
  RandomStream random;
};

/// The random input of Dean's equation. It is all that its solver shares with the networks.
class SharedNoise {
public:
  explicit SharedNoise(const MeanFieldProblem &problem);

  NoisePath path(std::uint64_t number) const;
  /// The position of the first interval whose centre is not before `time`.
  std::size_t first_from(double time) const;

  std::size_t n_examples;
  /// Of most intervals. Shorter ones lead up to the output times.
  double usual_length = 0;
  std::vector<NoiseInterval> intervals;

private:
  const MeanFieldProblem &problem;
  BatchSource source;

  double stiffness() const;
  void add(const NoiseInterval &interval);
};

} // namespace rhoflow
