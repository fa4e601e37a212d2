#include "solvers/particles/langevin_check.h"

#include "solvers/analysis/layers.h"
#include "solvers/numerics/resource_limits.h"
#include "solvers/particles/batch_means.h"
#include "solvers/particles/gibbs_law.h"
#include "solvers/particles/path_run.h"

#include <format>

namespace rhoflow {
namespace {

/// A time counts as within reach if this many paths can be taken there.
constexpr double min_paths = 2048;
constexpr double max_paths = 1 << 20;
constexpr double steps_per_coarse_step = PathRun::level_ratio + 1;

enum Stream : std::uint64_t { first_pilot, settling_pilot, scattered_pilot, integral, first_run };

std::array<Columns, 2> on_both_levels(const Columns &points) {
  return {points, points};
}

/// Random picks among `points`.
Columns picked(const Columns &points, std::span<const double> fractions) {
  Columns picks(points.size());
  for (std::size_t axis = 0; axis < points.size(); ++axis)
    for (const double fraction : fractions)
      picks[axis].push_back(points[axis][static_cast<std::size_t>(fraction * points[0].size())]);
  return picks;
}

class Check {
public:
  Check(const FokkerPlanckProblem &problem, Observer &observer, double budget)
      : problem(problem), observer(observer), langevin(problem), measures(langevin),
        budget(budget) {
    if (const auto *density = std::get_if<Formula>(&problem.start))
      start_sampler.emplace(problem.mesh ? positive_part(*density) : *density,
                            langevin.region->bounding_box(0));
  }

  Results run() {
    std::vector<double> times = problem.output_times;
    const bool has_infinity = std::erase(times, infinity) > 0;
    if (has_infinity && !times.empty())
      budget /= 2;
    if (!times.empty())
      check_finite_times(thinned(times));
    if (has_infinity && !(measures.exits.empty() ? check_stationary_state() : check_exits()))
      observer.note("The particles skip t = inf: they do not get there within their budget.");
    return results;
  }

private:
  Columns starting_points(const RandomStream &random, std::size_t n) const {
    if (start_sampler)
      return draw_inside(*start_sampler, *langevin.region, random, n);
    Columns points;
    for (const double x : std::get<Point>(problem.start))
      points.emplace_back(n, x);
    return points;
  }

  PathRun run_from_start() const {
    return {[this](const RandomStream &random, std::size_t n) {
              return on_both_levels(starting_points(random, n));
            },
            {}};
  }

  Pilot pilot(Stream stream, const std::optional<Columns> &points = {}) const {
    const RandomStream random{problem.particles.seed, stream};
    return {langevin, points ? *points : starting_points(random, Pilot::n_paths), random,
            budget / (2 * min_paths * steps_per_coarse_step * langevin.cost())};
  }

  /// Evenly chosen times, few enough that measuring at them leaves time and memory for the steps.
  std::vector<double> thinned(const std::vector<double> &times) const {
    const std::size_t n =
        std::min<double>(times.size(), std::clamp(2e4 / measures.cost(), 4., 500.));
    std::vector<double> kept;
    for (std::size_t k = 1; k <= n; ++k)
      kept.push_back(times[k * times.size() / n - 1]);
    if (n < times.size())
      observer.note(std::format("The particles check {} of the {} finite times.", n, times.size()));
    return kept;
  }

  /// Whether the drift has a spike that steps leap over, as at a steep ramp in the potential. Both
  /// levels would miss it alike, so their difference would not show the bias.
  bool leaps_over_layers(const PathRun &run) const {
    // The paths stay within a few spreads of their start, and a step is a small part of one.
    constexpr double reach = 8;
    constexpr double stride = 0.03;
    const Columns starts = starting_points({}, Pilot::n_paths);
    Box box = langevin.region->bounding_box(0);
    std::vector<double> spacing;
    for (unsigned axis = 0; axis < langevin.dimension(); ++axis) {
      double spread = 0;
      for (const Leg &leg : run.legs)
        spread = std::max(spread, leg.stage.spread[axis]);
      const auto [least, greatest] = std::ranges::minmax(starts[axis]);
      box[axis] = {std::max(box[axis].lower, least - reach * spread),
                   std::min(box[axis].upper, greatest + reach * spread)};
      spacing.push_back(stride * spread);
    }
    box.push_back({0, run.legs.back().stage.span.upper});
    spacing.push_back(0);
    for (unsigned axis = 0; axis < langevin.dimension(); ++axis) {
      const Tape drift(langevin.drift[axis]);
      const Tape diffusion(problem.diffusion[axis * (langevin.dimension() + 1)]);
      for (const Layer &layer : find_layers({&langevin.drift[axis], 1}, box, spacing).found)
        if (bounds(drift, layer.hull).width() * spacing[axis] > bounds(diffusion, layer.hull).upper)
          return true;
    }
    return false;
  }

