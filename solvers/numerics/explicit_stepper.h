#pragma once

#include "solvers/numerics/dense.h"
#include "solvers/numerics/team.h"

#include <functional>

namespace rhoflow {

struct OdeSystem {
  /// Writes d(state)/dt. It is last called on the state that a step accepts.
  std::function<void(double time, const Vector &state, Vector &rate)> rate;
  /// The size of a step's error, in units of what is allowed.
  std::function<double(const Vector &error)> error_size;
  const Team *team = &Team::alone(); ///< Each of its ranks holds a part of the state.
};

/// Adaptive explicit steps for a large system whose Jacobian has real eigenvalues, as a gradient
/// flow's has. Dormand-Prince 5(4) is cheaper while accuracy limits the step. Once stability does,
/// Runge-Kutta-Chebyshev is, as s stages reach 0.65 s^2 along the real axis. The stepper tries the
/// other method now and then, and keeps the faster.
class ExplicitStepper {
public:
  ExplicitStepper(OdeSystem system, Vector start, double start_time, double max_step = infinity);

  /// Takes one step, not beyond `end`. Returns false if no step is short enough to succeed.
  bool step_towards(double end);
  /// Changes the state at once, and keeps what has been learnt about the steps.
  void jump_by(const Vector &change) {
    current += change;
    evaluate(now, current, current_rate);
  }

  double time() const { return now; }
  const Vector &state() const { return current; }
  const Vector &rate() const { return current_rate; }
  std::size_t n_evaluations() const { return evaluations; }

  template <class Archive>
  void serialize(Archive &archive) {
    archive(now, current, current_rate, evaluations, method, proposed_step, stiffest_direction,
            spectral_radius, radius_age, stint.n_steps_left, stint.mark_time,
            stint.mark_evaluations, pace_to_beat, stint_length);
  }

private:
  enum Method { dormand_prince, chebyshev };

  /// These leave the new state and its rate in `next` and `next_rate`, and return the error's size.
  double try_dormand_prince(double step);
  double try_chebyshev(double step);
  void estimate_spectral_radius();
  void evaluate(double time, const Vector &state, Vector &rate);
  void choose_method();

  OdeSystem system;
  double now;
  double max_step;
  Vector current, current_rate, next, next_rate;
  std::array<Vector, 5> work;
  std::size_t evaluations = 0;

  Method method = dormand_prince;
  std::array<double, 2> proposed_step{};

  Vector stiffest_direction;
  double spectral_radius = 0;
  unsigned radius_age = 0; ///< In steps.

  /// A run of steps with one method. Its pace is measured over its last steps.
  struct Stint {
    unsigned n_steps_left = 12;
    double mark_time = 0;
    std::size_t mark_evaluations = 0;
  } stint;
  std::optional<double> pace_to_beat; ///< Set while the method is on trial.
  unsigned stint_length = 12;
};

} // namespace rhoflow
