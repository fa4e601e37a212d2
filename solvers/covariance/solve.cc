#include "solvers/covariance/solve.h"

#include "solvers/covariance/covariances.h"
#include "solvers/covariance/pictures.h"
#include "solvers/liouville/solve.h"
#include "solvers/numerics/bookmark.h"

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

/// Variances are compared within their kind: each average is one, and all the probes are another.
class VarianceKinds {
public:
  explicit VarianceKinds(const MeanFieldProblem &problem)
      : n_averages(problem.observables.averages.size()),
        n_probes(problem.observables.probes.size()) {}

  Index of(std::size_t row) const { return std::min<Index>(row, n_averages); }
  Vector largest(const Matrix &matrix) const {
    Vector sizes(n_averages + 1);
    sizes << matrix.diagonal().head(n_averages).cwiseAbs(),
        n_probes > 0 ? matrix.bottomRightCorner(n_probes, n_probes)
                           .cwiseAbs()
                           .maxCoeff<Eigen::PropagateNaN>()
                     : 0;
    return sizes;
  }

private:
  Index n_averages;
  Index n_probes;
};

/// One covariance matrix as the levels pass, with its error by kind.
struct Sequence {
  Matrix value;
  Vector change;
  Vector error;

  /// `slowness` is how many times the last change may be left to come, at the expected order. The
  /// slower, the more the change before counts too.
  void add(const VarianceKinds &kinds, const Matrix &finer, double slowness,
           double relative_floor) {
    const Vector sizes = kinds.largest(finer);
    const Vector before = change;
    change =
        value.size() > 0 ? kinds.largest(finer - value) : Vector::Constant(sizes.size(), infinity);
    error = before.size() > 0
                ? slowness * change.cwiseMax(std::min(0.5, 0.1 * std::pow(slowness, 4)) * before)
                : change;
    error += relative_floor * sizes;
    value = finer;
  }
};

struct Moment {
  Sequence on_mesh;
  Sequence along_paths;
  Sequence sgd;

  const Sequence &best(bool of_sgd) const {
    if (of_sgd || along_paths.value.size() == 0)
      return of_sgd ? sgd : on_mesh;
    const Vector ratios = along_paths.error.cwiseQuotient(on_mesh.error.cwiseMax(1e-300));
    return ratios[ratios.size() - 1] < 1 || ratios.maxCoeff() < 1 ? along_paths : on_mesh;
  }
};

class CovarianceLadder {
public:
  CovarianceLadder(const Survey &survey, const Results &means, Observer &observer)
      : design(survey), problem(survey.model.problem), means(means), observer(observer),
        observed{survey.model, survey.model.probes}, kinds(problem), moments(survey.n_times()) {}

  void run() {
    for (int level = 0; level < (problem.discretization.cells.empty() ? 20 : 3); ++level) {
      const std::vector<std::size_t> open = worth_refining(level);
      if (open.empty())
        return;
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
      for (const bool of_sgd : sources())
        if (const Sequence &best = moments[i].best(of_sgd); best.value.size() > 0) {
          const Vector allowed_now = allowed(i, of_sgd, 0.01);
          for (const auto &[name, row, column] : problem.covariance_entries(of_sgd))
            estimates.push_back({name, problem.output_times[i], best.value(row, column),
                                 best.error[kinds.of(row)], allowed_now[kinds.of(row)]});
        }
    }
    estimates.insert(estimates.end(), mean, means.estimates.end());
    return estimates;
  }

  std::optional<std::string> shortfall() const {
    for (std::size_t i = 0; i < moments.size(); ++i)
      if (!(excess(i, 0.01) <= 1))
        return std::format(
            "at t = {:g} the variances need a finer mesh than {}", problem.output_times[i],
            problem.discretization.cells.empty() ? "the limits allow" : "Discretization/Cells");
    return std::nullopt;
  }

  DgDesign design;

private:
  std::vector<bool> sources() const {
    std::vector<bool> of_sgd;
    if (problem.fluctuations.from_start)
      of_sgd.push_back(false);
    if (problem.fluctuations.from_sgd)
      of_sgd.push_back(true);
    return of_sgd;
  }

  Vector allowed(std::size_t time, bool of_sgd, double share_of_peak) const {
    Vector sizes = kinds.largest(moments[time].best(of_sgd).value);
    for (const Moment &other : moments)
      if (other.best(of_sgd).value.size() > 0)
        sizes = sizes.cwiseMax(share_of_peak * kinds.largest(other.best(of_sgd).value));
    // A variance that is zero, as the mass's is, comes out as round-off.
    return (problem.fluctuations.tolerance * sizes).cwiseMax(1e-13 * mean_squares);
  }