  /// Chooses the step and the number of paths so that bias and noise come out alike, and runs.
  /// `work` counts the pilot's steps for one path.
  void follow(PathRun run, double work, double allowance) {
    if (work > 0 && leaps_over_layers(run))
      return observer.note(
          std::format("The particles skip the times up to t = {:g}: the drift has a layer that is "
                      "thinner than their steps.",
                      *run.legs.back().output_time));
    constexpr double cost_of_start = 400;
    double measuring = cost_of_start;
    for (const Leg &leg : run.legs)
      measuring += 2 * measures.cost() *
                   (leg.share_of_average > 0 ? leg.stage.n_steps : leg.output_time.has_value());
    const double stepping = work * steps_per_coarse_step * langevin.cost();
    const auto affordable = [&] { return allowance / (measuring + run.refinement * stepping); };
    // At the pilot's steps, the levels differ by about a fortieth of a standard deviation.
    const bool is_random = start_sampler || !langevin.noisy_axes.empty();
    while (work > 0 && affordable() > 2 * min_paths &&
           (!is_random || run.refinement < 0.025 * std::sqrt(affordable())))
      ++run.refinement;
    const double n_paths = problem.particles.count.value_or(std::min(affordable(), max_paths));
    run.paths_per_batch = std::ceil(n_paths / PathTally::n_batches);
    run.random = {problem.particles.seed, next_stream++};

    observer.detail(std::format(
        "Particles for t = {:g}: {} paths of about {:.0f} steps", *run.legs.back().output_time,
        run.paths_per_batch * PathTally::n_batches, work * run.refinement * PathRun::level_ratio));
    for (const Estimate &estimate : run.follow(measures, observer))
      results.estimates.push_back(estimate);
  }

  void follow_to_infinity(PathRun &run, double work) {
    run.legs.at(run.legs.size() - 1).output_time = infinity;
    follow(run, work, budget);
  }

  /// Times of very different cost get runs of their own, so that the early ones stay sharp.
  void check_finite_times(const std::vector<double> &times) {
    Pilot ahead = pilot(first_pilot);
    std::vector<std::size_t> last_stages;
    for (const double time : times) {
      if (!ahead.advance_to(time)) {
        observer.note(std::format("The particles skip t = {:g}{}: they get to t = {:.3g} only, "
                                  "within their budget.",
                                  time, time < times.back() ? " and later" : "", ahead.time()));
        break;
      }
      last_stages.push_back(ahead.stages.size() - 1);
    }
    const auto work_until = [&](std::size_t k) { return ahead.stages[last_stages[k]].work; };
    std::vector<std::size_t> group_ends;
    for (std::size_t k = last_stages.size(); k-- > 0;)
      if (group_ends.empty() || (group_ends.size() == 1 && work_until(k) > 0 &&
                                 16 * work_until(k) < work_until(group_ends[0])))
        group_ends.insert(group_ends.begin(), k);

    std::size_t next = 0;
    for (const std::size_t last : group_ends) {
      PathRun run = run_from_start();
      for (std::size_t stage = 0; stage <= last_stages[last]; ++stage)
        run.legs.push_back({ahead.stages[stage]});
      for (; next <= last; ++next)
        run.legs[last_stages[next]].output_time = times[next];
      follow(run, work_until(last), budget / group_ends.size());
    }
  }

  bool check_exits() {
    Pilot ahead = pilot(settling_pilot);
    if (!ahead.advance_until_absorbed())
      return false;
    PathRun run = run_from_start();
    for (const Stage &stage : ahead.stages)
      run.legs.push_back({stage});
    // A path is dropped only once it is absorbed on both levels, and a block when all are.
    follow_to_infinity(run, 1.5 * ahead.work());
    return true;
  }

