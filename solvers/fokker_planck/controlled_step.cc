#include "solvers/fokker_planck/controlled_step.h"

#include "solvers/numerics/parallel.h"
#include "solvers/problem/input_error.h"

#include <Eigen/LU>

#include <format>

namespace rhoflow::conforming {
namespace {

using Link = Decomposition::Link;
using Region = Decomposition::Region;

constexpr std::size_t max_links = 11'000;

Region region_of(const Space &cut, std::vector<std::size_t> cells,
                 const std::vector<bool> &is_on_rim) {
  Mesh mesh = cut.mesh;
  mesh.cells.clear();
  for (const std::size_t cell : cells)
    mesh.cells.push_back(cut.mesh.cells[cell]);
  const Space own(std::move(mesh), cut.basis->degree);
  std::vector<unsigned> nodes(own.n_nodes);
  for (std::size_t point = 0; point < own.n_points(); ++point)
    nodes[own.node_of[point]] =
        cut.node_of[cells[point / own.n_local] * own.n_local + point % own.n_local];
  std::vector<unsigned> rim;
  for (unsigned node = 0; node < nodes.size(); ++node)
    if (is_on_rim[nodes[node]])
      rim.push_back(node);
  return {std::move(cells), std::move(nodes), Dissection(own, rim)};
}

/// The jump is these factors times ρ on each side. Where D jumps, (n·D n) ρ is what is continuous.
std::array<double, 2> jump_weights(const Generator &generator, const Link &link) {
  std::array<double, 2> across{};
  for (const unsigned side : {0, 1}) {
    const std::size_t point = link.points[side];
    across[side] = dot(link.normal, generator.coefficients.diffuse(point, link.normal));
    if (!(across[side] > 1e-9 * generator.coefficients.diffusion_trace(point))) {
      const Vec x = generator.space->position(point);
      throw InputError(keys::scheme,
                       std::format("interface control needs diffusion across each interface, and "
                                   "there is none at ({:n:.6g}); use conforming",
                                   std::span(x).first(generator.space->dim)));
    }
  }
  const double mean = (across[0] + across[1]) / 2;
  return {across[0] / mean, -across[1] / mean};
}

/// Fluxes and jumps are scaled by the root of each link's area, so that plain norms are integrals.
/// The jumps are then j - T g, where j is what they would be without any flux.
class ControlledStep {
public:
  ControlledStep(const Decomposition &parts, const Generator &generator, double shift,
                 double penalty, ControlTally &tally)
      : parts(parts), level(generator.level), weight(penalty / 2), tally(tally),
        solvers(parts.regions.size()) {
    const double n_links = parts.links.size();
    if (n_links > max_links)
      throw Stalled(std::format("the interfaces have {} points, and interface control takes {}",
                                n_links, max_links));
    double setup_work = std::pow(n_links, 3) / 40;
    for (const Region &region : parts.regions) {
      const double n_entries = region.dissection.fronts.back().n_entries;
      const double n_rim = region.rim().size();
      setup_work += region.dissection.n_operations / 40 + 8 * n_entries + std::pow(n_rim, 3) / 10;
      step_work += n_entries + 4 * n_rim * n_rim;
    }
    level.budget.spend(setup_work);
    attach_links(generator);
    parallel_for(solvers.size(), [&](std::size_t r) { factor_region(generator, shift, r); });
    if (n_links > 0)
      factor_preconditioner();
  }

  void solve(std::span<double> values) {
    struct State {
      Vector values;
      std::vector<double> work;
      Vector rim;
    };
    std::vector<State> states(solvers.size());
    for_each_region([&](std::size_t r) {
      const Region &region = parts.regions[r];
      auto &[own, work, rim] = states[r];
      own.resize(region.nodes.size());
      for (std::size_t i = 0; i < region.nodes.size(); ++i)
        own[i] = values[region.nodes[i]];
      work = solvers[r].factors->condense({own.data(), region.nodes.size()});
      rim.resize(region.rim().size());
      for (Eigen::Index i = 0; i < rim.size(); ++i)
        rim[i] = own[region.rim()[i]] + work[work.size() - rim.size() + i];
      rim = solvers[r].response * rim;
    });
    Vector jumps = Vector::Zero(parts.links.size());
    for (std::size_t r = 0; r < solvers.size(); ++r)
      for (const End &end : solvers[r].ends)
        jumps[end.link] += end.in_jump * states[r].rim[end.place];

    const Vector fluxes = minimize(std::move(jumps));
    for_each_region([&](std::size_t r) {
      const Region &region = parts.regions[r];
      auto &[own, work, rim] = states[r];
      rim -= solvers[r].response * on_rim(r, fluxes, &End::in_load);
      for (Eigen::Index i = 0; i < rim.size(); ++i)
        own[region.rim()[i]] = rim[i];
      solvers[r].factors->expand({own.data(), region.nodes.size()}, work);
      for (std::size_t i = 0; i < region.nodes.size(); ++i)
        values[region.nodes[i]] = own[i];
    });
  }

private:
  /// Where a link meets a region's rim.
  struct End {
    std::size_t link;
    unsigned place;
    double in_load; ///< What a unit flux takes from the region.
    double in_jump;
  };

