#pragma once

// The user's limit on time, and the machine's on memory. Work looks at them at each step (every
// `Bookmark` does), and a refinement loop ends with its best results when one is reached.
// All ranks call these functions together and get the same answer, unless they say otherwise.

#include "solvers/numerics/team.h"

#include <optional>

namespace rhoflow {

/// The message completes "Tolerance missed: ". It is no `std::runtime_error`, since nothing has
/// failed.
class LimitReached : public std::exception {
public:
  explicit LimitReached(std::string reason) : reason(std::move(reason)) {}
  const char *what() const noexcept override { return reason.c_str(); }

private:
  std::string reason;
};

/// While this lives, work must end within so many seconds of its making.
class TimeLimit {
public:
  explicit TimeLimit(double seconds) : TimeLimit(seconds, false) {}
  TimeLimit(const TimeLimit &) = delete;
  TimeLimit &operator=(const TimeLimit &) = delete;
  ~TimeLimit();

  /// Grants so many seconds even past an earlier limit, to put the results so far in order.
  static TimeLimit overtime(double seconds) { return {seconds, true}; }

  /// Brings the end forward to now. Any thread of any one rank may call it.
  void expire();
  /// By this rank's clock; infinite if there is no limit.
  static double seconds_left();

private:
  TimeLimit(double seconds, bool may_extend);

  double earlier_deadline;
};

/// Why the work that `team` shares must stop now, if it must. It is cheap enough for every step.
std::optional<std::string> limit_reached(const Team &team = Team::current());
/// Throws that as a `LimitReached`.
void check_limits(const Team &team = Team::current());

/// Why work that needs so many more bytes on each rank should not begin, if it should not.
std::optional<std::string> why_unaffordable(double bytes);
/// Throws that as a `LimitReached`.
void require_affordable(double bytes);

/// Does `work`, and returns why a limit or a failed allocation cut it short, if one did.
std::optional<std::string> cut_short(const std::function<void()> &work);

/// The same, for work that adds to results which may have a shortfall already.
void add_within_limits(std::optional<std::string> &shortfall, const std::function<void()> &work);

/// Does `work` with `team` as the current one. If it met a limit on any rank, all throw afterwards,
/// even where it has caught that itself.
void work_in(const Team &team, const std::function<void()> &work);

/// Within `work_in`, throws if the time is up and no step has ended since. It is for long stretches
/// between steps, on any thread, and `parallel_for` calls it.
void break_if_overdue();

/// Does work in which the ranks do not talk. If a limit stops it on any, all throw afterwards.
void work_apart(const std::function<void()> &work);

/// How often a limit has stopped or barred work on this rank. Results found since the count rose
/// may be poorer than those of a free run, so a later run must not take them over.
unsigned n_cuts();

} // namespace rhoflow
