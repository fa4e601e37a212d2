#include "solvers/liouville/dg_design.h"

#include "solvers/analysis/features.h"
#include "solvers/analysis/weighted_cover.h"
#include "solvers/formula/phrases.h"
#include "solvers/liouville/dg_flow.h"
#include "solvers/numerics/parallel.h"

#include <format>
#include <numbers>
#include <ranges>

namespace rhoflow {
namespace {

/// A root of the largest marginal density over time, smoothed so that no ridge takes all the cells.
LineLaw crowding_along(const Survey &survey, unsigned axis, Interval range) {
  constexpr Index n = 48;
  const bool periodic = survey.model.problem.is_periodic(axis);
  Vector peak = Vector::Zero(n + 1);
  for (const auto &snapshot : survey.snapshots) {
    Vector histogram = Vector::Zero(n + 1);
    for (Index i = 0; i < survey.weights.size(); ++i) {
      const double share = (snapshot.points(i, axis) - range.lower) / range.width();
      const double inside = periodic ? share - std::floor(share) : std::clamp(share, 0.0, 1.0);
      histogram[std::lround(inside * n)] += survey.weights[i];
    }
    peak = peak.cwiseMax(histogram);
  }
  peak = peak.array().pow(1.0 / 3);
  for (int pass = 0; pass < 4; ++pass)
    peak.segment(1, n - 1) =
        ((peak.head(n - 1) + peak.tail(n - 1)) / 4 + peak.segment(1, n - 1) / 2).eval();
  const Vector nodes = Vector::LinSpaced(n + 1, range.lower, range.upper);
  return {{nodes.begin(), nodes.end()}, {peak.begin(), peak.end()}};
}

/// Points spread evenly over the part of the initial density that is not negligible.
Matrix scouts(const MeanFieldModel &model) {
  const LocatedDensity &density = model.initial_density;
  Matrix points = Lattice(density.dimension() == 2 ? 512 : 2048, density.dimension()).points(0);
  for (unsigned axis = 0; axis < density.dimension(); ++axis) {
    const LineLaw law = density.marginal(axis).tempered(0.05);
    for (double &x : points.col(axis))
      x = law.quantile(x).position;
  }
  const Vector values = density.values(points);
  const double negligible = 1e-3 * model.problem.tolerance.value * values.maxCoeff();
  std::vector<Index> kept;
  for (Index i = 0; i < values.size(); ++i)
    if (values[i] >= negligible)
      kept.push_back(i);
  return points(kept, Eigen::all);
}

} // namespace

double DgResolution::n_unknowns() const {
  double count = 1;
  for (const unsigned n : cells)
    count *= n * (degree + 1.0);
  return count;
}

std::string DgResolution::description() const {
  return std::format(
      "dg, degree {}, {} cells, {:.0f} unknowns", degree,
      joined(cells | std::views::transform([](auto n) { return std::to_string(n); }), " x "),
      n_unknowns());
}

DgDesign::DgDesign(const Survey &survey) : survey(survey) {
  find_box();
  extend_box_for_averages();
  for (unsigned axis = 0; axis < box.size(); ++axis)
    crowding.push_back(crowding_along(survey, axis, box[axis]));
  const Modes &modes = *survey.trajectory.modes;
  for (std::size_t i = survey.snapshots.size(); i > 0; i -= std::min<std::size_t>(i, 4)) {
    const auto units = UnitMeasure::of_points(survey.snapshots[i - 1].points, survey.weights);
    stiffness = std::max(stiffness, units.kernel(modes, std::min<Index>(modes.size(), 32)).norm());
  }
}

void DgDesign::find_box() {
  const MeanFieldModel &model = survey.model;
  box = model.initial_density.box();
  const Matrix start = scouts(model);
  const PointField &field = survey.field(survey.trajectory.modes, 1e-3, start.rows());
  const double decay = model.problem.noise.weight_decay;
  const double n_deviations = std::sqrt(-2 * std::log(0.02 * survey.first_accuracy()));
  const Box start_box = box;
  const auto include = [&](double time, const PointsView &points) {
    const double spread = survey.noise_spread(time);
    for (unsigned axis = 0; axis < box.size(); ++axis) {
      // The noise's tail adds in quadrature to what is left of the start's.
      const double kept = start_box[axis].width() / 2 * std::exp(-decay * time);
      const double extra = std::hypot(kept, n_deviations * spread) - kept;
      box[axis].include(points.col(axis).minCoeff() - extra);
      box[axis].include(points.col(axis).maxCoeff() + extra);
    }
  };
  const History &history = survey.trajectory.history;
  Tracers(model, field, history, start, 1e-3).advance_to(survey.end_time(), include);
  for (unsigned axis = 0; axis < box.size(); ++axis)
    if (model.problem.is_periodic(axis))
      box[axis] = model.problem.domain[axis];

  // The box's largest c sets the speed along y, though hardly any mass is there.
  Matrix fastest(256, box.size());
  fastest << survey.visited.topRows(256),
      Vector::Constant(256, std::max(-box.back().lower, box.back().upper));
  Matrix velocity(fastest.rows(), fastest.cols());
  path_lengths = Vector::Zero(box.size());
  for (std::size_t i = 1; i < history.times.size(); ++i) {
    field.velocity((history.residuals[i - 1] + history.residuals[i]) / 2, fastest, velocity);
    path_lengths += (history.times[i] - history.times[i - 1]) *
                    finite_or_zero(velocity).cwiseAbs().colwise().maxCoeff();
  }
}

/// An average that is rare, or that grows fast, reaches as far as it would under normal laws with
/// the survey's spreads and the noise's.
void DgDesign::extend_box_for_averages() {
  constexpr std::size_t most_times = 4;
  constexpr double n_gaps = 16;
  const MeanFieldModel &model = survey.model;
  const MeanFieldProblem &problem = model.problem;
  const Box own = box;
  has_features = model.has_switches();
  for (const Average &average : problem.observables.averages) {
    const Features features(average.formula, stretched(own, 2, problem.domain), 2 * n_gaps);
    has_features = has_features || !features.is_empty();
    const Tape tape(average.formula);
    const Evaluator evaluator(problem.periodically_continued(average.formula));
    const std::size_t stride = n_chunks(survey.n_times(), most_times);
    for (std::size_t i = survey.n_times(); i > 0; i -= std::min(i, stride)) {
      const double time = problem.output_times[i - 1];
      const Matrix &points = survey.snapshot_at(time).points;
      const double size =
          finite_or_zero(evaluate(evaluator, points)).col(0).cwiseAbs().dot(survey.weights);
      const bool is_rare = grows_beyond(tape, own, size, problem.domain);
      needs_tails = needs_tails || is_rare;
      if (time == 0 || (features.is_empty() && !is_rare))
        continue;
      Box bulk;
      for (const auto &column : points.colwise()) {
        const double mean = column.dot(survey.weights);
        const double variance = (column.array() - mean).square().matrix().dot(survey.weights);
        const double deviation = std::hypot(std::sqrt(variance), survey.noise_spread(time));
        bulk.push_back({mean - deviation, mean + deviation});
      }
      try {
        if (const auto reach =
                normal_reach(average.formula, bulk, problem.domain, problem.tolerance.value / 10))
          include(box, *reach);
      } catch (const FormulaError &) {
        has_features = true; // The true tails may be lighter. The mass at the walls will tell.
      }
    }
  }
}

DgResolution DgDesign::resolution(unsigned degree, int level) const {
  const double refinement = std::pow(std::numbers::sqrt2, level);
  DgResolution resolution{degree, {}, 0.01 + 0.01 * level, 1 / refinement};
  for (unsigned axis = 0; axis + 1 < box.size(); ++axis) {
    const double n_features =
        std::clamp(box[axis].width() / survey.model.lengths[axis], 12.0, 200.0);
    resolution.cells.push_back(std::ceil(2.5 * n_features * refinement / (degree + 1)));
  }
  // The density stays smoother along c. Whole batches of cells cost no more than broken ones.
  const double n_c_cells = 30 * std::pow(refinement, 0.8) / (degree + 1);
  resolution.cells.push_back(n_c_cells < 8 ? std::ceil(n_c_cells) : 4 * std::round(n_c_cells / 4));
  return resolution;
}

PhaseMesh DgDesign::mesh(const DgResolution &resolution) const {
  const MeanFieldModel &model = survey.model;
  Formula all_averages;
  for (const Formula &average : model.averages)
    all_averages = all_averages + average;

  // The survey leaves out the temperature, which keeps ridges from forming.
  const double crowded = model.problem.noise.temperature > 0 ? 0.2 : 0.35;
  PhaseMesh mesh;
  for (unsigned axis = 0; axis < box.size(); ++axis) {
    const bool periodic = model.problem.is_periodic(axis);
    const double margin = periodic ? 0 : resolution.margin;
    const Interval range =
        periodic ? box[axis] : Interval{box[axis].at(-margin), box[axis].at(1 + margin)};
    const LineLaw tails = model.initial_density.marginal(axis).tempered(0.12);
    const LineLaw core = model.initial_density.marginal(axis).tempered(0.6);
    const auto share = [&](double x) {
      return (0.6 - crowded) * (x - range.lower) / range.width() + 0.35 * tails.share_below(x) +
             0.05 * core.share_below(x) + crowded * crowding[axis].share_below(x);
    };
    // An average is integrated exactly on any cell, so it need not cause a thin one.
    std::vector<double> breaks = switch_positions(model.problem.initial_density, axis, range);
    for (const double position : switch_positions(all_averages, axis, range)) {
      const auto is_near = [&](double other) {
        return std::abs(share(other) - share(position)) * resolution.cells[axis] < 0.5;
      };
      if (!is_near(range.lower) && !is_near(range.upper) && std::ranges::none_of(breaks, is_near))
        breaks.push_back(position);
    }
    mesh.edges.push_back(graded_edges(share, range, resolution.cells[axis], breaks));
    mesh.periodic.push_back(periodic);
  }
  return mesh;
}

double DgDesign::step(const DgOperator &advection, const DgResolution &resolution, double time,
                      const Vector &residual) const {
  const MeanFieldProblem &problem = survey.model.problem;
  // The survey's steps suit a method of order five and an accuracy of its own.
  const double accurate = survey.trajectory.history.step_at(time) *
                          std::pow(survey.first_accuracy() / survey.accuracy(), 0.25);
  // The classical Runge-Kutta method has a smaller region of stability.
  const double share = resolution.is_linearized || advection.diffusion ? 0.7 : 1;
  double stable = share * advection.stable_step(residual);
  if (problem.noise.temperature > 0) {
    // Below 8 sigma / v^2, diffusion damps all that the explicit part amplifies, on any mesh.
    const Vector speeds = (advection.field_table.transpose() * residual).cwiseAbs();
    const Matrix by_column = speeds.reshaped(advection.layout.size(), Eigen::AutoSize);
    const Index n = advection.layout.n_y_nodes;
    const double along_y =
        advection.space.c_nodes.cwiseAbs().maxCoeff() *
        advection.space.team->max(by_column.bottomRows(by_column.rows() - n).maxCoeff());
    const double square = advection.layout.n_axes * along_y * along_y +
                          std::pow(advection.space.team->max(by_column.topRows(n).maxCoeff()), 2);
    stable = std::max(stable,
                      6 * std::sqrt(resolution.step_factor) * problem.noise.temperature / square);
  }
  // Lawson's steps leave an error even in a steady state, and only shorter ones can show it.
  const double shortening =
      advection.diffusion ? std::sqrt(std::min(resolution.step_factor, 1.0)) : 1;
  return std::min({stable, shortening * 2 / stiffness,
                   resolution.step_factor * problem.discretization.time_step.value_or(accurate)});
}

double DgDesign::work(const DgResolution &resolution) const {
  double crossings = 0;
  for (unsigned axis = 0; axis < box.size(); ++axis)
    crossings += 2.2 * path_lengths[axis] * resolution.cells[axis] / box[axis].width();
  const double n_steps = std::max(
      {crossings * std::pow(resolution.degree + 1, 1.7) / 2, stiffness * survey.end_time() / 2,
       survey.trajectory.history.times.size() / resolution.step_factor});
  const double n_y_nodes =
      resolution.n_unknowns() / (resolution.cells.back() * (resolution.degree + 1));
  const double table_size = n_y_nodes * survey.trajectory.modes->size() * (box.size() + 1);
  const double diffusion_cost = survey.model.problem.noise.is_present() ? 3.0 * box.size() : 0;
  return DgFlow::n_stages * n_steps *
             ((0.9 * box.size() + diffusion_cost) * resolution.n_unknowns() + 0.3 * table_size) +
         20 * resolution.n_unknowns() * (1 + survey.n_times()) + 20 * table_size;
}

std::vector<double> dg_start(const MeanFieldModel &model, const DgSpace &space) {
  std::vector<double> density(space.size());
  space.represent(model.problem.initial_density, density);
  const double mass = space.team->sum(space.moments(density).col(0).sum());
  for (double &value : density)
    value /= mass;
  return density;
}

} // namespace rhoflow
