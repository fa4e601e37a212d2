#include "solvers/covariance/solve.h"

#include "solvers/analysis/constant_term.h"
#include "solvers/covariance/level_findings.h"
#include "solvers/covariance/pictures.h"
#include "solvers/covariance/variance_tolerance.h"
#include "solvers/liouville/solve.h"
#include "solvers/numerics/bookmark.h"
#include "solvers/numerics/resource_limits.h"

#include <format>
#include <ranges>

namespace rhoflow {
namespace {

/// Modelled work of one level, as in `Ladder`: the most, the most when far from the tolerance, and
/// the most that is spent on variances far below their peak.
constexpr double max_work = 1e11;
constexpr double max_hopeless_work = 2e10;
constexpr double max_optional_work = 5e9;
constexpr double max_block_values = 1e8;
constexpr double max_direct_unknowns = 2500;

class CovarianceLadder {
public:
  /// `survey` gives the meshes, and `model` the functions to observe.
  CovarianceLadder(const Survey &survey, const MeanFieldModel &model, const Results &means,
                   Observer &observer)
      : design(survey), problem(model.problem), means(means), observer(observer),
        observed(model, model.probes), tolerance(observed), kinds(tolerance.kinds),
        moments(survey.n_times()) {}

  void run() {
    for (int level = 0; level < (problem.discretization.cells.empty() ? 20 : 3); ++level) {
      const std::vector<std::size_t> open = worth_refining(level);
      if (open.empty())
        return;
      // A step of the backward solve holds several blocks of test functions.
      constexpr double n_blocks = 4;
      require_affordable(n_blocks * sizeof(double) * resolution(level).n_unknowns() * block_size /
                         Team::current().size);
      climb(level, open);
    }
  }

  /// Each time's variances follow its means.
  std::vector<Estimate> all_estimates() const {
    std::vector<Estimate> estimates;
    auto mean = means.estimates.begin();
    for (std::size_t i = 0; i < moments.size(); ++i) {
      for (; mean != means.estimates.end() && mean->time <= problem.output_times[i]; ++mean)
        estimates.push_back(*mean);
      for (const bool of_sgd : sources_of(problem.fluctuations))
        if (const VarianceEstimate &best = moments[i].best(of_sgd); best.is_known()) {
          const Vector errors = best.error + tolerance.lasting_errors(best.value);
          const Vector allowed_now = allowed(i, of_sgd, least_share_of_peak);
          for (const auto &[name, row, column] : problem.covariance_entries(of_sgd))
            estimates.push_back({name, problem.output_times[i], best.value(row, column),
                                 errors[kinds.of(row)], allowed_now[kinds.of(row)]});
        }
    }
    estimates.insert(estimates.end(), mean, means.estimates.end());
    return estimates;
  }

  std::optional<std::string> shortfall() const {
    for (std::size_t i = 0; i < moments.size(); ++i)
      if (!(excess(i, least_share_of_peak) <= 1))
        return std::format(
            "at t = {:g} the variances need a finer mesh than {}", problem.output_times[i],
            problem.discretization.cells.empty() ? "the limits allow" : "Discretization/Cells");
    for (std::size_t i = 0; i < moments.size(); ++i)
      for (const bool of_sgd : sources_of(problem.fluctuations)) {
        const VarianceEstimate &best = moments[i].best(of_sgd);
        const Vector shares = (best.error + tolerance.lasting_errors(best.value))
                                  .cwiseQuotient(allowed(i, of_sgd, least_share_of_peak));
        if (Index kind = 0; shares.maxCoeff(&kind) > 1)
          return tolerance.lasting_cause(kind);
      }
    return std::nullopt;
  }

  DgDesign design;

private:
  Vector allowed(std::size_t time, bool of_sgd, double share_of_peak) const {
    Vector sizes = kinds.largest(moments[time].best(of_sgd).value);
    for (const VariancesAtTime &other : moments)
      if (other.best(of_sgd).is_known())
        sizes = sizes.cwiseMax(share_of_peak * kinds.largest(other.best(of_sgd).value));
    return tolerance.allowed(sizes);
  }

  /// How far the errors that refinement can lessen are above what is allowed, or worth reaching.
  double excess(std::size_t time, double share_of_peak) const {
    double largest = 0;
    for (const bool of_sgd : sources_of(problem.fluctuations)) {
      const VarianceEstimate &best = moments[time].best(of_sgd);
      if (!best.is_known() || !best.error.allFinite())
        return infinity;
      const Vector lasting = tolerance.lasting_errors(best.value);
      const Vector aim = (allowed(time, of_sgd, share_of_peak) - lasting).cwiseMax(lasting);
      largest = std::max(largest, best.error.cwiseQuotient(aim).maxCoeff());
    }
    return largest;
  }

