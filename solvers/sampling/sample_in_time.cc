// A chain's batches, thinning and reported steps all follow from its length, so one that is broken
// off has no statistics. The pace of its first part tells how long a chain there is time for.

#include "solvers/sampling/sample_in_time.h"

#include "solvers/numerics/resource_limits.h"

#include <format>
#include <mutex>

namespace rhoflow {
namespace {

/// The share of the time over which the pace is measured.
constexpr double measured_share = 0.2;
/// The share of the time left that shorter chains are planned to take.
constexpr double planned_share = 0.6;
constexpr std::uint64_t least_timed_steps = 64;

/// Ends the time limit early if the chains are too slow for it.
class Pacemaker : public Observer {
public:
  Pacemaker(Observer &observer, bool keeps_journal)
      : observer(observer), keeps_journal(keeps_journal) {}

  void progress(std::string_view task, double fraction) override {
    observer.progress(task, fraction);
    const std::scoped_lock lock(mutex);
    const Mark now{fraction, TimeLimit::seconds_left()};
    // A resumed run begins with a leap.
    if (!mark)
      mark = now;
    if (now.seconds_left <= 0 || mark->seconds_left - now.seconds_left < window ||
        fraction <= mark->fraction)
      return;
    whole_seconds = (mark->seconds_left - now.seconds_left) / (fraction - mark->fraction);
    mark = now;
    if ((1 - fraction) * whole_seconds > now.seconds_left)
      limit.expire();
  }
  void note(const std::string &line) override { observer.note(line); }
  void detail(const std::string &line) override { observer.detail(line); }
  void timing(std::string_view phase, double seconds) override { observer.timing(phase, seconds); }
  bool wants_frames() const override { return observer.wants_frames(); }
  void frame(std::string_view series, const Frame &frame) override {
    observer.frame(series, frame);
  }
  Journal *journal() override { return keeps_journal ? observer.journal() : nullptr; }

  double whole_seconds = 0; ///< For all steps, at the last pace that was measured.

private:
  struct Mark {
    double fraction;
    double seconds_left;
  };

  Observer &observer;
  bool keeps_journal;
  TimeLimit limit{infinity};
  double window = measured_share * TimeLimit::seconds_left();
  std::mutex mutex;
  std::optional<Mark> mark;
};

Results sample_target(const SamplingProblem &problem, Observer &observer) {
  return std::visit([&](const auto &target) { return sample(problem, target, observer); },
                    problem.target);
}

} // namespace

Results sample_in_time(const SamplingProblem &problem, Observer &observer) {
  if (std::isinf(TimeLimit::seconds_left()))
    return sample_target(problem, observer);
  std::optional<SamplingProblem> shorter;
  for (Results results;;) {
    std::optional<Pacemaker> pacemaker(std::in_place, observer, !shorter);
    const auto cut =
        cut_short([&] { results = sample_target(shorter ? *shorter : problem, *pacemaker); });
    if (!cut && shorter)
      results.shortfall = std::format("the time limit allowed only {} of {} steps{}",
                                      shorter->samplers[0].n_steps, problem.samplers[0].n_steps,
                                      results.shortfall ? ", and " + *results.shortfall : "");
    if (!cut)
      return results;
    const double whole_seconds = Team::current().max(pacemaker->whole_seconds);
    pacemaker.reset();
    const double share =
        planned_share * Team::current().min(TimeLimit::seconds_left()) / whole_seconds;
    if (!(share > 0 && share < 1))
      throw LimitReached(*cut);
    if (!shorter)
      shorter = problem;
    for (Sampler &sampler : shorter->samplers) {
      sampler.n_steps =
          std::max<double>(share * sampler.n_steps, std::min(least_timed_steps, sampler.n_steps));
      sampler.burn_in = std::min(sampler.burn_in, sampler.n_steps / 2);
    }
  }
}

} // namespace rhoflow