  bool check_stationary_state() {
    if (langevin.depends_on_time() && !problem.period)
      return false;
    return check_gibbs_state() || check_settled_paths();
  }

  /// Paths may never cross the barriers of a gradient flow, but its stationary law is known.
  bool check_gibbs_state() {
    const auto is_periodic = [](const AxisWalls &axis) {
      return axis.lower.kind == WallKind::periodic;
    };
    const auto is_zero = [](const Formula &formula) { return formula.equals(0); };
    if (!(problem.temperature > 0) || problem.mesh || langevin.depends_on_time() ||
        problem.potential.depends_on(problem.dimension()) ||
        std::ranges::any_of(problem.walls, is_periodic) ||
        !std::ranges::all_of(problem.force, is_zero))
      return false;
    try {
      const GibbsLaw law(problem.potential, *problem.temperature, langevin.region->bounding_box(0),
                         point_at(starting_points({}, 1), 0));
      const auto draw = [&](const RandomStream &random, std::size_t n) {
        return on_both_levels(draw_inside(law.sampler, *langevin.region, random, n));
      };
      const Stage no_steps{{0, 0}, 0, 0, spread_of(draw({}, Pilot::n_paths)[fine])};
      follow({draw, {{no_steps, infinity}}}, 0, budget / 4);
      add_free_energy(law);
      return true;
    } catch (const FormulaError &error) {
      observer.detail(std::format("No exact draws from the Gibbs law: {}", error.what()));
      return false;
    }
  }

  /// -temperature log Z.
  void add_free_energy(const GibbsLaw &law) {
    std::vector<double> integrals(PathTally::n_batches);
    for (std::size_t batch = 0; batch < integrals.size(); ++batch)
      integrals[batch] = law.sampler.integral({problem.particles.seed, integral, batch}, 16'384);
    const BatchMean z(integrals);
    results.estimates.push_back(
        {"free_energy", infinity, law.least_potential - *problem.temperature * std::log(z.mean),
         *problem.temperature * std::max(z.cautious_error() / z.mean, 1e-9)});
  }

  /// A time average. The coarse level begins from scattered points, so that any memory of the start
  /// shows in the difference between the levels.
  bool check_settled_paths() {
    Pilot own = pilot(settling_pilot);
    const auto own_lag = own.settle();
    if (!own_lag)
      return false;
    Pilot scattered = pilot(scattered_pilot, own.scattered_points());
    const auto scattered_lag = scattered.settle();
    if (!scattered_lag)
      return false;

    const std::array<Columns, 2> settled{own.points(), scattered.points()};
    Pilot ahead = pilot(first_pilot, own.points());
    // Scattered points may be slow merely because they have far to come.
    const double lag = std::clamp(*scattered_lag, *own_lag, 4 * *own_lag);
    if (!ahead.advance_to(lag) || !ahead.advance_to(3 * lag))
      return false;
    PathRun run{[&](const RandomStream &random, std::size_t n) {
                  std::vector<double> fractions(n);
                  random.uniform(0, fractions);
                  return std::array{picked(settled[fine], fractions),
                                    picked(settled[coarse], fractions)};
                },
                {}};
    for (const Stage &stage : ahead.stages)
      run.legs.push_back({stage, {}, stage.span.lower < lag ? 0 : stage.span.width() / (2 * lag)});
    follow_to_infinity(run, ahead.work());
    return true;
  }

  const FokkerPlanckProblem &problem;
  Observer &observer;
  Langevin langevin;
  PathMeasures measures;
  double budget; ///< For the finite times, and as much again for the infinite one.
  std::optional<DensitySampler> start_sampler;
  std::uint64_t next_stream = first_run;
  Results results;
};

} // namespace

Results langevin_check(const FokkerPlanckProblem &problem, Observer &observer, double budget) {
  if (!problem.particles.enabled())
    return {};
  check_limits();
  const PhaseTimer timer(observer, "cross-check");
  try {
    return Check(problem, observer, budget).run();
  } catch (const FormulaError &error) {
    observer.note(std::format("The particles cannot start: {}.", error.what()));
    return {};
  }
}

} // namespace rhoflow
