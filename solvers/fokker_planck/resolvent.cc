#include "solvers/fokker_planck/resolvent.h"

#include "solvers/numerics/modules.h"
#include "solvers/numerics/resource_limits.h"

namespace rhoflow::conforming {
namespace {

constexpr double max_factor_bytes = 1e9;
/// Below this share of the spectral bound, a shift nears the round-off of the diagonal.
constexpr double tiny_shift = 1e-10;

double n_factor_entries(const Generator &generator) {
  return generator.level.dissection().n_entries * (generator.is_symmetric() ? 0.6 : 1);
}

/// The Krylov method's work for a few dozen solves.
double iterative_work(const Generator &generator, double shift) {
  const double n_cells_across = std::cbrt(generator.space->whole_mesh().cells.size());
  const double condition =
      std::min(generator.spectral_bound / shift,
               generator.space->basis->stiffness * n_cells_across * n_cells_across);
  return 30 * 15 * std::sqrt(1 + condition) * 8 * generator.space->mean_n_points();
}

} // namespace

double factorization_work(const Generator &generator) {
  if (n_factor_entries(generator) * sizeof(double) > max_factor_bytes)
    return infinity;
  const Dissection &dissection = generator.level.dissection();
  return dissection.n_operations / (generator.is_symmetric() ? 80 : 40) +
         8 * n_factor_entries(generator) + 1000.0 * dissection.n_fronts;
}

bool resolves_rare_events(const Generator &generator) {
  return !generator.is_symmetric() && generator.space->team->is_alone() &&
         !generator.level.coupled_step && factorization_work(generator) < infinity;
}

Factorization::Factorization(const Generator &generator, double shift, bool transposed)
    : is_conservative(shift >= 0 && shift < tiny_shift * generator.spectral_bound &&
                      resolves_rare_events(generator)),
      space(*generator.space) {
  // The fronts under way take up to half as much again as the factors.
  if (const auto reason = generator.level.budget.left() < infinity
                              ? why_unaffordable(1.5 * sizeof(double) * n_factor_entries(generator))
                              : std::nullopt)
    throw Stalled(*reason);
  generator.level.budget.spend(factorization_work(generator));
  Vector diagonal = shift * generator.mass;
  // A column of A adds up to what its node sends to the exits.
  if (is_conservative) {
    for (unsigned exit = 0; exit < generator.n_exits(); ++exit)
      diagonal += generator.exit_weights(exit);
    // A part of the domain from which no exit can be reached needs a pivot too.
    if (shift == 0)
      diagonal += least_tolerance * least_share * generator.spectral_bound * generator.mass;
  } else
    diagonal += generator.outflow;
  for (std::size_t node = 0; node < generator.n_nodes(); ++node)
    if (generator.is_fixed[node])
      diagonal[node] = generator.mass[node] * generator.spectral_bound;
  const auto cell_matrix = [&](std::size_t cell, std::span<double> matrix) {
    generator.cell_matrix(cell, matrix);
    const unsigned n = generator.space->n_local;
    if (transposed && !is_conservative)
      Eigen::Map<Eigen::MatrixXd>(matrix.data(), n, n).transposeInPlace();
  };
  // Round-off can make a pivot negative when the shift is tiny.
  const bool is_definite = generator.is_symmetric() && shift > 1e-11 * generator.spectral_bound;
  const Dissection &dissection = generator.level.dissection();
  const std::span on_nodes(diagonal.data(), generator.n_nodes());
  if (is_conservative)
    own.emplace(dissection, cell_matrix, Condensation::ColumnSums{on_nodes, transposed});
  else
    own.emplace(dissection, cell_matrix, on_nodes, is_definite);
  if (space.team->is_alone())
    return;

  const Dissection::Front &root = dissection.fronts.back();
  shared_nodes = std::span(root.nodes).subspan(root.n_eliminated);
  const std::size_t n = shared_nodes.size();
  std::vector<double> matrix(n * n);
  std::vector<std::size_t> names(n);
  for (std::size_t j = 0; j < n; ++j) {
    for (std::size_t i = 0; i < n; ++i) {
      const bool is_mirrored = is_definite && i < j;
      matrix[j * n + i] =
          own->last_front[(root.n_eliminated + (is_mirrored ? i : j)) * root.nodes.size() +
                          root.n_eliminated + (is_mirrored ? j : i)];
    }
    const unsigned node = shared_nodes[j];
    matrix[j * n + j] += node < space.n_owned ? diagonal[node] : 0;
    names[j] = space.node_names[std::ranges::lower_bound(space.shared_nodes, node) -
                                space.shared_nodes.begin()];
  }
  own->last_front = std::vector<double>();
  if (!space.team->any(!std::ranges::all_of(matrix, [](double x) { return std::isfinite(x); })))
    shared = space.team->factorize(names, matrix);
}

void Factorization::solve(std::span<double> values) const {
  if (space.team->is_alone())
    return own->solve(values);
  if (!shared)
    throw Stalled("a linear system is singular");
  std::vector<double> work = own->condense(values);
  std::vector<double> between(work.end() - shared_nodes.size(), work.end());
  for (std::size_t k = 0; k < between.size(); ++k)
    between[k] += shared_nodes[k] < space.n_owned ? values[shared_nodes[k]] : 0;
  shared->solve(between);
  for (std::size_t k = 0; k < between.size(); ++k)
    values[shared_nodes[k]] = between[k];
  own->expand(values, work);
}

Resolvent::Resolvent(const Generator &generator, double shift, Use use)
    : generator(generator), shift(shift),
      reduction(use != Use::preconditioner
                    ? std::clamp(0.01 * generator.level.accuracy, 1e-14, 1e-11)
                    : 0.01) {
  if (generator.level.coupled_step) {
    coupled = generator.level.coupled_step(generator, shift);
    return;
  }
  // A time step keeps the factors of all its stages at once.
  const bool is_large = 6 * n_factor_entries(generator) * sizeof(double) > max_factor_bytes;
  if (use == Use::preconditioner &&
      (is_large || (generator.space->dim == 3 && generator.spectral_bound < 1e4 * shift)))
    return;
  const double work = factorization_work(generator);
  if (work < infinity && (generator.space->dim < 3 || use == Use::rare_events ||
                          work < iterative_work(generator, shift)))
    factors.emplace(generator, shift);
}

Vector Resolvent::solve_nodes(const Vector &r) const {
  const std::size_t n = generator.n_nodes();
  Vector x = generator.mass.cwiseProduct(r);
  x.tail(generator.n_exits()).setZero();
  for (std::size_t node = 0; node < n && generator.n_exits() > 0; ++node)
    x[node] = generator.is_fixed[node] ? 0 : x[node];
  if (coupled) {
    coupled({x.data(), n});
    return x;
  }
  if (factors) {
    generator.level.budget.spend(1000 + n_factor_entries(generator));
    factors->solve({x.data(), n});
    return x;
  }

  // Scaled on both sides by the diagonal, which keeps a symmetric matrix so.
  const Vector scale =
      (generator.mass.array() * (generator.diagonal.array() + std::abs(shift))).rsqrt();
  Vector trial = Vector::Zero(x.size());
  Vector image;
  const Space &space = *generator.space;
  const std::size_t n_owned = space.n_owned;
  const auto multiply = [&](std::span<const double> from, std::span<double> to) {
    trial.head(n_owned) =
        scale.head(n_owned).cwiseProduct(Eigen::Map<const Vector>(from.data(), n_owned));
    space.update_ghosts(trial.data());
    generator.apply(trial, image, [&](std::size_t first, std::size_t size) {
      for (std::size_t i = first; i < std::min(first + size, n_owned); ++i)
        to[i] = scale[i] * generator.mass[i] * (image[i] + shift * trial[i]);
    });
  };
  x.array() *= scale.array();
  if (!deal_ii_module().solve_iteratively(*space.team, multiply,
                                          {generator.is_symmetric() && shift > 0, reduction},
                                          {x.data(), n_owned}))
    throw Stalled("the iterative linear solver did not converge");
  space.update_ghosts(x.data());
  return x.cwiseProduct(scale);
}

void Resolvent::complete_exits(const Vector &r, Vector &x) const {
  const std::size_t n = generator.n_exits();
  if (n > 0 && !generator.is_symmetric())
    x.tail(n) = (r.tail(n) - (generator * x).tail(n)) / (shift == 0 ? 1 : shift);
}

Vector Resolvent::solve_roughly(const Vector &r) const {
  Vector x = solve_nodes(r);
  complete_exits(r, x);
  return x;
}

Vector Resolvent::image(const Vector &u) const {
  // Small entries times a tiny shift would underflow.
  return is_conservative() ? Vector(shift * solve(u)) : solve(shift * u);
}

Vector Resolvent::solve(const Vector &r) const {
  Vector x = solve_nodes(r);
  // The assembled matrix leaks mass at the rate of its round-off, which would swamp slow rates.
  // Applied cell by cell, as the divergence of a flux, L does not.
  const bool may_leak = factors && !is_conservative() && generator.spectral_bound > 1e6 * shift &&
                        n_needless_refinements < 2;
  double last_change = infinity;
  for (int step = 0; step < 25 && may_leak; ++step) {
    const Vector correction = solve_nodes(r - shift * x - generator * x);
    const double change = generator.norm(correction) / generator.norm(x);
    n_needless_refinements +=
        step == 0 && change < std::min(1e-3 * generator.level.accuracy, 1e-12) ? 1 : 0;
    if (!(change < 0.7 * last_change))
      break;
    x += correction;
    // The next correction would be smaller by the same factor.
    if (change * change < 1e-14 * std::min(1.0, last_change))
      break;
    last_change = change;
  }
  complete_exits(r, x);
  return x;
}

} // namespace rhoflow::conforming
