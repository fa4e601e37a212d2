#include "solvers/io/read_fokker_planck.h"

#include "meshes/imported_mesh.h"
#include "meshes/seams.h"
#include "solvers/formula/nearest_name.h"
#include "solvers/io/gmsh_reader.h"
#include "solvers/io/mesh_exits.h"
#include "solvers/io/text.h"
#include "solvers/io/values.h"

#include <format>

namespace rhoflow {
namespace {

std::vector<Wall> read_corner(const Values &values, const Key &key, const Names &with_time,
                              double far) {
  const unsigned dimension = with_time.size() - 1;
  if (!values.has(key))
    return std::vector(dimension, Wall{WallKind::none, far});
  std::vector<Wall> walls;
  for (const Formula &position : values.formulas(key, with_time, ',')) {
    if (!position.is_constant() && !(dimension == 1 && position.variables() == std::vector{1U}))
      throw InputError(key, "a wall is a number or, in one dimension, a formula in t");
    if (!position.is_constant() && !std::isfinite(position(Point(with_time.size()))))
      throw InputError(key, "the wall is not a finite number at t = 0");
    walls.push_back({position.equals(far) ? WallKind::none : WallKind::reflecting, position});
  }
  if (walls.size() != dimension)
    throw InputError(key, std::format("expected {} numbers, found {}", dimension, walls.size()));
  return walls;
}

void mark_absorbing(const Values &values, const Names &variables, std::vector<AxisWalls> &walls) {
  Names sides;
  for (const std::string &variable : variables)
    sides.insert(sides.end(), {variable + " lower", variable + " upper"});
  for (const std::string &side : split_list(values.text(keys::absorbing), ',')) {
    const std::size_t index = std::ranges::find(sides, folded(side), folded) - sides.begin();
    if (index == sides.size())
      throw InputError(keys::absorbing,
                       std::format("'{}' is not a side{}", side, suggestion(side, sides)));
    Wall &wall = index % 2 == 0 ? walls[index / 2].lower : walls[index / 2].upper;
    if (wall.kind == WallKind::none || wall.kind == WallKind::periodic)
      throw InputError(keys::absorbing, std::format("there is no wall at '{}'", side));
    wall.kind = WallKind::absorbing;
  }
}

std::vector<AxisWalls> read_walls(const Values &values, const Names &variables,
                                  const Names &with_time) {
  const auto lower = read_corner(values, keys::lower_corner, with_time, -infinity);
  const auto upper = read_corner(values, keys::upper_corner, with_time, infinity);
  const auto periodic = values.subset(keys::periodic, variables);
  const Point at_start(with_time.size());
  std::vector<AxisWalls> walls;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    const Interval side{lower[i].position(at_start), upper[i].position(at_start)};
    if (!(side.lower < side.upper))
      throw InputError(keys::upper_corner,
                       std::format("for {}, {:g} is not above the lower corner's {:g}",
                                   variables[i], side.upper, side.lower));
    walls.push_back({lower[i], upper[i]});
    if (!periodic[i])
      continue;
    if (!side.is_bounded() || !(lower[i].position + upper[i].position).is_constant())
      throw InputError(keys::periodic, std::format("{} needs fixed, finite corners", variables[i]));
    walls[i].lower.kind = walls[i].upper.kind = WallKind::periodic;
  }
  if (values.has(keys::absorbing))
    mark_absorbing(values, variables, walls);
  return walls;
}

void read_mesh(const Values &values, FokkerPlanckProblem &problem, Notes *notes) {
  for (const Key *key : {&keys::lower_corner, &keys::upper_corner})
    values.forbid(*key, "the mesh file defines the domain");
  values.forbid(keys::periodic, "the mesh file defines the domain; make its walls periodic in "
                                "Gmsh, with Periodic Curve or Periodic Surface");
  MeshedDomain &mesh =
      problem.mesh.emplace(read_gmsh(values.path(keys::mesh_file), problem.dimension(), notes));
  choose_exits(mesh, values.has(keys::absorbing) ? values.text(keys::absorbing) : "", notes);
  for (const Interval &side : box_around(mesh)) {
    const WallKind kind =
        wraps_along(mesh, problem.walls.size()) ? WallKind::periodic : WallKind::reflecting;
    problem.walls.push_back({{kind, side.lower}, {kind, side.upper}});
  }
}

std::vector<Formula> read_diffusion(const Values &values, const Names &with_time) {
  const std::size_t dimension = with_time.size() - 1;
  std::vector<Formula> given = values.formulas(keys::diffusion, with_time);
  if (given.empty()) {
    given.emplace_back(values.number(keys::temperature));
    if (given[0].constant_value() < 0)
      throw InputError(keys::temperature, "a temperature cannot be negative");
  } else
    values.forbid(keys::temperature, "give a Temperature or a Diffusion, not both");
  if (given.size() == dimension * dimension)
    return given;
  if (given.size() != 1 && given.size() != dimension)
    throw InputError(keys::diffusion,
                     std::format("expected 1, {} or {} formulas between semicolons, found {}",
                                 dimension, dimension * dimension, given.size()));
  std::vector<Formula> tensor(dimension * dimension);
  for (std::size_t i = 0; i < dimension; ++i)
    tensor[i * dimension + i] = given[i % given.size()];
  return tensor;
}

std::optional<double> temperature_of(const std::vector<Formula> &diffusion, unsigned dimension) {
  if (!diffusion[0].is_constant())
    return std::nullopt;
  const double temperature = diffusion[0].constant_value();
  for (unsigned entry = 0; entry < diffusion.size(); ++entry)
    if (!diffusion[entry].equals(entry % (dimension + 1) == 0 ? temperature : 0))
      return std::nullopt;
  return temperature;
}

void read_scheme(const Values &values, FokkerPlanckProblem &problem) {
  using enum FokkerPlanckScheme;
  problem.scheme = std::array{
      conforming, conforming, interface_control,
      jko}[values.choice(keys::scheme, {"auto", "conforming", "interface control", "jko"})];
  if (problem.scheme != interface_control)
    values.forbid(keys::control_penalty,
                  "this key needs Discretization/Scheme = interface control");
  else if (values.has(keys::control_penalty))
    problem.discretization.control_penalty = values.positive_number(keys::control_penalty);
}

} // namespace

