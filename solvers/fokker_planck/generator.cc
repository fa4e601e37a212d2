#include "solvers/fokker_planck/generator.h"

#include "solvers/fokker_planck/point_loops.h"
#include "solvers/fokker_planck/regions.h"
#include "solvers/formula/simd.h"
#include "solvers/numerics/parallel.h"
#include "solvers/problem/input_error.h"

#include <format>

namespace rhoflow::conforming {
namespace {

/// Whether the diffusion is diagonal in the reference coordinates of every cell.
bool is_orthogonal(const Model &model, const Space &space) {
  const unsigned dim = space.dim;
  for (unsigned entry = 0; entry < dim * dim; ++entry)
    if (entry % (dim + 1) != 0 && !model.problem.diffusion[entry].equals(0))
      return false;
  for (std::size_t c = 0; c < space.n_cells(); ++c) {
    const Triad &edges = space.tangents(c, 0);
    for (unsigned i = 0; i < dim; ++i) {
      const Vec &next = edges[(i + 1) % 3];
      const bool is_square = std::abs(dot(edges[i], next)) <= 1e-13 * norm(edges[i]) * norm(next);
      if (!space.is_affine(c) || !is_square ||
          (!model.problem.temperature && std::ranges::count(edges[i], 0.0) < 2))
        return false;
    }
  }
  return true;
}

FormShape shape_of(const Model &model, const Space &space, Form form) {
  bool is_uniform = form == Form::symmetric && model.problem.temperature;
  for (std::size_t c = 0; c < space.n_cells(); ++c)
    is_uniform = is_uniform && space.is_affine(c);
  return {form == Form::symmetric, is_orthogonal(model, space), is_uniform};
}

/// On a line, any flow is a gradient flow: the logarithm of its ground state is ∫ v / 2 D.
std::vector<double> integrated_exponents(const Space &space, const Coefficients &coefficients) {
  const LobattoBasis &basis = *space.basis;
  std::vector<double> exponents(space.n_points());
  for (unsigned i = 1; i < basis.size(); ++i) {
    std::vector<double> places = basis.nodes;
    std::ranges::transform(places, places.begin(), [&](double x) { return x * basis.nodes[i]; });
    const auto weights = transform(std::array{basis.values_at(places).transposed()}, basis.weights);
    for (std::size_t first = 0; first < exponents.size(); first += basis.size())
      for (unsigned k = 0; k < basis.size(); ++k)
        exponents[first + i] += weights[k] * basis.nodes[i] * space.weights[first] /
                                basis.weights[0] * coefficients.velocity[0][first + k] /
                                (2 * coefficients.diffusion[0][first + k]);
  }
  for (std::size_t point = basis.size(); point < exponents.size(); ++point)
    exponents[point] += exponents[point - point % basis.size() - 1];
  return exponents;
}

} // namespace

Vector overlaps(const Space &space, const Eigen::Ref<const Eigen::MatrixXd> &columns,
                const Vector &u) {
  Eigen::MatrixXd parts(columns.cols(), n_chunks(space.n_owned, points_per_task));
  for_each_chunk(space.n_owned, points_per_task, [&](const Chunk &rows) {
    parts.col(rows.index).noalias() =
        columns.middleRows(rows.first, rows.size).transpose() * u.segment(rows.first, rows.size);
  });
  Vector sums = parts.rowwise().sum();
  for (Eigen::Index exit = space.n_nodes; exit < u.size() && space.team->is_leader(); ++exit)
    sums += u[exit] * columns.row(exit).transpose();
  return space.team->sums(std::move(sums));
}

void synchronize(const Space &space, Eigen::Ref<Vector> u) {
  space.update_ghosts(u.data());
  const std::span exits(u.data() + space.n_nodes, u.size() - space.n_nodes);
  if (!space.team->is_leader())
    std::ranges::fill(exits, 0);
  if (!exits.empty())
    space.team->reduce(exits, Team::Reduction::sum);
}

Generator::Generator(const Level &level, double time, Form form)
    : level(level), time(time), space(level.space_at(time)),
      coefficients(level, *space, time, form),
      cells(space, level.layout, shape_of(level.model, *space, form)),
      slots(level.layout->n_slots()) {
  level.budget.spend(5000 + 40 * space->mean_n_points());
  set_masses();
  set_walls();
  if (!coefficients.jump_factors.empty())
    cells.scale_trial_function(coefficients.jump_factors);

  std::vector<double> bounds(space->n_cells());

  const auto stagnant = is_symmetric() ? std::vector<double>() : stagnation();
  space->for_each_cell([&](std::size_t c) { bounds[c] = set_cell(c, stagnant); });
  spectral_bound = space->team->max(std::ranges::max(bounds));
  diagonal = Vector::Zero(mass.size());
  level.layout->gather(slots.data(), 0, {diagonal.data(), n_nodes()});
  space->assemble(diagonal.data());
  diagonal = (diagonal + outflow).cwiseQuotient(mass);
}

void Generator::set_masses() {
  mass = Vector::Zero(n_nodes() + level.model.exit_names.size());
  const auto &factors = coefficients.jump_factors;
  for (std::size_t point = 0; point < space->n_points(); ++point)
    mass[space->node_of[point]] += space->weights[point] * (factors.empty() ? 1 : factors[point]);
  space->assemble(mass.data());
  // An exit counts in norms as if its mass were spread over part of the domain.
  mass.tail(n_exits()).setConstant(0.1 * total(*space, mass));
  metric = unit_mass = mass;
  if (!is_symmetric()) {
    for (std::size_t point = 0; point < space->n_points() && level.importance.needs_weights();
         ++point)
      metric[space->node_of[point]] = mass[space->node_of[point]] *
                                      std::pow(level.importance.weight(space->position(point)), 2);
    space->update_ghosts(metric.data());
    return;
  }

  const Samples exponents = level.model.is_gradient_flow
                                ? ground_exponents(space->points)
                                : integrated_exponents(*space, coefficients);
  Eigen::ArrayXd exponent(n_nodes());
  for (std::size_t point = 0; point < space->n_points(); ++point)
    exponent[space->node_of[point]] = exponents[point];
  ground_offset = space->team->max(exponent.maxCoeff());
  ground = Vector::Zero(mass.size());
  ground.head(n_nodes()) = (exponent - ground_offset).max(-250).exp();
  space->update_ghosts(ground.data());
  const double length = norm(ground);
  ground /= length;
  ground_offset += std::log(length);
  unit_mass.head(n_nodes()).array() *= ground.head(n_nodes()).array();
}

std::vector<double> Generator::ground_exponents(const Columns &points) const {
  const Samples potential = level.model.potential(points, time)[0];
  std::vector<double> exponents(points[0].size());
  for (std::size_t i = 0; i < exponents.size(); ++i)
    exponents[i] = -potential[i] / (2 * *level.model.problem.temperature) - ground_offset;
  return exponents;
}

std::vector<double> Generator::density_factors(const Columns &points) const {
  if (!is_symmetric())
    return std::vector(points[0].size(), 1.0);
  auto factors = ground_exponents(points);
  for_each_chunk(factors.size(), points_per_task, [&](const Chunk &chunk) {
    simd::dispatch([part = std::span(factors).subspan(chunk.first, chunk.size)](auto) {
      for (double &factor : part)
        factor = std::exp(std::min(factor, 600.0));
    });
  });
  return factors;
}

Vec Generator::relative_velocity(std::size_t point) const {
  Vec velocity = coefficients.velocity_at(point);
  if (!space->mesh_velocity.empty())
    velocity[0] -= space->mesh_velocity[point];
  return velocity;
}

void Generator::set_walls() {
  is_fixed.assign(n_nodes(), false);
  outflow = Vector::Zero(mass.size());
  Vector fixed_area = Vector::Zero(mass.size());
  space->for_each_wall_face([&](std::size_t cell, unsigned face, int wall) {
    if (is_truncation(wall))
      return;
    const auto exit = level.model.exit_of(wall);
    const std::size_t middle = cell * space->n_local + space->n_local / 2;
    for (const auto &[point, area] : space->face_points(cell, face)) {
      const Vec normal = normalized(area);
      const double depth = rhoflow::norm(space->tangents(cell, 0)[face / 2]);
      const double speed = rhoflow::norm(relative_velocity(middle));
      const double nearby = coefficients.diffusion_trace(middle) + speed * depth;
      const double across = dot(normal, coefficients.diffuse(point, normal));
      const bool diffuses =
          across > 1e-9 * coefficients.diffusion_trace(middle) && across > 1e-13 * nearby;
      const double leaving = dot(relative_velocity(point), normal);
      const unsigned node = space->node_of[point];
      if (exit && diffuses) {
        is_fixed[node] = true;
        fixed_area[node] +=
            fixed_drains.emplace_back(Drain{node, *exit, rhoflow::norm(area)}).factor;
      } else if (exit && leaving > 0)
        outflow[node] +=
            flowing_drains.emplace_back(Drain{node, *exit, leaving * rhoflow::norm(area)}).factor;
      else if (!diffuses && leaving > 1e-9 * nearby / depth) {
        const Vec x = space->position(point);
        throw InputError(keys::absorbing,
                         std::format("at ({:n:.6g}) the flow runs into a reflecting wall with no "
                                     "diffusion across it, so mass would gather there; make the "
                                     "wall absorbing or periodic, or remove it",
                                     std::span(x).first(space->dim)));
      }
    }
  });
  space->assemble(fixed_area.data());
  space->assemble(outflow.data());
  has_outflow = !outflow.isZero(0);
  for (const unsigned node : space->shared_nodes)
    is_fixed[node] = fixed_area[node] > 0;
  inverse_mass = (fixed_area.array() > 0).select(0, mass.cwiseInverse());
  for (Drain &drain : fixed_drains)
    drain.factor /= fixed_area[drain.node];
}

std::vector<double> Generator::stagnation() const {
  std::vector<double> net(n_nodes());
  std::vector<double> arriving(n_nodes());
  for (std::size_t c = 0; c < space->n_cells(); ++c)
    for (unsigned face = 0; face < 2 * space->dim; ++face)
      for (const auto &[point, area] : space->face_points(c, face)) {
        const bool is_cut = space->mesh.cells[c].walls[face] == cut_wall;
        const double flow = is_cut ? 0 : dot(relative_velocity(point), area);
        net[space->node_of[point]] += flow;
        arriving[space->node_of[point]] += std::max(flow, 0.0);
      }
  space->assemble(net.data());
  space->assemble(arriving.data());
  for (std::size_t node = 0; node < n_nodes(); ++node)
    net[node] = is_fixed[node] || net[node] - outflow[node] <= 1e-6 * arriving[node]
                    ? 0
                    : (net[node] - outflow[node]) / arriving[node];
  return net;
}

double Generator::set_cell(std::size_t cell, const std::vector<double> &stagnation) {
  const unsigned dim = space->dim;
  const LobattoBasis &basis = *space->basis;
  const std::size_t first = cell * space->n_local;
  // Along each reference axis, in reference units.
  std::vector<Vec> speed(space->n_local);
  std::vector<Vec> diffusivity(space->n_local);
  const bool is_constant = space->is_affine(cell) && level.model.problem.temperature;
  double bound = 0;
  Triad gradients;
  Triad tensor;
  double diffusion_rate = 0;
  for (unsigned q = 0; q < space->n_local; ++q) {
    const Triad &tangents = space->tangents(cell, q);
    if (q == 0 || !is_constant) {
      gradients = tangents.dual();
      diffusion_rate = 0;
      for (unsigned d = 0; d < dim; ++d) {
        tensor[d] = gradients.project(coefficients.diffuse(first + q, gradients[d]));
        for (unsigned e = 0; e <= d; ++e)
          diffusion_rate += (e == d ? 1 : 0.5) * std::abs(tensor[d][e]) * basis.stiffness;
      }
    }
    const double weight = space->weights[first + q];
    const Vec velocity = relative_velocity(first + q);
    const double to_drift = -0.5 / coefficients.diffusion[0][first + q];
    speed[q] = gradients.project(velocity);
    double rate = diffusion_rate;
    for (unsigned d = 0; d < dim; ++d) {
      diffusivity[q][d] = tensor[d][d];
      for (unsigned e = cells.shape.is_orthogonal ? d : 0;
           e <= d && (q == 0 || !cells.shape.is_uniform); ++e)
        cells.metric(cell, q, d, e) =
            tensor[d][e] *
            (cells.shape.is_uniform ? weight / cells.kernel.reference_weights[0] : weight);
      const double drift = cells.drift(cell, q, d) =
          is_symmetric() ? to_drift * dot(tangents[d], velocity) : -weight * speed[q][d];
      rate += std::abs(speed[q][d]) * basis.degree * (basis.degree + 1) +
              (is_symmetric() ? tensor[d][d] * drift * drift : 0);
    }
    bound = std::max(bound, rate);
  }
  if (!is_symmetric())
    stabilize(cell, speed, diffusivity, stagnation);
  add_diagonal(cell, speed, diffusivity);
  return bound;
}

/// Both remedies act only where the flow outruns diffusion on the scale of the nodes.
void Generator::stabilize(std::size_t cell, const std::vector<Vec> &speed,
                          std::vector<Vec> &diffusivity, const std::vector<double> &stagnation) {
  const LobattoBasis &basis = *space->basis;
  const std::size_t first = cell * space->n_local;
  const double resolution = basis.degree * basis.degree;
  for (unsigned d = 0; d < space->dim; ++d)
    for (unsigned index = 0; index < space->n_lines(); ++index) {
      const Line line = space->line(d, index);
      // Damp the top mode, as upwinding would.
      double excess = 0;
      for (unsigned i = 0; i < basis.size(); ++i)
        excess += space->weights[first + line[i]] *
                  std::max(0.0, std::abs(speed[line[i]][d]) - diffusivity[line[i]][d] * resolution);
      cells.set_damping(cell, d, index, 2 * basis.degree * excess);

      // A pile that is thinner than the nodes can hold would grow without bound. Widened to just
      // what they can, it is stable, and still shows that the mesh must be refined.
      for (const unsigned end : {0U, basis.degree}) {
        const unsigned q = line[end];
        const double piling =
            (end == 0 ? -1 : 1) * speed[q][d] * stagnation[space->node_of[first + q]];
        const double lacking = 3 * piling / resolution - diffusivity[q][d];
        for (unsigned i = 0; i < basis.size() && lacking > 0; ++i) {
          const double added =
              lacking * std::pow(1 - std::abs(basis.nodes[i] - basis.nodes[end]), basis.degree);
          cells.metric(cell, line[i], d, d) += space->weights[first + line[i]] * added;
          diffusivity[line[i]][d] += added;
        }
      }
    }
}

/// Leaves about the diagonal of the cell's matrix in `slots`.
void Generator::add_diagonal(std::size_t cell, const std::vector<Vec> &speed,
                             const std::vector<Vec> &diffusivity) {
  const LobattoBasis &basis = *space->basis;
  const double *const weights = &space->weights[cell * space->n_local];
  std::array<double, max_degree + 3> own_stiffness{};
  for (unsigned i = 0; i < basis.size(); ++i)
    for (unsigned k = 0; k < basis.size(); ++k)
      own_stiffness[i] += std::pow(basis.derivative(k, i), 2) * basis.weights[k] / basis.weights[i];
  for (unsigned d = 0; d < space->dim; ++d)
    for (unsigned index = 0; index < space->n_lines(); ++index) {
      const Line line = space->line(d, index);
      // What varies along a line has little say, beside the steep slopes near its ends.
      for (unsigned i = 0; i < basis.size(); ++i) {
        const unsigned q = line[i];
        slots[level.layout->slot(cell, q)] +=
            weights[q] *
            (std::abs(speed[q][d] * (is_symmetric() ? cells.drift(cell, q, d) / 2 : 1)) +
             own_stiffness[i] * std::max({diffusivity[q][d], diffusivity[line[i - (i > 0)]][d],
                                          diffusivity[line[i + (i < basis.degree)]][d]}));
      }
    }
}

void Generator::apply(const Vector &u, Vector &result, const Epilogue &epilogue) const {
  level.budget.spend(1000 + 4 * space->mean_n_points());
  const BatchLayout &layout = *level.layout;
  cells.apply(u.data(), slots.data());
  result.resize(u.size());
  layout.assemble(*space, slots.data(), result.data());
  auto exits = result.tail(n_exits());
  exits.setZero();
  for (const auto &[node, exit, share] : fixed_drains)
    exits[exit] += share * layout.gather(slots.data(), node);
  for (const auto &[node, exit, rate] : flowing_drains)
    exits[exit] -= rate * u[node];
  if (n_exits() > 0)
    space->team->reduce({exits.data(), n_exits()}, Team::Reduction::sum);

  for_each_chunk(u.size(), 4096, [&](const Chunk &chunk) {
    const std::size_t n = std::min(chunk.size, n_nodes() - std::min(chunk.first, n_nodes()));
    layout.gather(slots.data(), chunk.first, {&result[chunk.first], n});
    const auto part = Eigen::seqN(chunk.first, chunk.size);
    if (has_outflow)
      result(part) += outflow(part).cwiseProduct(u(part));
    result(part).array() *= inverse_mass(part).array();
    if (epilogue)
      epilogue(chunk.first, chunk.size);
  });
}

Vector Generator::operator*(const Vector &u) const {
  Vector result;
  apply(u, result);
  return result;
}

void Generator::cell_matrix(std::size_t cell, std::span<double> matrix) const {
  cells.add_cell_matrix(cell, matrix);
  const unsigned n = space->n_local;
  for (unsigned i = 0; i < n; ++i)
    for (unsigned j = 0; j < n && is_fixed[space->node_of[cell * n + i]]; ++j)
      matrix[j * n + i] = matrix[i * n + j] = 0;
}

Vector Generator::exit_shares(unsigned exit) const {
  Vector shares = Vector::Zero(mass.size());
  for (const Drain &drain : fixed_drains)
    shares[drain.node] += drain.exit == exit ? drain.factor : 0;
  space->assemble(shares.data());
  return shares;
}

Vector Generator::exit_weights(unsigned exit) const {
  const Vector shares = exit_shares(exit);
  Vector weights = Vector::Zero(mass.size());
  for (const Drain &drain : flowing_drains)
    weights[drain.node] += drain.exit == exit ? drain.factor : 0;
  const unsigned n = space->n_local;
  for (std::size_t c = 0; c < space->n_cells(); ++c) {
    const auto nodes = std::span(space->node_of).subspan(c * n, n);
    if (std::ranges::none_of(nodes, [&](unsigned node) { return shares[node] > 0; }))
      continue;
    std::vector<double> matrix(std::size_t{n} * n);
    cells.add_cell_matrix(c, matrix);
    for (unsigned j = 0; j < n; ++j)
      for (unsigned i = 0; i < n; ++i)
        weights[nodes[j]] -= shares[nodes[i]] * matrix[j * n + i];
  }
  space->assemble(weights.data());
  return weights;
}

Vector Generator::state_with(const Vector &masses) const {
  return masses.cwiseQuotient(unit_mass);
}

void Generator::absorb(Vector &masses) const {
  if (n_exits() == 0)
    return;
  Vector taken = Vector::Zero(n_exits());
  for (const auto &[node, exit, share] : fixed_drains)
    taken[exit] += share * masses[node];
  masses.tail(n_exits()) += space->team->sums(std::move(taken));
  masses = (inverse_mass.array() == 0).select(0, masses);
}

void Generator::remove_mass(Vector &u) const {
  const double excess = mass_of(u);
  if (is_symmetric())
    u -= excess * ground;
  else if (excess != 0)
    u -= excess / total_size(*space, unit_mass.cwiseProduct(u)) * u.cwiseAbs();
}

std::vector<double> Generator::unknown_at_points(const Vector &u) const {
  std::vector<double> values(space->n_points());
  const auto &factors = coefficients.jump_factors;
  for_each_point(values.size(), [&](std::size_t point) {
    values[point] = u[space->node_of[point]] * (factors.empty() ? 1 : factors[point]);
  });
  return values;
}

std::vector<double> Generator::density_at_points(const Vector &u) const {
  return is_symmetric() ? unknown_at_points(u.cwiseProduct(ground)) : unknown_at_points(u);
}

Columns Generator::current_at_points(const Vector &u) const {
  const auto values = unknown_at_points(u);
  Columns current = gradient_at_points(*space, values);
  for_each_chunk(values.size(), 8192, [&](const Chunk &chunk) {
    for (std::size_t point = chunk.first; point < chunk.first + chunk.size; ++point) {
      Vec slope;
      for (unsigned d = 0; d < space->dim; ++d)
        slope[d] = current[d][point];
      // The ground state's own slope takes up half of the drift.
      const Vec flux =
          (is_symmetric() ? 0.5 : 1) * values[point] * coefficients.velocity_at(point) -
          coefficients.diffuse(point, slope);
      for (unsigned d = 0; d < space->dim; ++d)
        current[d][point] = flux[d] * (is_symmetric() ? ground[space->node_of[point]] : 1);
    }
  });
  return current;
}

double Generator::pace(const Vector &u) const {
  double total = 0;
  double speed = 0;
  double diffusivity = 0;
  Vec mean;
  double square = 0;
  const Vec origin = space->mesh.patches[0].corners[0];
  for (std::size_t point = 0; point < space->n_points();
       point += 1 + static_cast<std::size_t>(space->mean_n_points()) / 4001) {
    const double value = u[space->node_of[point]];
    const double share = space->weights[point] * std::abs(value * (is_symmetric() ? value : 1));
    const Vec x = space->position(point) - origin;
    total += share;
    speed += share * rhoflow::norm(relative_velocity(point));
    diffusivity += share * coefficients.diffusion_trace(point) / space->dim;
    mean += share * x;
    square += share * dot(x, x);
  }
  const auto sums = space->team->sums(std::array{total, speed, diffusivity, square});
  std::tie(total, speed, diffusivity, square) = std::tuple_cat(sums);
  mean = space->team->sums(mean);
  const double variance = square / total - dot(mean, mean) / (total * total);
  const double rate = (diffusivity / variance + speed / std::sqrt(variance)) / (2 * total);
  return std::isnormal(rate) && rate > 0 ? std::min(rate, spectral_bound) : spectral_bound;
}

} // namespace rhoflow::conforming
