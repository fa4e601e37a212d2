#include "solvers/studies/measurement.h"

#include "solvers/studies/archived_results.h"
#include "solvers/studies/stopwatch.h"
#include "solvers/studies/study.h"

namespace rhoflow {
namespace {

class DensityCollector : public InnerRunObserver {
public:
  DensityCollector(Observer &study, const MeasurementTask &task, const std::vector<double> &times,
                   Measurement &measurement)
      : InnerRunObserver(study), task(task), picker(times, 4), measurement(measurement) {}

  bool wants_densities() const override { return task.keeps_densities || !task.earlier.empty(); }
  void density(double time, const DensityView &view) override {
    const Stopwatch stopwatch;
    if (picker.takes(time) && task.keeps_densities)
      measurement.densities.push_back(DensitySample::of(time, view));
    compare_with_earlier(time, view);
    measurement.seconds -= stopwatch.seconds();
  }

private:
  /// A density with much negative mass is itself unresolved, and nothing to measure against.
  void compare_with_earlier(double time, const DensityView &view) {
    constexpr double max_negative_mass = 1e-3;
    std::vector<Measurement::Distance> distances;
    double negative_mass = 0; // By the finest rule, which comes last.
    for (std::size_t run = 0; run < task.earlier.size(); ++run)
      for (const DensitySample &sample : task.earlier[run].densities)
        if (sample.time == time) {
          const auto values = view.at(sample.points);
          distances.push_back({run, time, distance_between(sample, values)});
          negative_mass = 0;
          for (std::size_t i = 0; i < values.size(); ++i)
            negative_mass -= sample.weights[i] * std::min(values[i], 0.0);
        }
    if (negative_mass <= max_negative_mass)
      measurement.distances.append_range(distances);
  }

  const MeasurementTask &task;
  TimePicker picker;
  Measurement &measurement;
};

/// Each quantity's last estimate, without the diagnostics, which have no limit to converge to.
std::vector<Estimate> sampled_estimates(const std::vector<Estimate> &all) {
  std::vector<Estimate> last;
  for (Estimate estimate : all) {
    const auto is_named = [&](std::string_view start) {
      return estimate.quantity.starts_with(start);
    };
    if (std::ranges::any_of(std::array{"r_hat", "effective_sample_size",
                                       "bulk_effective_sample_size", "tail_effective_sample_size",
                                       "acceptance_rate", "step_size", "ula_bias_"},
                            is_named))
      continue;
    // A study measures the bias itself, and must know the noise alone.
    if (const auto bias =
            std::ranges::find(all, "ula_bias_" + estimate.quantity, &Estimate::quantity);
        bias != all.end())
      estimate.error = bias->error;
    std::erase_if(last,
                  [&](const Estimate &earlier) { return earlier.quantity == estimate.quantity; });
    estimate.time = infinity;
    last.push_back(estimate);
  }
  return last;
}

Measurement measure_afresh(const ParameterFile &file, const MeasurementTask &task,
                           Observer &study) {
  using enum ConvergencePlan::Measured;
  Measurement measurement;
  const auto failure = failure_of(file, [&] {
    check_limits();
    const unsigned n_earlier_cuts = n_cuts();
    const auto problem = read_study(file);
    std::vector<double> times = problem->scene().output_times;
    // The error at time 0 is only that of representing the start.
    if (times.size() > 1)
      std::erase(times, 0);
    DensityCollector collector(study, task, times, measurement);
    const Stopwatch stopwatch;
    Results results =
        task.measured == cross_check ? problem->cross_check(collector) : problem->solve(collector);
    measurement.seconds += stopwatch.seconds();
    std::erase_if(results.estimates, [](const Estimate &one) { return !std::isfinite(one.value); });
    // Results that a limit has cut short are not those of the level that was asked for.
    if (results.estimates.empty() || n_cuts() > n_earlier_cuts)
      throw std::runtime_error(results.shortfall.value_or(
          results.estimates.empty() ? "it gave no results" : "it was cut short"));
    measurement.estimates =
        task.measured == sampler ? sampled_estimates(results.estimates) : results.estimates;
    measurement.resolution = results.resolution;
  });
  return failure ? Measurement{.failure = failure} : std::move(measurement);
}

} // namespace

Measurement measure(const ParameterFile &file, const MeasurementTask &task, Observer &study) {
  const std::string name = run_name(file) + ", after " + std::to_string(task.earlier.size()) +
                           ", of kind " + std::to_string(static_cast<int>(task.measured));
  Measurement measurement;
  const unsigned n_earlier_cuts = n_cuts();
  // A bookmark that stayed open would be waited for at each checkpoint.
  if (!Bookmark(study.journal(), name).recall(measurement)) {
    // A density is compared whole, so each rank does the run by itself.
    const Team::Scope by_itself(Team::alone());
    const Journal::Chapter chapter(study.journal(), name);
    measurement = measure_afresh(file, task, study);
  }
  if (!Team::current().any(n_cuts() > n_earlier_cuts))
    Bookmark(study.journal(), name).finish(measurement);
  else if (!measurement.failure)
    measurement = {.failure = "it was cut short on another rank"};
  return measurement;
}

} // namespace rhoflow