  struct RegionSolver {
    std::vector<End> ends;
    std::optional<Condensation> factors;
    Eigen::MatrixXd response; ///< Of the values on the rim to loads there.
  };

  const Decomposition &parts;
  const Level &level;
  double weight;
  ControlTally &tally;
  std::vector<RegionSolver> solvers;
  Eigen::PartialPivLU<Eigen::MatrixXd> preconditioner;
  double step_work = 2000;

  void for_each_region(const std::function<void(std::size_t)> &task) const {
    for_each_chunk(solvers.size(), step_work > 2e5 ? 1 : solvers.size(), [&](const Chunk &chunk) {
      for (std::size_t r = chunk.first; r < chunk.first + chunk.size; ++r)
        task(r);
    });
  }

  void attach_links(const Generator &generator) {
    std::map<unsigned, std::pair<std::size_t, unsigned>> places;
    for (std::size_t r = 0; r < solvers.size(); ++r)
      for (unsigned place = 0; const unsigned node : parts.regions[r].rim())
        places[parts.regions[r].nodes[node]] = {r, place++};
    for (std::size_t k = 0; k < parts.links.size(); ++k) {
      const Link &link = parts.links[k];
      const auto node = [&](unsigned side) { return generator.space->node_of[link.points[side]]; };
      if (generator.is_fixed[node(0)] && generator.is_fixed[node(1)])
        continue;
      const auto weights = jump_weights(generator, link);
      const double root = std::sqrt(link.area);
      for (const unsigned side : {0, 1}) {
        const auto [region, place] = places.at(node(side));
        // A region that touches an absorbing wall at a single node holds it at zero by itself.
        if (!generator.is_fixed[node(side)])
          solvers[region].ends.push_back(
              {k, place, side == 0 ? root : -root, root * weights[side]});
      }
    }
  }

  void factor_region(const Generator &generator, double shift, std::size_t r) {
    const Region &region = parts.regions[r];
    std::vector<double> diagonal;
    diagonal.reserve(region.nodes.size());
    for (const unsigned node : region.nodes)
      diagonal.push_back(shift * generator.mass[node] + generator.outflow[node]);
    const auto cell_matrix = [&](std::size_t cell, std::span<double> matrix) {
      generator.cell_matrix(region.cells[cell], matrix);
    };
    Condensation &factors =
        solvers[r].factors.emplace(region.dissection, cell_matrix, diagonal, false);
    const Eigen::Index n = region.rim().size();
    if (n == 0)
      return;
    const Eigen::Index size = region.dissection.fronts.back().nodes.size();
    Eigen::MatrixXd complement =
        Eigen::Map<Eigen::MatrixXd>(factors.last_front.data(), size, size).bottomRightCorner(n, n);
    factors.last_front = std::vector<double>();
    for (Eigen::Index i = 0; i < n; ++i)
      complement(i, i) += diagonal[region.rim()[i]];
    solvers[r].response = complement.partialPivLu().inverse();
  }

  /// (T + √weight)² is within a factor of 2 of the Hessian TᵀT + weight, if T is symmetric.
  void factor_preconditioner() {
    const Eigen::Index n = parts.links.size();
    Eigen::MatrixXd matrix = Eigen::MatrixXd::Zero(n, n);
    for (const RegionSolver &solver : solvers)
      for (const End &from : solver.ends)
        for (const End &to : solver.ends)
          matrix(to.link, from.link) +=
              to.in_jump * solver.response(to.place, from.place) * from.in_load;
    // Where interfaces cross, a flux around the crossing changes nothing, and T is singular.
    for (Eigen::Index i = 0; i < n; ++i)
      matrix(i, i) += std::max(std::sqrt(weight), 1e-9 * std::abs(matrix(i, i)));
    preconditioner.compute(matrix);
  }

  Vector on_rim(std::size_t r, const Vector &on_links, double End::*factor) const {
    Vector sums = Vector::Zero(solvers[r].response.rows());
    for (const End &end : solvers[r].ends)
      sums[end.place] += end.*factor * on_links[end.link];
    return sums;
  }

  /// T or its transpose, by one solve in each region.
  Vector respond(const Vector &on_links, bool transposed) const {
    std::vector<Vector> rims(solvers.size());
    for_each_region([&](std::size_t r) {
      if (transposed)
        rims[r] = solvers[r].response.transpose() * on_rim(r, on_links, &End::in_jump);
      else
        rims[r] = solvers[r].response * on_rim(r, on_links, &End::in_load);
    });
    Vector result = Vector::Zero(on_links.size());
    for (std::size_t r = 0; r < solvers.size(); ++r)
      for (const End &end : solvers[r].ends)
        result[end.link] += (transposed ? end.in_load : end.in_jump) * rims[r][end.place];
    return result;
  }