  DgResolution resolution(int level) const {
    const bool is_direct = problem.fluctuations.is_direct;
    const unsigned degree =
        problem.discretization.degree.value_or(is_direct ? 5 - problem.dimension() : 4);
    DgResolution chosen =
        design.resolution(degree, level - (is_direct ? 2 * problem.dimension() - 2 : 0));
    // A mesh that the user fixed is the last of three.
    for (std::size_t axis = 0; axis < problem.discretization.cells.size(); ++axis)
      chosen.cells[axis] = std::ceil(problem.discretization.cells[axis] * std::pow(1.5, level - 2));
    chosen.margin = 0.01 + 0.01 * level;
    chosen.step_factor = std::pow(0.7, level);
    chosen.is_linearized = true;
    chosen.is_shared = !is_direct;
    return chosen;
  }

  /// The output times that miss the tolerance, and that this level can afford.
  std::vector<std::size_t> worth_refining(int level) const {
    const DgResolution next = resolution(level);
    const double n_vectors = problem.fluctuations.is_direct ? 10 * next.n_unknowns() : block_size;
    if (problem.fluctuations.is_direct
            ? next.n_unknowns() > max_direct_unknowns
            : next.n_unknowns() * (block_size + observed.size()) > for_all_ranks(max_block_values))
      return {};
    const auto &surveyed = design.survey.trajectory.history.times;
    std::vector<std::size_t> open;
    for (std::size_t i = 0; i < moments.size(); ++i) {
      const double share =
          1.0 * (std::ranges::upper_bound(surveyed, problem.output_times[i]) - surveyed.begin()) /
          surveyed.size();
      const double work = design.work(next) * share * (2 + 3 * n_vectors);
      const double needed = excess(i, least_share_of_peak);
      const double limit = level < 3 || needed < 6 ? for_all_ranks(max_work) : max_hopeless_work;
      if ((needed > 1 && work <= limit) || (excess(i, 0) > 1 && work <= max_optional_work))
        open.push_back(i);
    }
    return open;
  }

  /// A mesh that gets the means wrong has forgotten something, whatever its neighbours say. The
  /// loss and the outputs tell of all kinds, and an average of its own.
  Vector distrust(const Trajectory &forward, const ObservedMoments &on_mesh, std::size_t time,
                  std::span<const Index> trusted_averages) const {
    const auto miss = [&](const std::string &name, double value) {
      const Estimate *mean = means.find(name, problem.output_times[time]);
      return mean ? (std::abs(value - mean->value) - 2 * mean->error) * problem.tolerance.value /
                        *mean->allowed
                  : 0;
    };
    double worst = 0;
    for (Index k = 0; const std::string &name : design.survey.model.problem.quantities())
      worst = std::max(worst, miss(name, forward.values[time][k++]));
    Vector shares = Vector::Constant(kinds.size(), worst);
    for (Index k = 0; k < kinds.n_averages; ++k)
      if (!std::ranges::contains(trusted_averages, k))
        shares[k] = std::max(worst, miss(problem.observables.averages[k].name, on_mesh.means[k]));
    return shares;
  }

  LevelFindings solve_level(LinearizedRun &run, std::span<const double> times, bool is_resolved,
                            Bookmark &bookmark, const std::function<void(double)> &after_step) {
    const MeshFunctions functions = run.functions(observed, times.back());
    const bool is_first = compression.errors.size() == 0;
    if (is_first) {
      tolerance.measure(run, functions);
      compression.errors.setZero(kinds.size());
    }
    LevelFindings found;
    for (Index k = 0; k < kinds.n_averages; ++k)
      if (functions.is_rough(k))
        found.rough_averages.push_back(k);
    if (problem.fluctuations.is_direct) {
      found.on_mesh = covariances_directly(run, functions, times);
      return found;
    }

    using enum BackwardSettings::Keeps;
    const bool is_rough = problem.fluctuations.from_start && !found.rough_averages.empty();
    const BackwardSettings settings{compression.accuracy * std::pow(0.7, run.level),
                                    is_rough ? balance : covariances, after_step,
                                    is_first ? nullptr : &bookmark};
    const Pullback pullback = is_first
                                  ? compression.measure(run, functions, times, settings, tolerance)
                                  : solve_backward(run, functions, times, settings);
    block_size = std::max(1.0, pullback.n_vector_steps / run.trajectory.history.times.size());
    found.on_mesh = covariances_on_mesh(run, pullback);
    if (problem.fluctuations.from_start && problem.noise.temperature == 0 &&
        (!is_resolved || is_rough))
      found.along_paths = covariances_along_paths(run, observed, pullback,
                                                  (problem.dimension() == 2 ? 49152 : 16384) *
                                                      std::pow(1.4, std::min(run.level, 8)));
    return found;
  }

