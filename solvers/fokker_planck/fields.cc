#include "solvers/fokker_planck/fields.h"

#include "solvers/fokker_planck/regions.h"
#include "solvers/fokker_planck/resolvent.h"
#include "solvers/fokker_planck/space_density.h"

#include <format>

namespace rhoflow::conforming {
namespace {

/// This rank's sides of the faces between regions.
std::vector<CellFace> interface_faces(const Space &space, const std::vector<unsigned> &regions) {
  const auto &numbers = space.cell_numbers;
  std::vector<CellFace> own;
  for (const SharedFace &sides : faces_between(space.whole_mesh(), regions))
    for (const auto &[cell, face] : sides)
      if (const auto found = std::ranges::lower_bound(numbers, cell);
          found != numbers.end() && *found == cell)
        own.push_back({static_cast<std::size_t>(found - numbers.begin()), face});
  return own;
}

/// The integral of |[n·J]| over those faces.
double current_jump(const Space &space, const Columns &current,
                    const std::vector<CellFace> &faces) {
  Vector leaving = Vector::Zero(space.n_nodes);
  for (const auto &[cell, face] : faces)
    for (const auto &[point, area] : space.face_points(cell, face))
      for (unsigned d = 0; d < space.dim; ++d)
        leaving[space.node_of[point]] += area[d] * current[d][point];
  space.assemble(leaving.data());
  return total_size(space, leaving);
}

/// Turns values at a space's points into a frame on equally spaced ones.
class FrameBuilder {
public:
  FrameBuilder(const Space &space, double time) : space(space), frame{time, {}} {
    // A picture needs fewer digits than a result, and a file in 3D grows with the cube.
    const unsigned degree = std::min(space.basis->degree, space.dim == 3 ? 4 : max_degree);
    std::vector<double> places;
    for (unsigned i = 0; i <= degree; ++i)
      places.push_back(1.0 * i / degree);
    to_places.assign(space.dim, space.basis->values_at(places));
    n_local = integer_power(degree + 1, space.dim);
    LagrangeCells cells{{}, degree};
    for (const auto &coordinates : space.points)
      cells.points.push_back(resample(coordinates));
    frame.geometry = std::move(cells);
  }

  const Columns &points() const { return std::get<LagrangeCells>(frame.geometry).points; }

  std::vector<double> resample(std::span<const double> values) const {
    std::vector<double> result(space.n_cells() * n_local);
    space.for_each_cell([&](std::size_t c) {
      std::ranges::copy(transform(to_places, values.subspan(c * space.n_local, space.n_local)),
                        &result[c * n_local]);
    });
    return result;
  }

  void add(std::string name,
           const std::function<double(std::size_t point, std::size_t cell)> &value) {
    std::vector<double> values(points()[0].size());
    for (std::size_t point = 0; point < values.size(); ++point)
      values[point] = value(point, point / n_local);
    frame.fields.push_back({std::move(name), {std::move(values)}});
  }

  /// The unknown is the polynomial, so it is what gets interpolated.
  void add_density(std::string name, const Generator &generator, const Vector &u) {
    const bool has_formula = !generator.is_symmetric() || generator.level.model.is_gradient_flow;
    const auto values =
        resample(has_formula ? generator.unknown_at_points(u) : generator.density_at_points(u));
    const auto factors =
        has_formula ? generator.density_factors(points()) : std::vector(values.size(), 1.0);
    add(std::move(name),
        [&](std::size_t point, std::size_t) { return values[point] * factors[point]; });
  }

  const Space &space;
  Frame frame;

private:
  std::vector<LineMatrix> to_places;
  unsigned n_local;
};

/// The committor of each exit and the mean exit time, which solve the adjoint equation.
void add_backward_fields(const Generator &generator, FrameBuilder &builder, Observer &observer) {
  if (!(factorization_work(generator) < 3e10))
    return observer.note(
        "The committors are left out of the ParaView files: the mesh is too large.");
  const Factorization adjoint(generator, 0, true);
  const auto add = [&](std::string name, Vector values, const Vector &on_walls) {
    adjoint.solve({values.data(), generator.n_nodes()});
    std::vector<double> at_points;
    at_points.reserve(builder.space.n_points());
    for (const unsigned node : builder.space.node_of)
      at_points.push_back(generator.is_fixed[node] ? on_walls[node] : values[node]);
    builder.frame.fields.push_back({std::move(name), {builder.resample(at_points)}});
  };
  const auto &names = generator.level.model.exit_names;
  for (unsigned exit = 0; exit < names.size(); ++exit)
    add("committor_" + names[exit], generator.exit_weights(exit), generator.exit_shares(exit));
  add("mean_exit_time", generator.mass, Vector::Zero(generator.mass.size()));
}

class FieldReport {
public:
  FieldReport(const Solution &solution, Observer &observer)
      : solution(solution), level(*solution.level), model(level.model), observer(observer) {}

