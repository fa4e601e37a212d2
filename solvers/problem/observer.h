#pragma once

#include "solvers/problem/frame.h"

#include <chrono>

namespace rhoflow {

class DensityView;
class Journal;

/// Receives what a solver produces on the way. This base class ignores everything.
/// To stop the solver, throw from any of these functions.
class Observer {
public:
  virtual ~Observer() = default;

  /// `fraction` of `task` is done. Any thread may call this.
  virtual void progress(std::string_view /*task*/, double /*fraction*/) {}
  /// A line for the screen and the log.
  virtual void note(const std::string & /*line*/) {}
  /// A line for the log only.
  virtual void detail(const std::string & /*line*/) {}
  /// Time spent; the log adds it up by phase.
  virtual void timing(std::string_view /*phase*/, double /*seconds*/) {}

  /// Whether frames are worth making.
  virtual bool wants_frames() const { return false; }
  /// The next frame of a series such as "solution" or "particles".
  virtual void frame(std::string_view /*series*/, const Frame & /*frame*/) {}

  /// Whether to be shown the density itself, at its full accuracy.
  virtual bool wants_densities() const { return false; }
  /// The view lasts only as long as the call.
  virtual void density(double /*time*/, const DensityView & /*view*/) {}

  /// Where a solver keeps what it needs to resume, if anywhere.
  virtual Journal *journal() { return nullptr; }
};

/// Reports its own lifetime as time spent on a phase.
class PhaseTimer {
public:
  PhaseTimer(Observer &observer, std::string_view phase) : observer(observer), phase(phase) {}
  PhaseTimer(const PhaseTimer &) = delete;
  PhaseTimer &operator=(const PhaseTimer &) = delete;
  ~PhaseTimer() {
    observer.timing(phase, std::chrono::duration<double>(Clock::now() - start).count());
  }

private:
  using Clock = std::chrono::steady_clock;
  Observer &observer;
  std::string_view phase;
  Clock::time_point start = Clock::now();
};

} // namespace rhoflow
