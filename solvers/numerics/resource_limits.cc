#include "solvers/numerics/resource_limits.h"

#include "solvers/numerics/free_memory.h"

#include <atomic>
#include <chrono>

namespace rhoflow {
namespace {

/// Among ranks, the greatest counts.
enum class Lack { nothing, time, memory };

/// Less is not worth asking the system about, which takes a tenth of a millisecond.
constexpr double least_asked_bytes = 8e6;
constexpr double seconds_between_looks_at_memory = 0.02;

std::atomic<double> deadline = HUGE_VAL;
std::atomic<double> next_look_at_memory = 0;
std::atomic<unsigned> cut_count = 0;
std::atomic<unsigned> n_working_apart = 0;
std::atomic<unsigned> n_breakable = 0;

class CountedScope {
public:
  explicit CountedScope(std::atomic<unsigned> &count) : count(count) { ++count; }
  CountedScope(const CountedScope &) = delete;
  CountedScope &operator=(const CountedScope &) = delete;
  ~CountedScope() { --count; }

private:
  std::atomic<unsigned> &count;
};

double clock_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::optional<std::string> agreed_reason(Lack lack, const Team &team) {
  lack = static_cast<Lack>(static_cast<int>(team.max(static_cast<int>(lack))));
  if (lack == Lack::nothing)
    return std::nullopt;
  ++cut_count;
  return lack == Lack::time ? "the time limit was reached"
                            : "there is not enough free memory to go further";
}

/// What has stopped some work.
Lack past_lack() {
  return TimeLimit::seconds_left() <= 0 ? Lack::time : Lack::memory;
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

TimeLimit::TimeLimit(double seconds, bool may_extend) : earlier_deadline(deadline) {
  const double end = clock_seconds() + seconds;
  deadline = may_extend ? std::max(earlier_deadline, end) : std::min(earlier_deadline, end);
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

std::optional<std::string> why_unaffordable(double bytes) {
  const Team &team = Team::current();
  if (TimeLimit::seconds_left() <= 0)
    return agreed_reason(Lack::time, team);
  const bool fits = bytes < least_asked_bytes || fits_in_memory(bytes, team.n_on_this_machine);
  return agreed_reason(fits ? Lack::nothing : Lack::memory, team);
}

void require_affordable(double bytes) {
  if (const auto reason = why_unaffordable(bytes))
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

void add_within_limits(std::optional<std::string> &shortfall, const std::function<void()> &work) {
  if (const auto cut = cut_short(work); cut && !shortfall)
    shortfall = cut;
}

void work_in(const Team &team, const std::function<void()> &work) {
  const unsigned n_earlier = cut_count;
  {
    const Team::Scope scope(team);
    const CountedScope breakable(n_breakable);
    cut_short(work);
  }
  if (const auto reason =
          agreed_reason(cut_count > n_earlier ? past_lack() : Lack::nothing, Team::current()))
    throw LimitReached(*reason);
}

void break_if_overdue() {
  // The end of a step is a better place to stop, since the state is kept there.
  constexpr double wait_for_step = 0.5;
  if (n_breakable > 0 && std::isfinite(deadline.load()) &&
      TimeLimit::seconds_left() < -wait_for_step)
    check_limits(Team::alone());
}

void work_apart(const std::function<void()> &work) {
  const Team &team = Team::current();
  if (team.is_alone())
    return work();
  Lack lack = Lack::nothing;
  try {
    const CountedScope apart(n_working_apart);
    work();
  } catch (const LimitReached &) {
    lack = past_lack();
  }
  if (const auto reason = agreed_reason(lack, team))
    throw LimitReached(*reason);
}

unsigned n_cuts() {
  return cut_count;
}

} // namespace rhoflow
