#include "solvers/fokker_planck/measured_scheme.h"

#include "solvers/fokker_planck/solver.h"

namespace rhoflow::conforming {

Trial::Trial(const Model &model, const Task &task, Mesh mesh, unsigned degree, Budget &budget)
    : solution(std::make_unique<Level>(model, std::move(mesh), degree, budget),
               {.start = task.start, .watch_time = task.watch_time, .wants_densities = false}),
      gauges(*solution.level) {}

void Trial::record(const Generator &generator, const Vector &u, double time) {
  solution.readings.append_range(gauges.read(generator, u, time));
  Vector masses = generator.masses_of(u);
  solution.worst_mass_defect = std::max(solution.worst_mass_defect, std::abs(masses.sum() - 1));
  const std::size_t n_times = level().model.problem.output_times.size();
  const std::size_t stride = 1 + n_times * std::max<std::size_t>(u.size(), 100'000) / 20'000'001;
  if ((n_times - ++n_recorded) % stride == 0)
    solution.snapshots.push_back({time, generator.time, std::move(masses)});
  double &negative = solution.assessment.worst_negative_mass;
  if (time > 0)
    negative = std::max(negative, negative_mass(*generator.space, generator.density_at_points(u)));
}

std::vector<Stop> stops_within(const Model &model, Interval span) {
  std::vector<Stop> candidates;
  if (model.depends_on_time && span.width() > 0) {
    // A switch on the span's end counts too.
    for (const double time : model.switch_times({span.lower, span.upper * (1 + 1e-12)}))
      candidates.push_back({time, true});
    for (const double time : model.pulse_times(span))
      candidates.push_back({time, false});
  }
  candidates.push_back({span.upper, false});
  std::ranges::sort(candidates, {}, &Stop::time);
  std::vector<Stop> stops;
  for (const Stop &stop : candidates)
    if (stop.time > (stops.empty() ? span.lower : stops.back().time) * (1 + 1e-11))
      stops.push_back(stop);
    else if (!stops.empty())
      stops.back().is_switch |= stop.is_switch;
  if (!stops.empty())
    stops.back().time = span.upper;
  return stops;
}

Results MeasuredScheme::solve(FokkerPlanckProblem problem, double reference_share) {
  tolerance = problem.tolerance.value;
  share = reference_share;
  problem.tolerance.value *= share;
  Results results = solve_fokker_planck(problem, observer, [&](const Task &task, Refined &refined) {
    const auto reference_shortfall = refined.results.shortfall;
    refined.results = run(task, refined);
    if (!refined.results.shortfall &&
        !std::ranges::all_of(refined.results.estimates, &Estimate::meets_tolerance))
      refined.results.shortfall = reference_shortfall;
  });
  if (!checks.table.rows.empty()) {
    observer.note(checks.summary(Model(problem), results));
    results.tables.push_back(checks.table);
  }
  return results;
}

MeasuredScheme::Measured MeasuredScheme::measure(const std::vector<Reading> &readings,
                                                 const Results &reference) const {
  std::map<std::pair<double, std::string_view>, double> values;
  for (const Reading &reading : readings)
    values[{reading.time, reading.quantity}] = reading.value;
  const double reached = readings.empty() ? 0 : readings.back().time;
  Measured measured;
  for (Estimate estimate : reference.estimates) {
    const auto own = values.find({estimate.time, estimate.quantity});
    estimate.allowed = *estimate.allowed / share;
    if (estimate.time > reached)
      measured.excess = measured.distance = infinity;
    if (estimate.time > 0 && own == values.end())
      continue;
    if (estimate.time > 0) {
      const double gap =
          std::isnan(own->second) ? infinity : std::abs(own->second - estimate.value);
      estimate.value = own->second;
      estimate.error += gap;
      measured.distance = std::max(measured.distance, gap / *estimate.allowed);
    }
    measured.excess = std::max(measured.excess, estimate.error / *estimate.allowed);
    measured.results.estimates.push_back(std::move(estimate));
  }
  return measured;
}

void MeasuredScheme::show(Trial &trial) {
  trial.level().budget = Budget(infinity);
  report_fields(trial.solution, checks, observer);
}

} // namespace rhoflow::conforming