  double excess(std::size_t time, double share_of_peak) const {
    double largest = 0;
    for (const bool of_sgd : sources()) {
      const Sequence &best = moments[time].best(of_sgd);
      if (best.value.size() == 0 || !best.error.allFinite())
        return infinity;
      largest = std::max(largest,
                         best.error.cwiseQuotient(allowed(time, of_sgd, share_of_peak)).maxCoeff());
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
      const double needed = excess(i, 0.01);
      const double limit = level < 3 || needed < 6 ? for_all_ranks(max_work) : max_hopeless_work;
      if ((needed > 1 && work <= limit) || (excess(i, 0) > 1 && work <= max_optional_work))
        open.push_back(i);
    }
    return open;
  }

  /// A mesh that gets the means wrong has forgotten something, whatever its neighbours say.
  double distrust(const Trajectory &forward, std::size_t time) const {
    const auto names = problem.quantities();
    double worst = 0;
    for (std::size_t k = 0; k < names.size(); ++k)
      if (const Estimate *mean = means.find(names[k], problem.output_times[time]))
        worst =
            std::max(worst, (std::abs(forward.values[time][k] - mean->value) - 2 * mean->error) *
                                problem.tolerance.value / *mean->allowed);
    return worst;
  }

  struct Found {
    std::vector<Covariances> on_mesh;
    std::vector<Matrix> along_paths;
  };

  Found solve_level(LinearizedRun &run, std::span<const double> times, bool is_resolved,
                    Bookmark &bookmark, const std::function<void(double)> &after_step) {
    if (run.level == 0) {
      const Vector squares =
          observed.on(run.space).cwiseAbs2().transpose() * run.weights.cwiseProduct(run.start);
      mean_squares = kinds.largest(run.space.team->sums(squares).asDiagonal()).cwiseMax(1e-250);
    }
    if (problem.fluctuations.is_direct)
      return {covariances_directly(run, observed, times), {}};
    const Pullback pullback = solve_backward(run, observed, times, false, after_step, &bookmark);
    block_size = std::max(1.0, pullback.n_vector_steps / run.trajectory.history.times.size());
    Found found{covariances_on_mesh(run, pullback), {}};
    if (problem.fluctuations.from_start && problem.noise.temperature == 0 && !is_resolved)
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

    Found found;
    Bookmark bookmark(observer.journal(),
                      std::format("variances {}, {}, {} lanes", level, current.description(),
                                  solution.space->n_lanes),
                      *solution.space->team);
    if (!bookmark.recall(found.on_mesh, found.along_paths, block_size, mean_squares)) {
      LinearizedRun run(design, solution, level);
      found = solve_level(run, times, is_resolved(open.back()), bookmark,
                          [&](double time) { observer.progress(task, 1 - 0.9 * time / end); });
      bookmark.finish(found.on_mesh, found.along_paths, block_size, mean_squares);
    }
    const auto &[on_mesh, along_paths] = found;

    double worst = 0;
    for (std::size_t k = 0; k < open.size(); ++k) {
      Moment &moment = moments[open[k]];
      const bool resolved = is_resolved(open[k]);
      const double slowness = resolved ? 1 : (survey.model.unit.is_smooth ? 1.25 : 2.5);
      const double floor =
          0.02 * problem.fluctuations.tolerance + distrust(solution.trajectory, open[k]);
      moment.on_mesh.add(kinds, on_mesh[k].start, resolved ? 1 : 4, floor);
      moment.sgd.add(kinds, on_mesh[k].sgd, slowness, floor);
      if (k < along_paths.size())
        moment.along_paths.add(kinds, along_paths[k], std::max(slowness, 1.25), floor);
      worst = std::max(worst, excess(open[k], 0.01));
    }
    observer.detail(
        std::format("variances at {} times, {}, {:.0f} test functions: error / allowed is {:.2g}",
                    open.size(), current.description(), block_size, worst));
  }

  const MeanFieldProblem &problem;
  const Results &means;
  Observer &observer;
  Observed observed;
  VarianceKinds kinds;
  std::vector<Moment> moments;
  Vector mean_squares;
  double block_size =
      std::min<Index>(observed.size(), 16); ///< On average, in the last backward solve.
};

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
  std::optional<PhaseTimer> timer(std::in_place, observer, "variances, with error estimates");
  CovarianceLadder ladder(survey, results, observer);
  ladder.run();
  results.estimates = ladder.all_estimates();
  if (!results.shortfall)
    results.shortfall = ladder.shortfall();
  timer.emplace(observer, "pictures of the covariance");
  if (observer.wants_frames())
    draw_covariance(ladder.design, results, observer);
}

} // namespace rhoflow
