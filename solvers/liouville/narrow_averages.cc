#include "solvers/liouville/narrow_averages.h"

#include "solvers/analysis/weighted_cover.h"
#include "solvers/liouville/flow_map.h"
#include "solvers/liouville/ladder.h"
#include "solvers/problem/input_error.h"

#include <format>

namespace rhoflow {
namespace {

/// Gaps between nodes along the start's box, in the first cells of a cubature.
constexpr double n_first_gaps = 6;
/// The survey sees what at least this many of its points see.
constexpr double enough_points = 24;
/// A set that N points all miss holds less than 3 / N of them, 19 times in 20. The points follow
/// the root of the density, so its share of the mass can be twice that.
constexpr double missable_points = 6;
/// A lattice needs about range / allowed error points for a jump. Beyond this, a cubature is
/// cheaper.
constexpr double most_points_for_a_jump = 3e4;

/// Whether two switches, or one alone, cut off a region with too few of the points.
bool has_unseen_region(const MeanFieldProblem &problem, const std::vector<Switch> &switches,
                       const Matrix &points) {
  std::vector<Eigen::ArrayX<bool>> sides{Eigen::ArrayX<bool>::Zero(points.rows())};
  for (const Switch &one : switches) {
    const Evaluator level_set(problem.periodically_continued(one.level_set()));
    const Eigen::ArrayX<bool> side = evaluate(level_set, points).array() > 0;
    for (const auto &other : sides)
      if (const Index n = (side != other).count(); std::min(n, points.rows() - n) < enough_points)
        return true;
    sides.push_back(side);
  }
  return false;
}

/// Slabs that fill the space between two nested boxes.
std::vector<Box> shell_between(const Box &inner, Box outer) {
  std::vector<Box> slabs;
  for (std::size_t axis = 0; axis < inner.size(); ++axis) {
    for (const Interval side : {Interval{outer[axis].lower, inner[axis].lower},
                                Interval{inner[axis].upper, outer[axis].upper}})
      if (side.width() > 0)
        slabs.emplace_back(outer)[axis] = side;
    outer[axis] = inner[axis];
  }
  return slabs;
}

} // namespace

NarrowAverages::NarrowAverages(const Survey &survey)
    : survey(survey), model(survey.model),
      start(model.problem.initial_density, model.initial_density.box(), n_first_gaps),
      has_volume(std::ranges::all_of(model.initial_density.box(), can_split)),
      start_is_rough(has_volume && model.initial_density.has_features()) {
  Box visited = model.initial_density.box();
  Vector spreads = Vector::Zero(visited.size());
  for (const Survey::Snapshot &snapshot : survey.snapshots) {
    include(visited, bounding_box(snapshot.points));
    spreads = spreads.cwiseMax(mean_deviations({snapshot.points, survey.weights}));
  }
  for (std::size_t k = 0; k < model.averages.size(); ++k)
    classify(k, visited, spreads);
  if (!start_is_rough && integrands.empty())
    return;

  constexpr double max_mass_points = 4e6;
  // A check needs less accuracy than a divisor does.
  const double accuracy = (integrands.empty() ? 0.3 : 0.1) * model.problem.tolerance.value;
  const Box &box = model.initial_density.box();
  const Integrand one(1, box, 1);
  Cubature cubature(one, &start, 0);
  cubature.add(first_cells(0));
  cubature.add(shell_between(box, stretched(box, 2, model.problem.domain)));
  mass = cubature.refine([&](const Cubature::Sum &sum) { return accuracy * sum.size; },
                         max_mass_points);
}

void NarrowAverages::classify(std::size_t average, const Box &visited, const Vector &spreads) {
  const MeanFieldProblem &problem = model.problem;
  const Formula &typed = problem.observables.averages[average].formula;
  const Formula &formula = model.averages[average];
  const Box searched = stretched(visited, 2, problem.domain);
  const Features features(typed, searched, as_span(spreads));
  const Evaluator evaluator(formula);
  const Tape tape(formula);
  for (std::size_t i = 0; i < survey.n_times(); ++i) {
    const double time = problem.output_times[i];
    const Matrix &points = survey.snapshot_at(time).points;
    const Vector terms = finite_or_zero(evaluate(evaluator, points)).cwiseProduct(survey.weights);
    const double size = terms.cwiseAbs().sum();
    const Box hull = bounding_box(points);
    const bool is_rare = !(size * size > enough_points * terms.squaredNorm()) ||
                         grows_beyond(tape, hull, size, problem.domain);
    const bool may_hide = features.has_layers() || features.has_jumps() ||
                          has_unseen_region(problem, features.switches, points);
    const double range = may_hide ? bounds(tape, visited).width() : 0;
    const double n_needed = range / problem.tolerance.allowed(terms.sum(), size);
    // No history records the kicks of Dean's equation.
    const bool is_traced =
        has_volume && (time == 0 || !problem.batches) && !formula.is_constant() &&
        (is_rare || (may_hide && time == 0) || n_needed > most_points_for_a_jump);
    if (is_traced || may_hide)
      entries.push_back({average, i, range, is_traced});
    if (is_traced)
      integrands.try_emplace(average, formula, searched, 2 * n_first_gaps);
  }
}

bool NarrowAverages::follows_history() const {
  return std::ranges::any_of(entries, [&](const Entry &entry) {
    return entry.is_traced && model.problem.output_times[entry.time] > 0;
  });
}

std::vector<Box> NarrowAverages::first_cells(std::uint64_t seed) const {
  std::mt19937_64 random(~seed);
  std::uniform_real_distribution share(0.3, 0.7);
  std::vector<std::vector<double>> edges;
  for (unsigned axis = 0; const Interval side : model.initial_density.box())
    edges.push_back({side.lower,
                     model.initial_density.marginal(axis++).quantile(share(random)).position,
                     side.upper});
  return grid_boxes(edges);
}

/// The start's box grows shell by shell, until the last one adds next to nothing.
Cubature::Sum NarrowAverages::integrate(Cubature &cubature, const Entry &entry,
                                        double share_of_tolerance, double max_points,
                                        std::uint64_t seed) const {
  constexpr int max_shells = 60;
  constexpr double negligible_share = 1e-3;
  const MeanFieldProblem &problem = model.problem;
  // Until a node has seen the average, no error is small enough.
  const auto allowed = [&](const Cubature::Sum &sum) {
    return sum.size > 0 ? mass.value * problem.tolerance.allowed(sum.value / mass.value,
                                                                 sum.size / mass.value)
                        : 0;
  };
  Box inner = model.initial_density.box();
  cubature.add(first_cells(seed));
  for (int shell = 0; shell < max_shells; ++shell) {
    const Box outer = stretched(inner, 2, problem.domain);
    cubature.add(shell_between(inner, outer));
    const Cubature::Sum sum = cubature.refine(
        [&](const Cubature::Sum &sum) { return share_of_tolerance * allowed(sum); }, max_points);
    if (cubature.overflows)
      break;
    double in_shell = 0;
    for (const Cubature::Cell &cell : cubature.cells)
      in_shell += encloses(inner, cell.box) ? 0 : cell.size;
    if (in_shell <= negligible_share * allowed(sum))
      return sum;
    inner = outer;
  }
  throw InputError(keys::averages,
                   std::format("the mean of {} at t = {:g} is infinite, or beyond double precision",
                               problem.observables.averages[entry.average].name,
                               problem.output_times[entry.time]));
}

std::vector<Vector> NarrowAverages::complete(Trajectory &solve, const PointField &field,
                                             double accuracy, Index n_points, std::size_t n_solves,
                                             std::uint64_t seed) const {
  // For a cell's nodes, bounds and sums.
  constexpr double work_per_point = 60;
  const MeanFieldProblem &problem = model.problem;
  std::vector<Vector> unseen(solve.values.size(), Vector::Zero(problem.quantities().size()));
  std::optional<FlowMap> flow;
  if (follows_history())
    flow.emplace(model, field, solve.history, accuracy);
  for (const Entry &entry : entries) {
    if (entry.time >= unseen.size())
      continue;
    const Index row = 2 + entry.average;
    if (!entry.is_traced) {
      unseen[entry.time][row] = missable_points * entry.range / (n_solves * n_points);
      continue;
    }
    const double time = problem.output_times[entry.time];
    Cubature::Map map;
    if (time > 0)
      map = [&](const Matrix &points) { return (*flow)(points, time); };
    Cubature cubature(integrands.at(entry.average), &start, seed, map);
    // Both the budget and the aim follow the lattice, so that each rung improves on the last.
    // The first aim is about the tolerance, since the cells' errors are cautious.
    const double point_work = work_per_point + (time > 0 ? flow->work(1, time) : 0);
    const double max_points = std::min(2.0 * gauss_cell::size(problem.dimension()) * n_points,
                                       Ladder::max_work / (n_solves * entries.size() * point_work));
    const Cubature::Sum sum =
        integrate(cubature, entry, 4.5 * std::pow(n_points, -0.25), max_points, seed);
    const double value = solve.values[entry.time][row] = sum.value / mass.value;
    solve.allowed[entry.time][row] = problem.tolerance.allowed(value, sum.size / mass.value);
    unseen[entry.time][row] = (sum.unseen + std::abs(value) * mass.error) / mass.value;
    solve.work += cubature.n_points * point_work;
  }
  return unseen;
}

double NarrowAverages::error_of_start(const VectorView &masses) const {
  if (!start_is_rough)
    return 0;
  // What was missed is taken to lie within this many usual sizes of any mean.
  constexpr double leverage = 10;
  const double n = masses.size();
  const double standard_error =
      (masses.array() - masses.mean()).matrix().norm() / std::sqrt(n * (n - 1));
  const double unexplained =
      std::abs(mass.value - masses.mean()) - 4 * standard_error - 2 * mass.error;
  return (leverage * std::max(unexplained, 0.0) + mass.unseen) / mass.value;
}

} // namespace rhoflow
