#include "solvers/fokker_planck/coefficients.h"

#include "solvers/fokker_planck/cell_operator.h"
#include "solvers/numerics/parallel.h"
#include "solvers/problem/input_error.h"

#include <algorithm>
#include <format>
#include <ranges>

namespace rhoflow::conforming {
namespace {

[[noreturn]] void refuse_diffusion(const Space &space, std::size_t point, std::string_view fault) {
  const Vec x = space.position(point);
  throw InputError(keys::diffusion, std::format("at ({:n:.6g}) the diffusion {}",
                                                std::span(x).first(space.dim), fault));
}

void require_semi_definite(const Coefficients &coefficients, const Space &space,
                           std::size_t point) {
  const double trace = coefficients.diffusion_trace(point);
  Triad tensor;
  for (unsigned d = 0; d < space.dim; ++d)
    tensor[d] = (trace > 0 ? 1 / trace : 1) * coefficients.diffuse(point, Vec::unit(d));
  constexpr double round_off = 1e-10;
  bool is_valid = trace >= 0 && tensor.determinant() >= -round_off;
  for (unsigned i = 0; i < space.dim; ++i)
    for (unsigned j = 0; j < i; ++j) {
      if (std::abs(tensor[i][j] - tensor[j][i]) > round_off)
        refuse_diffusion(space, point, "is not symmetric");
      is_valid =
          is_valid && tensor[i][i] * tensor[j][j] - tensor[i][j] * tensor[j][i] >= -round_off;
    }
  if (!is_valid || std::min({tensor[0][0], tensor[1][1], tensor[2][2]}) < -round_off)
    refuse_diffusion(space, point,
                     space.dim == 1 ? "is negative" : "is not positive semi-definite");
}

/// The normal of the face of a cell through a point on which `other` is across.
Vec shared_normal(const Space &space, std::size_t point, std::size_t other) {
  const std::size_t cell = point / space.n_local;
  const auto across =
      std::span(space.node_of).subspan(other / space.n_local * space.n_local, space.n_local);
  for (unsigned face = 0; face < 2 * space.dim; ++face) {
    const auto on_face = space.face_points(cell, face);
    const auto own = std::ranges::find(on_face, point, &FacePoint::point);
    const auto is_shared = [&](const FacePoint &p) {
      return std::ranges::contains(across, space.node_of[p.point]);
    };
    if (own != on_face.end() && std::ranges::all_of(on_face, is_shared))
      return normalized(own->area);
  }
  return {};
}

/// The factors that make D n ρ continuous among the points of one node.
void balance_node(const Coefficients &coefficients, const Space &space,
                  const std::vector<std::size_t> &points, std::vector<double> &factors) {
  std::vector<std::size_t> settled{points[0]};
  for (std::size_t k = 0; k < settled.size(); ++k)
    for (const std::size_t point : points) {
      if (std::ranges::count(settled, point) > 0)
        continue;
      const Vec normal = shared_normal(space, settled[k], point);
      if (norm(normal) == 0)
        continue;
      const Vec known = factors[settled[k]] * coefficients.diffuse(settled[k], normal);
      const Vec own = coefficients.diffuse(point, normal);
      settled.push_back(point);
      if (norm(known) + norm(own) == 0)
        continue;
      factors[point] = dot(known, normal) / dot(own, normal);
      if (!(factors[point] > 1e-9 && factors[point] < 1e9))
        refuse_diffusion(space, point, "jumps to zero, where mass would gather on the interface");
      if (norm(known - factors[point] * own) > 1e-7 * norm(known))
        refuse_diffusion(space, point,
                         "jumps in a way that drives a current within the interface; rhoflow "
                         "needs D n to keep its direction across an interface with normal n");
    }
}

std::vector<double> balance_jumps(const Coefficients &coefficients, const Space &space) {
  std::vector<std::size_t> first_point(space.n_nodes, -1);
  std::map<unsigned, std::vector<std::size_t>> on_jump;
  for (std::size_t point = 0; point < space.n_points(); ++point) {
    std::size_t &first = first_point[space.node_of[point]];
    first = std::min(first, point);
    // The inner neighbour's value sets the scale, since D may also fall to zero without a jump.
    const std::size_t middle = point / space.n_local * space.n_local + space.n_local / 2;
    const double scale = coefficients.diffusion_trace(point) + coefficients.diffusion_trace(middle);
    for (const Samples &entry : coefficients.diffusion)
      if (std::abs(entry[point] - entry[first]) > 1e-8 * scale)
        on_jump[space.node_of[point]];
  }
  for (std::size_t point = 0; point < space.n_points(); ++point)
    if (const auto node = on_jump.find(space.node_of[point]); node != on_jump.end())
      node->second.push_back(point);
  std::vector<double> factors(space.n_points(), 1.0);
  for (const auto &[node, points] : on_jump)
    balance_node(coefficients, space, points, factors);
  return factors;
}

/// The velocity for which `temperature`'s Boltzmann factor, interpolated, carries no current.
/// Unlike samples of the exact slope, it keeps the right drop in potential across a kink or a cusp
/// within a cell, and changes smoothly as that moves.
std::vector<Samples> smoothed_velocity(const Model &model, const Space &space, double time,
                                       double temperature) {
  const Samples sampled = model.potential(space.points, time)[0];
  std::vector<double> interpolated(space.n_points());
  std::vector<double> factors(space.n_points());
  space.for_each_cell([&](std::size_t c) {
    const auto points = std::views::iota(c * space.n_local, (c + 1) * space.n_local);
    Interval range = Interval::empty();
    for (const std::size_t point : points)
      range.include(sampled[point]);
    // Over a large drop the factor is no polynomial. A higher temperature tends to plain
    // interpolation of the potential.
    const double scale =
        std::hypot(temperature, std::max(0.0, range.width() - 3 * temperature), 1e-300);
    for (const std::size_t point : points) {
      interpolated[point] = std::expm1((range.lower - sampled[point]) / scale);
      factors[point] = scale / (1 + interpolated[point]);
    }
  });
  Columns slope = gradient_at_points(space, interpolated);
  std::vector<Samples> velocity = model.force(space.points, time);
  for (unsigned d = 0; d < space.dim; ++d) {
    for (std::size_t point = 0; point < factors.size(); ++point)
      slope[d][point] = velocity[d][point] + factors[point] * slope[d][point];
    velocity[d] = std::move(slope[d]);
  }
  return velocity;
}

/// Takes the smoothed velocity in cells where it differs much from the exact one, as at the tip of
/// sqrt(x^2 + y^2) or sqrt(|x|).
void tame_cusps(std::vector<Samples> &velocity, const std::vector<Samples> &smoothed,
                const Space &space) {
  Columns tamed(space.dim, std::vector<double>(space.n_points()));
  space.for_each_cell([&](std::size_t c) {
    const auto points = std::views::iota(c * space.n_local, (c + 1) * space.n_local);
    double speed = 0;
    double gap = 0;
    for (unsigned d = 0; d < space.dim; ++d)
      for (const std::size_t point : points) {
        speed = std::max(speed, std::abs(smoothed[d][point]));
        gap = std::max(gap, std::abs(smoothed[d][point] - velocity[d][point]));
      }
    const auto &source = gap > 0.05 * speed ? smoothed : velocity;
    for (unsigned d = 0; d < space.dim; ++d)
      for (const std::size_t point : points)
        tamed[d][point] = source[d][point];
  });
  std::ranges::move(tamed, velocity.begin());
}

} // namespace

Coefficients::Coefficients(const Model &model, const Space &space, double time)
    : dim(space.dim), temperature(model.problem.temperature),
      diffusion(model.diffusion(space.points, time)) {
  const bool varies = !std::ranges::all_of(model.problem.diffusion, &Formula::is_constant);
  for (std::size_t point = 0; point < (varies ? space.n_points() : 1); ++point)
    try {
      require_semi_definite(*this, space, point);
    } catch (const InputError &error) {
      throw time > 0
          ? InputError(keys::diffusion, std::format("{} when t = {:.6g}", error.what(), time))
          : error;
    }
}

Coefficients::Coefficients(const Level &level, const Space &space, double time, Form form)
    : Coefficients(level.model, space, time) {
  const Model &model = level.model;
  const double smoothing = (form == Form::symmetric ? 2 : 1) * temperature.value_or(0);
  try {
    velocity = level.has_unfitted_interfaces ? smoothed_velocity(model, space, time, smoothing)
                                             : model.velocity(space.points, time);
  } catch (const InputError &) {
    // The force is to blame if it fails by itself.
    model.force(space.points, time);
    throw;
  }
  if (model.potential_has_roots)
    tame_cusps(velocity, smoothed_velocity(model, space, time, smoothing), space);
  if (model.diffusion_may_jump && level.has_unfitted_interfaces)
    throw InputError(keys::diffusion,
                     "the diffusion may jump only if the mesh can follow all interfaces, which it "
                     "cannot if they move in two or three dimensions, meet in one, or in three are "
                     "curved or cut curved cells");
  if (model.diffusion_may_jump && !space.team->is_alone()) {
    const auto around = Coefficients(level, level.surroundings->space, time, form).jump_factors;
    for (const std::size_t cell : level.surroundings->own_cells)
      std::copy_n(&around[cell * space.n_local], space.n_local, std::back_inserter(jump_factors));
  } else if (model.diffusion_may_jump)
    jump_factors = balance_jumps(*this, space);
}

double Coefficients::diffusion_trace(std::size_t point) const {
  double trace = 0;
  for (unsigned d = 0; d < dim; ++d)
    trace += diffusion[d * dim + d][point];
  return trace;
}

Columns gradient_at_points(const Space &space, std::span<const double> values) {
  Columns gradient(space.dim, std::vector<double>(space.n_points()));
  const BatchKernel kernel(*space.basis, space.dim);
  const std::size_t n_local = space.n_local;
  const auto differentiate = [&](std::size_t first_cell, double *batch) {
    const std::size_t n_cells = std::min<std::size_t>(batch_lanes, space.n_cells() - first_cell);
    for (std::size_t lane = 0; lane < n_cells; ++lane)
      for (std::size_t q = 0; q < n_local; ++q)
        batch[q * batch_lanes + lane] = values[(first_cell + lane) * n_local + q];
    double *const slopes = batch + n_local * batch_lanes;
    kernel.differentiate(batch, slopes);
    for (std::size_t c = first_cell; c < first_cell + n_cells; ++c) {
      const bool is_affine = space.is_affine(c);
      Triad gradients = space.tangents(c, 0).dual();
      for (std::size_t q = 0; q < n_local; ++q) {
        if (!is_affine)
          gradients = space.tangents(c, q).dual();
        const auto slope = [&](unsigned d) {
          return d < space.dim ? slopes[(d * n_local + q) * batch_lanes + c - first_cell] : 0;
        };
        const Vec physical = gradients.combine({slope(0), slope(1), slope(2)});
        for (unsigned d = 0; d < space.dim; ++d)
          gradient[d][c * n_local + q] = physical[d];
      }
    }
  };
  for_each_chunk(space.n_cells(), batch_lanes * (1 + 1024 / n_local), [&](const Chunk &chunk) {
    AlignedValues batch((space.dim + 1) * n_local * batch_lanes);
    for (std::size_t c = chunk.first; c < chunk.first + chunk.size; c += batch_lanes)
      differentiate(c, batch.data());
  });
  return gradient;
}

} // namespace rhoflow::conforming
