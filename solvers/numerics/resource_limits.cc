#include "solvers/numerics/resource_limits.h"

#include "solvers/numerics/free_memory.h"

#include <atomic>
#include <chrono>

namespace rhoflow {
namespace {

/// Among ranks, the greatest counts.
enum class Lack { nothing, time_for_more, time, memory };

/// Less is not worth asking the system about, which takes a tenth of a millisecond.
constexpr double least_asked_bytes = 8e6;
constexpr double seconds_between_looks_at_memory = 0.02;

std::atomic<double> deadline = HUGE_VAL;
std::atomic<double> next_look_at_memory = 0;
std::atomic<unsigned> cut_count = 0;
std::atomic<unsigned> n_working_apart = 0;

double clock_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::optional<std::string> agreed_reason(Lack lack, const Team &team) {
  lack = static_cast<Lack>(static_cast<int>(team.max(static_cast<int>(lack))));
  if (lack == Lack::nothing)
    return std::nullopt;
  ++cut_count;
  return lack == Lack::memory ? "there is not enough free memory to go further"
         : lack == Lack::time ? "the time limit was reached"
                              : "going further would pass the time limit";
}

Lack present_lack() {
  const double now = clock_seconds();
  if (now >= deadline)
    return Lack::time;
  if (now < next_look_at_memory)
    return Lack::nothing;
  next_look_at_memory = now + seconds_between_looks_at_memory;
  return is_memory_short() ? Lack::memory : Lack::nothing;
}

} // namespace

TimeLimit::TimeLimit(double seconds) : earlier_deadline(deadline) {
  deadline = std::min(earlier_deadline, clock_seconds() + seconds);
}

TimeLimit::~TimeLimit() {
  deadline = earlier_deadline;
}

void TimeLimit::expire() {
  deadline = clock_seconds();
}

double TimeLimit::seconds_left() {
  return deadline - clock_seconds();
}

std::optional<std::string> limit_reached(const Team &team) {
  // A rank must not stop by itself where the others will wait for it. Asking them costs a
  // reduction at each step, which is paid only for a time limit.
  const bool may_stop = team.is_alone() ? Team::current().is_alone() || n_working_apart > 0
                                        : std::isfinite(deadline.load());
  return may_stop ? agreed_reason(present_lack(), team) : std::nullopt;
}

void check_limits(const Team &team) {
  if (const auto reason = limit_reached(team))
    throw LimitReached(*reason);
}

std::optional<std::string> why_unaffordable(const Cost &cost) {
  const Team &team = Team::current();
  const double left = TimeLimit::seconds_left();
  if (cost.bytes > least_asked_bytes && !fits_in_memory(cost.bytes, team.n_on_this_machine))
    return agreed_reason(Lack::memory, team);
  return agreed_reason(
      left <= 0 ? Lack::time : (cost.seconds > left ? Lack::time_for_more : Lack::nothing), team);
}

void require_affordable(const Cost &cost) {
  if (const auto reason = why_unaffordable(cost))
    throw LimitReached(*reason);
}

std::optional<std::string> cut_short(const std::function<void()> &work) {
  try {
    work();
    return std::nullopt;
  } catch (const LimitReached &limit) {
    return limit.what();
  } catch (const std::bad_alloc &) {
    // The other ranks would not know, and would wait for this one.
    if (!Team::current().is_alone())
      throw;
    return agreed_reason(Lack::memory, Team::alone());
  }
}

void work_apart(const std::function<void()> &work) {
  const Team &team = Team::current();
  if (team.is_alone())
    return work();
  Lack lack = Lack::nothing;
  ++n_working_apart;
  try {
    work();
  } catch (const LimitReached &) {
    lack = TimeLimit::seconds_left() <= 0 ? Lack::time : Lack::memory;
  } catch (...) {
    --n_working_apart;
    throw;
  }
  --n_working_apart;
  if (const auto reason = agreed_reason(lack, team))
    throw LimitReached(*reason);
}

unsigned n_cuts() {
  return cut_count;
}

} // namespace rhoflow