FokkerPlanckProblem read_fokker_planck(const ParameterFile &file, Notes *notes) {
  file.require_kind(fokker_planck);
  const Values values(file);
  FokkerPlanckProblem problem;

  problem.variables = values.names(keys::variables);
  const unsigned dimension = problem.dimension();
  if (dimension > 3)
    throw InputError(keys::variables,
                     std::format("fokker-planck takes up to three variables, found {}", dimension));
  if (std::ranges::count(problem.variables, "t") > 0)
    throw InputError(keys::variables, "t is the time; give the variable another name");
  Names with_time = problem.variables;
  with_time.emplace_back("t");
  if (values.has(keys::mesh_file))
    read_mesh(values, problem, notes);
  else
    problem.walls = read_walls(values, problem.variables, with_time);

  if (values.has(keys::initial_point)) {
    values.forbid(keys::initial_formula, "give a Formula or a Point, not both");
    problem.start = values.point(keys::initial_point, dimension);
  } else
    problem.start = values.formula(keys::initial_formula, problem.variables);

  problem.potential = values.formula(keys::potential, with_time);
  problem.force = values.has(keys::force) ? values.formulas(keys::force, with_time)
                                          : std::vector<Formula>(dimension);
  if (problem.force.size() != dimension)
    throw InputError(keys::force, std::format("expected {} formulas between semicolons, found {}",
                                              dimension, problem.force.size()));
  problem.diffusion = read_diffusion(values, with_time);
  problem.temperature = temperature_of(problem.diffusion, dimension);
  if (values.has(keys::period))
    problem.period = values.positive_number(keys::period);

  problem.output_times = values.output_times();
  problem.observables = values.observables(
      problem.variables, dimension,
      {"mass", "free_energy", "mean_exit_time", "density_", "velocity_", "exit_", "eigenvalue_"});
  problem.n_eigenvalues = values.whole_number(keys::eigenvalues, 0, 100);
  problem.tolerance = values.tolerance(problem.tolerance.value);
  problem.discretization = values.discretization(dimension, 16);
  read_scheme(values, problem);
  problem.particles = values.particles();
  return problem;
}

} // namespace rhoflow
