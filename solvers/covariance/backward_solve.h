#pragma once

#include "solvers/covariance/batch_noise.h"
#include "solvers/covariance/observed.h"
#include "solvers/covariance/replay.h"
#include "solvers/liouville/dg_solve.h"

namespace rhoflow {

class Bookmark;

/// A finished forward solve, with all that its linearisation needs.
struct LinearizedRun {
  LinearizedRun(const DgDesign &design, const DgSolution &solution, int level);

  /// The step at which this output time is reached.
  std::size_t step_of(double time) const;
  /// The observed functions on the mesh, for a backward solve from `end`.
  MeshFunctions functions(const Observed &observed, double end);

  const Survey &survey;
  const DgSpace &space;
  const Trajectory &trajectory;
  int level;
  DgOperator advection;
  BatchNoise batch_noise;
  Vector weights;
  Vector start;
  Replay replay;
};

/// The test functions of all output times go backwards together, in one block that is compressed
/// whenever new ones join it. A leg is that block's way from one output time to the one before.
struct BackwardLeg {
  double end;      ///< The output time at which the leg begins, going backwards.
  Matrix observed; ///< The observed functions at `end`, centred, as combinations of the block.
  Matrix later;    ///< The block of the next leg as it arrives at `end`, likewise.
  Matrix sgd;      ///< What the batches add to the block's covariance during the leg.
  Matrix noise;    ///< What the units' own noise adds.
  /// What the mesh damps out of the mean of psi_a psi_b during the leg, if the balance is kept.
  /// With the source S of psi, that mean changes by psi_a S_b + S_a psi_b and by the noise, and no
  /// more.
  Matrix damped;
  ObservedMoments moments;

  /// The integral of response . (smooth function of time) over the leg is the sum over these
  /// times of impulse . function.
  std::vector<double> impulse_times = {};
  std::vector<Matrix> impulses = {};

  /// If everything is kept: the block at `end`, and at each step, earliest first, its responses
  /// and the modes of the output of rho psi.
  Matrix block = {};
  std::vector<Matrix> responses = {};
  std::vector<Matrix> overlaps = {};

  template <class Archive>
  void serialize(Archive &archive) {
    archive(end, observed, later, sgd, noise, damped, moments, impulse_times, impulses, block,
            responses, overlaps);
  }
};

struct Pullback {
  std::vector<BackwardLeg> legs; ///< Earliest first.
  Matrix at_start;               ///< The first leg's block at time 0.
  double n_vector_steps = 0;
  double largest_dropped = 0; ///< By the compression, relative to the functions' sizes.
};

struct BackwardSettings {
  enum class Keeps { covariances, balance, everything };

  double compression; ///< How much of a function's size the block may drop.
  Keeps keeps = Keeps::covariances;
  std::function<void(double)> after_step = [](double) {};
  Bookmark *bookmark = nullptr;
};

/// Below this, the compression cannot tell a function from round-off.
inline constexpr double finest_compression = 1e-7;

Pullback solve_backward(LinearizedRun &run, const MeshFunctions &functions,
                        std::span<const double> times, const BackwardSettings &settings);

/// Replaces `block` by as few orthogonal combinations as keep each column to `accuracy` in the
/// weighted norm, and returns the old columns as combinations of the new.
Matrix compress(Matrix &block, const Vector &weights, double accuracy,
                const Team &team = Team::alone(), double *largest_dropped = nullptr);

} // namespace rhoflow
