#pragma once

#include "solvers/covariance/batch_noise.h"
#include "solvers/covariance/replay.h"
#include "solvers/liouville/dg_solve.h"

namespace rhoflow {

class Bookmark;

/// The functions of z whose covariance is sought: the problem's averages, then c phi(x, y) for
/// each of `inputs`.
struct Observed {
  const MeanFieldModel &model;
  Matrix inputs;

  Index size() const { return model.averages.size() + inputs.rows(); }
  /// A column for each function.
  Matrix on(const DgSpace &space) const;
  Matrix at(const PointsView &points) const;
};

/// A finished forward solve, with all that its linearisation needs.
struct LinearizedRun {
  LinearizedRun(const DgDesign &design, const DgSolution &solution, int level);

  /// The step at which this output time is reached.
  std::size_t step_of(double time) const;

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
  Matrix observed; ///< The observed functions at `end`, as combinations of the block.
  Matrix later;    ///< The block of the next leg as it arrives at `end`, likewise.
  Matrix sgd;      ///< What the batches add to the block's covariance during the leg.
  Matrix noise;    ///< What the units' own noise adds.

  /// The integral of response . (smooth function of time) over the leg is the sum over these
  /// times of impulse . function.
  std::vector<double> impulse_times = {};
  std::vector<Matrix> impulses = {};
  std::vector<Matrix> responses = {}; ///< At each step, earliest first, if asked for.

  template <class Archive>
  void serialize(Archive &archive) {
    archive(end, observed, later, sgd, noise, impulse_times, impulses, responses);
  }
};

struct Pullback {
  std::vector<BackwardLeg> legs; ///< Earliest first.
  Matrix at_start;               ///< The first leg's block at time 0.
  double n_vector_steps = 0;
};

Pullback solve_backward(LinearizedRun &run, const Observed &observed, std::span<const double> times,
                        bool keeps_responses, const std::function<void(double)> &after_step,
                        Bookmark *bookmark = nullptr);

/// Replaces `block` by as few orthogonal combinations as keep each column to `accuracy` in the
/// weighted norm, and returns the old columns as combinations of the new.
Matrix compress(Matrix &block, const Vector &weights, double accuracy,
                const Team &team = Team::alone());

} // namespace rhoflow