  void climb(int level, std::vector<std::size_t> open) {
    const Survey &survey = design.survey;
    const DgResolution current = resolution(level);
    const double end = problem.output_times[open.back()];
    const std::string task = std::format("Variances with {:.0f} unknowns", current.n_unknowns());
    const double accuracy =
        std::max(1e-13, 1e-2 * problem.fluctuations.tolerance / (1 << level / 2 * 2));
    const DgSolution solution = solve_dg(
        design, current, survey.modes(accuracy), infinity, open.back() + 1,
        [&](double time) { observer.progress(task, 0.1 * time / end); }, observer.journal());
    std::erase_if(open, [&](std::size_t i) { return i >= solution.trajectory.values.size(); });
    if (open.empty())
      return;
    std::vector<double> times(open.size());
    std::ranges::transform(open, times.begin(),
                           [&](std::size_t i) { return problem.output_times[i]; });
    const auto is_resolved = [&](std::size_t time) {
      return !survey.model.has_switches() &&
             std::ranges::max(std::span(solution.negative_mass).first(time + 1)) <=
                 max_resolved_negative_mass;
    };

    LevelFindings found;
    Bookmark bookmark(observer.journal(),
                      std::format("centred variances {}, {}, {} lanes", level,
                                  current.description(), solution.space->n_lanes),
                      *solution.space->team);
    if (!bookmark.recall(found, block_size, tolerance, compression)) {
      LinearizedRun run(design, solution, level);
      found = solve_level(run, times, is_resolved(open.back()), bookmark,
                          [&](double time) { observer.progress(task, 1 - 0.9 * time / end); });
      bookmark.finish(found, block_size, tolerance, compression);
    }

    // Modes that have reached their limit are the same on all levels.
    const Vector least_errors =
        problem.fluctuations.tolerance * (0.02 + compression.errors.array()) +
        std::max(0.0, solution.trajectory.modes->error - accuracy) / 8;
    double worst = 0;
    for (std::size_t k = 0; k < open.size(); ++k) {
      // Where the density is resolved, points know less of a rough average than the mesh does.
      const bool resolved = is_resolved(open[k]);
      const auto trusted = resolved ? std::span(found.rough_averages) : std::span<Index>();
      moments[open[k]].add(
          survey.model, kinds, found, k, resolved,
          least_errors + distrust(solution.trajectory, found.on_mesh[k].moments, open[k], trusted));
      worst = std::max(worst, excess(open[k], least_share_of_peak));
    }
    observer.detail(
        std::format("variances at {} times, {}, {:.0f} test functions: error / allowed is {:.2g}",
                    open.size(), current.description(), block_size, worst));
  }

  const MeanFieldProblem &problem;
  const Results &means;
  Observer &observer;
  Observed observed;
  VarianceTolerance tolerance;
  VarianceKinds kinds;
  std::vector<VariancesAtTime> moments;
  /// On average, in the last backward solve.
  double block_size = std::min<Index>(observed.size(), 16);
  /// What a dropped direction holds is spread over all the functions.
  MeasuredCompression compression{0.05 * problem.fluctuations.tolerance *
                                  std::sqrt(observed.size() * moments.size() / 4.0)};
};

/// The model from which meshes are made. Its box holds what the averages' variances need, but it
/// has no averages: they are projected, so their features need no thin cells and short steps.
MeanFieldModel model_for_meshes(MeanFieldProblem problem) {
  for (Average &average : problem.observables.averages) {
    const Formula rest = split_off_constant(average.formula).rest;
    average.formula =
        problem.fluctuations.from_start ? Formula::apply(Operation::power, {rest, 2}) : rest;
  }
  MeanFieldModel model(std::move(problem));
  model.problem.observables.averages.clear();
  model.averages.clear();
  return model;
}

void add_variances(const Survey &survey, const MeanFieldModel &model, Results &results,
                   Observer &observer) {
  std::optional<PhaseTimer> timer(std::in_place, observer, "variances, with error estimates");
  CovarianceLadder ladder(survey, model, results, observer);
  const auto cut = cut_short([&] { ladder.run(); });
  results.estimates = ladder.all_estimates();
  if (!results.shortfall)
    results.shortfall = cut && ladder.shortfall() ? cut : ladder.shortfall();
  timer.emplace(observer, "pictures of the covariance");
  if (observer.wants_frames())
    if (const auto reason = cut ? cut : cut_short([&] {
          draw_covariance(ladder.design, model, results, observer);
        }))
      observer.note(std::format("The covariance has no pictures: {}.", *reason));
}

/// Variances are those about plain gradient descent, from which a path of Dean's equation strays.
void add_beside_path(MeanFieldProblem problem, Results &results, Observer &observer) {
  problem.batches.reset();
  problem.scheme = MeanFieldScheme::automatic;
  problem.discretization.time_step.reset();
  const MeanFieldModel model(std::move(problem));
  const Survey survey(model);
  Observer silent;
  Results plain = solve_liouville(survey, silent);
  solve_covariance(survey, plain, observer);
  const auto names = model.problem.quantities();
  std::ranges::copy_if(
      plain.estimates, std::back_inserter(results.estimates),
      [&](const Estimate &one) { return std::ranges::count(names, one.quantity) == 0; });
  results.tables.append_range(plain.tables | std::views::as_rvalue);
  results.plots.append_range(plain.plots | std::views::as_rvalue);
  if (!results.shortfall)
    results.shortfall = plain.shortfall;
}

} // namespace

void solve_covariance(const Survey &survey, Results &results, Observer &observer) {
  if (survey.model.problem.batches)
    return add_beside_path(survey.model.problem, results, observer);
  if (survey.model.averages.empty())
    return add_variances(survey, survey.model, results, observer);
  const MeanFieldModel bare = model_for_meshes(survey.model.problem);
  add_variances(Survey(bare), survey.model, results, observer);
}

} // namespace rhoflow
