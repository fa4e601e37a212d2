#pragma once

#include "solvers/fokker_planck/fields.h"
#include "solvers/fokker_planck/refinement.h"

namespace rhoflow::conforming {

/// One run of a scheme on a level of its own.
class Trial {
public:
  Trial(const Model &model, const Task &task, Mesh mesh, unsigned degree, Budget &budget);

  Level &level() const { return *solution.level; }
  /// Takes the readings at the next output time.
  void record(const Generator &generator, const Vector &u, double time);

  Solution solution;
  Gauges gauges;

private:
  std::size_t n_recorded = 0;
};

struct Stop {
  double time;
  bool is_switch; ///< Otherwise the dynamics go on smoothly.
};

/// The times at which steps through `span` must end, the last of them its own end.
std::vector<Stop> stops_within(const Model &model, Interval span);

/// A scheme whose error is measured and not estimated: it is the distance from a conforming
/// solution, plus the error of that solution.
class MeasuredScheme {
public:
  virtual ~MeasuredScheme() = default;

  /// The conforming solver gets this share of the tolerance.
  Results solve(FokkerPlanckProblem problem, double reference_share);

protected:
  explicit MeasuredScheme(Observer &observer) : observer(observer) {}

  /// The results at the output times of `reference`, which may be some of the problem's.
  virtual Results run(const Task &task, const Refined &reference) = 0;

  struct Measured {
    Results results;
    double excess = 0;   ///< The largest error, in units of what is allowed.
    double distance = 0; ///< The same without the reference's own error.
  };
  /// No step leads to time 0, so the results there are those of the reference.
  Measured measure(const std::vector<Reading> &readings, const Results &reference) const;
  /// Sends the fields to the observer, and adds to the checks.
  void show(Trial &trial);

  Observer &observer;
  double tolerance = 0;

private:
  double share = 1;
  Checks checks;
};

} // namespace rhoflow::conforming