  void report(const Snapshot &snapshot, Checks &checks) {
    const bool is_gibbs = snapshot.time == infinity && model.is_gradient_flow && model.is_closed();
    const Form form = is_gibbs ? Form::symmetric : solution.form;
    if (!generator || model.depends_on_time ||
        generator->is_symmetric() != (form == Form::symmetric)) {
      generator.emplace(level, snapshot.dynamics_time, form);
      regions = region_numbers(model, *generator->space, generator->time);
      interfaces = interface_faces(*generator->space, regions);
    }
    const Space &space = *generator->space;
    const Vector u = generator->state_with(snapshot.masses);
    const Columns current =
        snapshot.mean_current.empty() ? generator->current_at_points(u) : snapshot.mean_current;
    if (observer.wants_frames())
      send_frame(snapshot, u, current);
    if (observer.wants_densities())
      observer.density(snapshot.time, SpaceDensity(space, generator->unknown_at_points(u),
                                                   [&](const Columns &points) {
                                                     return generator->density_factors(points);
                                                   }));
    const auto density = generator->density_at_points(u);
    const double jump = current_jump(space, current, interfaces);
    checks.table.rows.push_back({snapshot.time, std::abs(total(space, snapshot.masses) - 1),
                                 negative_mass(space, density), jump});
    checks.current_jump = std::max(checks.current_jump, snapshot.time > 0 ? jump : 0);
  }

private:
  const Solution &solution;
  const Level &level;
  const Model &model;
  Observer &observer;
  std::optional<Generator> generator;
  std::vector<unsigned> regions;
  std::vector<CellFace> interfaces;

  void send_frame(const Snapshot &snapshot, const Vector &u, const Columns &current) {
    FrameBuilder builder(*generator->space, snapshot.time);
    builder.add_density("density", *generator, u);
    Field &flow = builder.frame.fields.emplace_back(Field{"current", {}});
    for (const auto &component : current)
      flow.components.push_back(builder.resample(component));
    const Samples potential = model.potential(builder.points(), generator->time)[0];
    builder.add("potential", [&](std::size_t point, std::size_t) { return potential[point]; });
    builder.add("region", [&](std::size_t, std::size_t cell) {
      return regions[builder.space.cell_numbers[cell]];
    });
    if (const Team &team = *builder.space.team; !team.is_alone())
      builder.add("rank", [&](std::size_t, std::size_t) { return team.rank; });
    if (&snapshot == &solution.snapshots.back()) {
      add_modes(builder);
      if (!model.is_closed() && !model.depends_on_time && model.wants_limit())
        add_backward_fields(*generator, builder, observer);
    }
    observer.frame("solution", builder.frame);
  }

  void add_modes(FrameBuilder &builder) const {
    std::optional<Generator> own;
    if (!solution.modes.empty() &&
        generator->is_symmetric() != (solution.mode_form == Form::symmetric))
      own.emplace(level, 0, solution.mode_form);
    for (std::size_t k = 0; k < solution.modes.size(); ++k)
      builder.add_density(std::format("mode_{}", k + 1), own ? *own : *generator,
                          solution.modes[k].shape);
  }
};

} // namespace

std::string Checks::summary(const Model &model, const Results &results) const {
  std::string line =
      std::format("Checks: mass defect {:.1e}, negative mass {:.1e}, jump of n·J {:.1e}",
                  mass_defect, negative_mass, current_jump);
  if (!model.is_gradient_flow || !model.is_closed())
    return line + ".";
  double rise = 0;
  const Estimate *last = nullptr;
  for (const Estimate &estimate : results.estimates)
    if (estimate.quantity == "free_energy") {
      rise = std::max(rise, last ? estimate.value - last->value : 0);
      last = &estimate;
    }
  line += std::format(", rise of the free energy {:.1e}", rise);
  const Estimate *const latest = results.find("free_energy", model.last_finite_time());
  if (latest && gibbs_free_energy)
    line +=
        std::format("; relative entropy to the Gibbs state {:.2g} at t = {:g}",
                    std::max(0.0, latest->value - *gibbs_free_energy) / *model.problem.temperature,
                    latest->time);
  return line + ".";
}

void report_fields(const Solution &solution, Checks &checks, Observer &observer) {
  const PhaseTimer timer(observer, "fields, with their writing");
  checks.mass_defect = std::max(checks.mass_defect, solution.worst_mass_defect);
  checks.negative_mass = std::max(checks.negative_mass, solution.assessment.worst_negative_mass);
  FieldReport fields(solution, observer);
  for (const Snapshot &snapshot : solution.snapshots)
    if (snapshot.time > 0 || std::holds_alternative<Formula>(solution.level->model.problem.start))
      fields.report(snapshot, checks);
}

} // namespace rhoflow::conforming
