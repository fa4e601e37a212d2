#pragma once

#include "solvers/fokker_planck/assessment.h"
#include "solvers/fokker_planck/spectrum.h"
#include "solvers/fokker_planck/start.h"

namespace rhoflow {
class Journal;
}

namespace rhoflow::conforming {

/// The masses on the nodes and the exits at an output time.
struct Snapshot {
  double time;
  double dynamics_time; ///< Finite even for the stationary state.
  Vector masses;
  Columns mean_current = {}; ///< At each point, if the masses are a mean over a cycle.

  template <class Archive>
  void serialize(Archive &archive) {
    archive(time, dynamics_time, masses, mean_current);
  }
};

/// What to compute on a level, beyond the problem's output times.
struct Task {
  const Start &start;
  double watch_time;
  Continuum continuum = {};
  bool wants_densities = true;
};

/// All results on one level.
struct Solution {
  /// If the solve stalls, the readings up to then are kept.
  Solution(std::unique_ptr<Level> any_level, const Task &task, Journal *journal = nullptr);

  /// A bound on the share of the mass that is misplaced because `time` was reached by solving for a
  /// limit or by skipping periods.
  double iteration_error(double time) const;

  std::unique_ptr<Level> level;
  Form form = Form::conservative;
  Form mode_form = Form::conservative;
  std::vector<Reading> readings;
  std::vector<Snapshot> snapshots; ///< At each output time, or at a sample of very many.
  std::vector<Mode> modes;
  Assessment assessment;
  double worst_mass_defect = 0;
  /// The part of the assessment's leak that the limit of long times causes.
  double limit_leak = 0;
  /// The last output time up to which the box held nearly all the mass.
  double contained_until = -1;
  std::vector<double> iteration_errors; ///< For each output time, and one for later times.
  std::optional<std::string> stall;
  bool is_out_of_reach = false; ///< Whether the stall would recur on any finer mesh.
};

} // namespace rhoflow::conforming
