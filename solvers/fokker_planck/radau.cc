#include "solvers/fokker_planck/radau.h"

#include "solvers/fokker_planck/mesh_jump.h"

#include <format>

namespace rhoflow::conforming {
namespace {

/// The product of x - c over 0 and the nodes c, but for the one numbered `skipped`.
double node_polynomial(const Vector &nodes, Eigen::Index skipped, double x) {
  double product = x;
  for (Eigen::Index j = 0; j < nodes.size(); ++j)
    product *= j == skipped ? 1 : x - nodes[j];
  return product;
}

} // namespace

RadauStepper::RadauStepper(const Level &level, double smoothing_time)
    : level(level), smoothing_time(smoothing_time),
      tableau(level.model.problem.tolerance.value < 3e-5 || level.accuracy < 1e-8 ? 5 : 3) {}

void RadauStepper::factor(const Generators &generators, double size) {
  resolvents.clear();
  factored = generators;
  factored_step = size;
  for (std::size_t i = 0; i < factored.size(); ++i)
    resolvents.push_back(std::make_unique<Resolvent>(
        *factored[i], 1 / (size * tableau.triangular(i, i)), Resolvent::Use::preconditioner));
}

bool RadauStepper::solve_stages(const Generators &generators, const Vector &start, double size,
                                Eigen::MatrixXd &stages) const {
  const Eigen::Index n_stages = stages.cols();
  const Space &space = *level.space;
  const Eigen::MatrixXd lagging = tableau.matrix - tableau.triangular;
  Eigen::MatrixXd losses(stages.rows(), n_stages);
  const auto update_loss = [&](Eigen::Index i) {
    const Generator &generator = *generators[i];
    losses.col(i) = size * generator.masses_of(generator * generator.state_with(stages.col(i)));
  };
  for (Eigen::Index i = 0; i < n_stages; ++i)
    update_loss(i);

  // With the mesh and the step fixed, the error that is left should be the method's own.
  const Discretization &fixed = level.model.problem.discretization;
  const double aim = (fixed.time_step && !fixed.cells.empty() ? 1e-8 : 0.1) * level.accuracy;
  double last_change = infinity;
  for (int sweep = 0; sweep < 30; ++sweep) {
    const Eigen::MatrixXd known = losses * lagging.transpose();
    double change = 0;
    for (Eigen::Index i = 0; i < n_stages; ++i) {
      const Vector residual =
          start - stages.col(i) - known.col(i) -
          losses.leftCols(i + 1) * tableau.triangular.row(i).head(i + 1).transpose();
      const Resolvent &resolvent = *resolvents[i];
      const Vector correction = resolvent.generator.masses_of(
          resolvent.solve_roughly(resolvent.shift * resolvent.generator.state_with(residual)));
      // An iterative solve leaves a little mass unaccounted for.
      stages.col(i) += correction + total(space, residual - correction) /
                                        total_size(space, stages.col(i)) * stages.col(i).cwiseAbs();
      synchronize(space, stages.col(i));
      update_loss(i);
      change = std::max(change, total_size(space, correction));
    }
    if (change < std::max(aim, 3e-14))
      return true;
    if (sweep > n_stages && !(change < 0.8 * last_change))
      return change < level.accuracy;
    last_change = change;
  }
  return last_change < 0.1 * level.accuracy;
}

double RadauStepper::error_ratio(const Generator &generator, const Vector &start,
                                 const Eigen::MatrixXd &stages, const Resolvent *filter) const {
  const Eigen::Index n = stages.cols();
  Vector highest = Vector::Zero(start.size());
  for (Eigen::Index i = 0; i < n; ++i)
    highest += (stages.col(i) - start) / node_polynomial(tableau.nodes, i, tableau.nodes[i]);
  highest = generator.state_with(highest);
  Vector state = generator.state_with(stages.col(n - 1));
  for (int pass = 0; pass < 3 && filter != nullptr; ++pass)
    for (Vector *filtered : {&highest, &state})
      *filtered = filter->solve_roughly(filter->shift * *filtered);
  // A monic polynomial of degree n reaches 2 / 4^n on the unit interval.
  const double size = 2 * std::pow(0.25, n) * generator.norm(highest) / generator.norm(state);
  // The term is of order n, the step's error of order 2 n - 1 but for the stiffest modes.
  return size / std::pow(level.accuracy, 0.6);
}

Eigen::MatrixXd RadauStepper::extrapolate(const Vector &start, const Eigen::MatrixXd &stages,
                                          double ratio) const {
  const Vector &nodes = tableau.nodes;
  Eigen::MatrixXd weights(nodes.size(), nodes.size());
  for (Eigen::Index i = 0; i < nodes.size(); ++i)
    for (Eigen::Index k = 0; k < nodes.size(); ++k)
      weights(i, k) =
          node_polynomial(nodes, i, 1 + ratio * nodes[k]) / node_polynomial(nodes, i, nodes[i]);
  return ((stages.colwise() - start) * weights).colwise() + start;
}

void RadauStepper::advance(Vector &masses, Interval span, const StageVisitor &visit) {
  const Eigen::Index n_stages = tableau.nodes.size();
  const double longest = level.model.problem.discretization.time_step.value_or(infinity);
  // Stay off the switches at the ends.
  const double margin = std::min(switch_margin * span.upper, 0.01 * span.width());
  struct Step {
    Vector start;
    Eigen::MatrixXd stages;
    double size;
  };
  std::optional<Step> last;
  const double smoothing = std::min(smoothing_time, span.width() / 2);
  std::shared_ptr<const Generator> filtering;
  std::optional<Resolvent> filter;
  if (step == 0)
    step = span.width() / 64;
  for (double now = span.lower; now < span.upper;) {
    if (surviving(*level.space, masses) < 1e-3 * level.accuracy)
      return;
    const double n_left = std::ceil((span.upper - now) / std::min(step, longest) - 1e-6);
    const double size =
        n_left > 2 ? std::min(step, longest) : (span.upper - now) / std::max(n_left, 1.0);
    Generators generators;
    for (const double node : tableau.nodes)
      generators.push_back(std::make_shared<Generator>(
          level, std::clamp(now + node * size, span.lower + margin, span.upper - margin),
          Form::conservative));
    generators.front()->absorb(masses);
    if (!filter) {
      filtering = generators.front();
      filter.emplace(*filtering, 8 / smoothing, Resolvent::Use::preconditioner);
    }
    const Eigen::MatrixXd guess = last && now - last->size > span.lower
                                      ? extrapolate(last->start, last->stages, size / last->size)
                                      : masses.replicate(1, n_stages);
    Eigen::MatrixXd stages = guess;
    bool converged = level.space->dim > 1 && std::abs(size / factored_step - 1) < 1e-9 &&
                     solve_stages(generators, masses, size, stages);
    if (!converged) {
      factor(generators, size);
      converged = solve_stages(generators, masses, size, stages = guess);
    }
    const double ratio = converged
                             ? error_ratio(*generators.back(), masses, stages,
                                           now + size < span.lower + smoothing ? &*filter : nullptr)
                             : infinity;
    const double change = std::clamp(0.85 * std::pow(ratio, -1.0 / n_stages), 0.1, 3.0);
    if (!(ratio <= 1)) {
      step = size * (converged ? std::min(change, 0.7) : 0.3);
      if (!(step > 1e-15 * now && step > 1e-25 * span.upper))
        throw Stalled(std::format("the time step collapsed at t = {:g}", now));
      continue;
    }
    for (Eigen::Index i = 0; i < n_stages; ++i)
      visit(*generators[i], generators[i]->state_with(stages.col(i)),
            size * tableau.matrix(n_stages - 1, i));
    last = {masses, stages, size};
    masses = stages.col(n_stages - 1);
    now = n_left <= 1 ? span.upper : now + size;
    // Keeping the size keeps the factors.
    if (level.space->dim == 1 || change < 0.9 || change > 1.4)
      step = size < step && change > 1 ? std::max(step, size * change) : size * change;
  }
}

} // namespace rhoflow::conforming