  /// Conjugate gradients, whose preconditioned gradient is about the jump that can still be
  /// removed.
  Vector minimize(Vector jumps) {
    constexpr unsigned max_iterations = 200;
    const double reduction = std::max(1e-3 * level.accuracy, 1e-15);
    const double enough = std::pow(reduction * jumps.norm(), 2);
    Vector fluxes = Vector::Zero(jumps.size());
    Vector direction = fluxes;
    unsigned n_iterations = 0;
    for (double last_square = infinity; enough > 0 && n_iterations < max_iterations;
         ++n_iterations) {
      const Vector descent =
          preconditioner.transpose().solve(Vector(respond(jumps, true) - weight * fluxes));
      const double square = descent.squaredNorm();
      const bool is_round_off = square > 0.5 * last_square && square < 1e8 * enough;
      if (!(square > enough) || is_round_off)
        break;
      direction = Vector(preconditioner.solve(descent)) + square / last_square * direction;
      const Vector change = respond(direction, false);
      const double length = square / (change.squaredNorm() + weight * direction.squaredNorm());
      fluxes += length * direction;
      jumps -= length * change;
      last_square = square;
    }
    level.budget.spend(step_work + (n_iterations + 0.5) * jumps.size() * jumps.size());
    if (n_iterations == max_iterations)
      throw Stalled("the search for the fluxes on the interfaces did not converge");
    ++tally.n_steps;
    tally.n_iterations += n_iterations;
    tally.most_iterations = std::max(tally.most_iterations, n_iterations);
    return fluxes;
  }
};

} // namespace

std::span<const unsigned> Decomposition::Region::rim() const {
  const Dissection::Front &last = dissection.fronts.back();
  return std::span(last.nodes).last(last.n_remaining());
}

Decomposition::Decomposition(const Space &whole, const Space &cut,
                             const std::vector<unsigned> &region_of_cell) {
  std::map<std::pair<unsigned, unsigned>, std::size_t> link_between;
  std::vector<bool> is_on_rim(cut.n_nodes);
  for (SharedFace sides : faces_between(whole.mesh, region_of_cell)) {
    std::ranges::sort(sides, {}, [&](const CellFace &side) { return region_of_cell[side.cell]; });
    std::map<unsigned, std::size_t> opposite;
    for (const FacePoint &other : whole.face_points(sides[1].cell, sides[1].face))
      opposite[whole.node_of[other.point]] = other.point;
    for (const auto &[point, area] : whole.face_points(sides[0].cell, sides[0].face)) {
      const std::size_t twin = opposite.at(whole.node_of[point]);
      const auto [entry, is_new] =
          link_between.try_emplace({cut.node_of[point], cut.node_of[twin]}, links.size());
      if (is_new)
        links.push_back({{point, twin}, normalized(area), 0});
      links[entry->second].area += norm(area);
      is_on_rim[cut.node_of[point]] = is_on_rim[cut.node_of[twin]] = true;
    }
  }
  std::vector<std::vector<std::size_t>> cells(std::ranges::max(region_of_cell));
  for (std::size_t c = 0; c < region_of_cell.size(); ++c)
    cells[region_of_cell[c] - 1].push_back(c);
  regions.reserve(cells.size());
  for (auto &own : cells)
    regions.push_back(region_of(cut, std::move(own), is_on_rim));
}

Mismatch mismatch_of(const Decomposition &parts, const Generator &generator, const Vector &u,
                     double penalty) {
  const auto density = generator.density_at_points(u);
  const Columns current = generator.current_at_points(u);
  Mismatch mismatch;
  for (const Link &link : parts.links) {
    const auto [first, second] = link.points;
    if (generator.is_fixed[generator.space->node_of[first]])
      continue;
    const auto weights = jump_weights(generator, link);
    const double jump = weights[0] * density[first] + weights[1] * density[second];
    double flux = 0;
    for (std::size_t d = 0; d < current.size(); ++d)
      flux += link.normal[d] * (current[d][first] + current[d][second]) / 2;
    if (const auto &motion = generator.space->mesh_velocity; !motion.empty())
      flux -= link.normal[0] * motion[first] * (density[first] + density[second]) / 2;
    mismatch.largest_jump = std::max(mismatch.largest_jump, std::abs(jump));
    mismatch.functional += link.area * (jump * jump + penalty / 2 * flux * flux);
  }
  return mismatch;
}

NodeSolver controlled_step(const Decomposition &parts, const Generator &generator, double shift,
                           double penalty, ControlTally &tally) {
  return [step = std::make_shared<ControlledStep>(parts, generator, shift, penalty, tally)](
             std::span<double> values) { step->solve(values); };
}

} // namespace rhoflow::conforming
