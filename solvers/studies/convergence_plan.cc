#include "solvers/studies/convergence_plan.h"

#include "meshes/fitted_mesh.h"
#include "solvers/fokker_planck/model.h"
#include "solvers/fokker_planck/solver.h"
#include "solvers/io/read_fokker_planck.h"
#include "solvers/io/read_sampling.h"
#include "solvers/io/text.h"
#include "solvers/io/values.h"
#include "solvers/studies/convergence_keys.h"

#include <format>
#include <utility>

namespace rhoflow {
namespace {

enum class Knob {
  automatic,
  mesh,
  degree,
  time_step,
  control_penalty,
  tolerance,
  particles,
  steps
};
const Names knob_names{"auto",      "mesh",      "degree", "time step", "control penalty",
                       "tolerance", "particles", "steps"};

using Numbers = std::vector<double>;

std::string number_assignment(const Key &key, double value) {
  return assignment(key, std::format("{:.12g}", value));
}

Numbers geometric(double first, double ratio, unsigned n) {
  Numbers values(n);
  for (unsigned i = 0; i < n; ++i)
    values[i] = first * std::pow(ratio, i);
  return values;
}

Numbers whole(Numbers values) {
  std::ranges::transform(values, values.begin(),
                         [](double x) { return std::max(1.0, std::round(x)); });
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

/// What the plans for all kinds of problem share.
class Planner {
public:
  explicit Planner(const ParameterFile &file) : values(file) {}

protected:
  Knob knob(Knob usual) const {
    const auto chosen = static_cast<Knob>(values.choice(keys::refine, knob_names));
    return chosen == Knob::automatic ? usual : chosen;
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError(keys::refine,
                     std::format("cannot refine '{}': {}", values.text(keys::refine), cause));
  }

  using Changes = std::function<Assignments(double)>;

  static Changes setting(const Key &key, double factor = 1) {
    return [&key, factor](double value) {
      return Assignments{number_assignment(key, factor * value)};
    };
  }

  /// Takes the user's values, or else the `usual` ones, which say which way is finer.
  void set_levels(std::string parameter, const Numbers &usual, const Changes &own,
                  const Changes &finer) {
    plan.parameter = std::move(parameter);
    plan.has_given_values = values.has(keys::refined_values);
    Numbers chosen = plan.has_given_values ? values.positive_numbers(keys::refined_values) : usual;
    const bool counts = usual.front() < usual.back();
    if (counts && plan.has_given_values)
      values.whole_numbers(keys::refined_values, 1, 1'000'000'000'000);
    std::ranges::sort(chosen, {}, [&](double x) { return counts ? x : -x; });
    if (chosen.size() < 2 || chosen.size() > 64 ||
        std::ranges::adjacent_find(chosen) != chosen.end())
      throw InputError(keys::refined_values, "expected 2 to 64 different numbers");
    for (const double value : chosen)
      plan.levels.push_back({value, own(value), finer(value)});
  }

  void set_seeds(unsigned usual) {
    plan.n_seeds =
        values.has(keys::n_seeds) ? values.whole_number(keys::n_seeds, 1, 10'000) : usual;
  }

  /// Holds a key at the user's value, or else at this one.
  void hold(const Key &key, double usual) {
    plan.held.push_back(values.has(key) ? assignment(key, values.text(key))
                                        : number_assignment(key, usual));
  }

  Values values;
  ConvergencePlan plan;
};

/// For the two kinds of problem that a solver solves.
class SolverPlanner : Planner {
public:
  SolverPlanner(const ParameterFile &file, Kinds kind)
      : Planner(file), is_training(kind == mean_field), dim(values.names(keys::variables).size()),
        scheme(folded(values.text(keys::scheme))), fixed(values.discretization(dim, 16)),
        own_tolerance(values.tolerance(is_training ? 1e-4 : 1e-6).value) {
    if (is_training)
      return;
    const FokkerPlanckProblem problem = read_fokker_planck(file);
    const conforming::Model model(problem);
    has_mesh = model.has_diffusion;
    depends_on_time = model.depends_on_time;
    follows_curves =
        dim == 2 && !problem.mesh && !survey_fokker_planck(problem).interfaces.curves.empty();
    if (problem.mesh)
      imported_cells = std::ceil(
          std::pow(FittedMesh(model.all_formulas(), *problem.mesh).mesh().cells.size(), 1.0 / dim));
  }

  ConvergencePlan make() {
    const Knob chosen = knob(usual_knob());
    if (!has_mesh && chosen != Knob::tolerance && chosen != Knob::particles)
      refuse("this problem is solved along characteristics, without a mesh; refine the tolerance");
    if (chosen != Knob::particles)
      values.forbid(keys::n_seeds, "only particles and samplers have seeds");
    switch (chosen) {
    case Knob::mesh:
      refine_mesh();
      break;
    case Knob::degree:
      refine_degree();
      break;
    case Knob::time_step:
      refine_time_step();
      break;
    case Knob::control_penalty:
      refine_penalty();
      break;
    case Knob::tolerance:
      refine_tolerance();
      break;
    case Knob::particles:
      refine_particles();
      break;
    default:
      refuse("only samplers have steps; did you mean 'time step'?");
    }
    return plan;
  }

private:
  bool is_training;
  unsigned dim;
  std::string scheme;
  Discretization fixed;
  double own_tolerance;
  bool has_mesh = scheme != "characteristics" && !values.has(keys::learning_rate);
  bool depends_on_time = false;
  /// Near a curve, its shape decides the size of the cells, whatever Cells says.
  bool follows_curves = false;
  /// For a mesh file, the value of Cells that leaves its mesh as it is.
  std::optional<double> imported_cells;

  Knob usual_knob() const {
    if (!has_mesh)
      return Knob::tolerance;
    if (scheme == "interface control")
      return Knob::control_penalty;
    if (scheme == "jko")
      return Knob::time_step;
    return follows_curves && !fixed.degree ? Knob::degree : Knob::mesh;
  }

  unsigned highest_degree() const { return is_training ? 7 : 16; }

  void hold_tolerance(double usual) {
    plan.tolerance =
        values.has(keys::study_tolerance) ? values.positive_number(keys::study_tolerance) : usual;
    if (plan.tolerance >= 1)
      throw InputError(keys::study_tolerance, "expected a number below 1");
    plan.held.push_back(number_assignment(keys::tolerance, plan.tolerance));
  }

  /// On a fixed mesh, the tolerance still governs the time integration and the truncation.
  void hold_tight_tolerance() {
    const double tight =
        is_training ? 1e-6 : std::array{1e-10, 1e-8, 1e-6}[dim - 1] * (depends_on_time ? 100 : 1);
    // The corners of a mesh file seldom allow small errors.
    hold_tolerance(std::min(own_tolerance, imported_cells ? 1e-6 : tight));
  }

  /// Keeps the proportions of the user's cells.
  std::string cells_assignment(double along_first) const {
    Numbers cells(std::max<std::size_t>(fixed.cells.size(), 1), along_first);
    for (std::size_t d = 1; d < cells.size(); ++d)
      cells[d] = std::ceil(along_first * fixed.cells[d] / fixed.cells[0]);
    return assignment(keys::cells, std::format("{:n:.0f}", cells));
  }

  Changes setting_cells(double factor = 1) const {
    return
        [this, factor](double n) { return Assignments{cells_assignment(std::ceil(factor * n))}; };
  }

  std::string degree_assignment(double degree) const {
    return number_assignment(keys::degree, std::min<double>(degree, highest_degree()));
  }

  Numbers usual_cells(unsigned degree) const {
    if (imported_cells || !fixed.cells.empty())
      return whole(geometric(
          std::max(imported_cells.value_or(2), fixed.cells.empty() ? 0.0 : fixed.cells[0]),
          imported_cells || dim < 3 ? 2 : 1.5, dim == 1 ? 5 : 3));
    // The finest mesh has about this many nodes along each axis, which takes a second or two.
    const double n_nodes =
        std::array{3000, 150, 36}[dim - 1] / (depends_on_time ? std::array{4, 2, 2}[dim - 1] : 1.0);
    const double finest = std::max(n_nodes / degree, std::array{128.0, 24.0, 8.0}[dim - 1]);
    if (dim == 1)
      return geometric(std::exp2(std::round(std::log2(finest / 32))), 2, 6);
    return dim == 2 ? geometric(std::round(finest / 8), 2, 4)
                    : whole(geometric(finest / 3, std::cbrt(3), 4));
  }

  void refine_mesh() {
    if (scheme == "jko")
      return refine_linear_mesh();
    const unsigned degree = fixed.degree.value_or(imported_cells ? 2 : 3);
    hold(keys::degree, degree);
    hold_tight_tolerance();
    const double further = imported_cells ? 1 : std::array{2.0, 1.25, 1.0}[dim - 1];
    set_levels("cells", usual_cells(degree), setting_cells(), [&](double n) {
      return Assignments{cells_assignment(std::ceil(further * n)),
                         degree_assignment(degree + (dim == 1 || imported_cells ? 2 : 1))};
    });
  }

  /// With one time step for all, JKO's runs differ only by their linear elements.
  void refine_linear_mesh() {
    hold(keys::time_step, shortest_interval() / 16);
    hold_tolerance(own_tolerance);
    plan.shares_error = true;
    set_levels("cells", geometric(std::array{64, 16, 8}[dim - 1], 2, std::array{5, 3, 2}[dim - 1]),
               setting_cells(), setting_cells(dim == 1 ? 8 : 2));
  }

  void hold_cells(double usual) {
    plan.held.push_back(
        cells_assignment(fixed.cells.empty() ? imported_cells.value_or(usual) : fixed.cells[0]));
  }

  void refine_degree() {
    if (scheme == "jko")
      refuse("jko has linear elements only");
    hold_cells(std::array{48, 16, 8}[dim - 1]);
    hold_tight_tolerance();
    Numbers usual = is_training ? Numbers{1, 2, 3, 4, 5} : Numbers{2, 3, 4, 5, 6, 7};
    if (dim != 2 || imported_cells)
      usual = dim == 1 ? Numbers{2, 4, 6, 8, 10} : Numbers{1, 2, 3, 4};
    set_levels("degree", usual, setting(keys::degree), [&](double degree) {
      if (degree >= highest_degree())
        throw InputError(keys::refined_values,
                         std::format("the finer run needs a higher degree, and the limit is {}",
                                     highest_degree()));
      return Assignments{degree_assignment(degree + (dim == 3 ? 1 : 2))};
    });
  }

  /// The shortest stretch between two output times.
  double shortest_interval() const {
    double shortest = values.has(keys::period) ? values.positive_number(keys::period) : infinity;
    for (double before = 0; const double time : values.output_times())
      if (time > before)
        shortest = std::min(shortest, time - std::exchange(before, time));
    if (shortest == infinity)
      refuse("there is no finite output time to step to");
    return shortest;
  }

  void refine_time_step() {
    const bool is_radau = !is_training && (scheme == "auto" || scheme == "conforming");
    if (is_radau && !depends_on_time)
      refuse("dynamics that do not use t are integrated exactly in time, without steps; try the "
             "mesh, the degree or the tolerance");
    plan.shares_error = is_training || is_radau;
    if (plan.shares_error) {
      hold_cells(is_training ? std::array{0, 12, 6}[dim - 1] : std::array{48, 12, 6}[dim - 1]);
      hold(keys::degree, dim == 1 ? 6 : 3);
    }
    // Radau steps are also kept short by the tolerance, which would hide their error.
    hold_tolerance(is_radau ? 1e-2 : own_tolerance);
    const double first =
        fixed.time_step ? *fixed.time_step : shortest_interval() / (is_training ? 8 : 4);
    set_levels("time step", geometric(first, 0.5, 5), setting(keys::time_step),
               setting(keys::time_step, plan.shares_error ? 1 / 4.0 : 1 / 16.0));
  }

  void refine_penalty() {
    if (scheme != "interface control")
      refuse("only Discretization/Scheme = interface control has a penalty");
    hold_tolerance(own_tolerance);
    set_levels("control penalty", geometric(fixed.control_penalty.value_or(0.1), 0.25, 5),
               setting(keys::control_penalty), setting(keys::control_penalty, 1 / 64.0));
  }

  void refine_tolerance() {
    values.forbid(keys::study_tolerance, "the tolerance is what is refined; list it in Values");
    const bool is_costly = is_training || dim == 3 || imported_cells;
    // Dean's equation meets 1e-3 with its fewest points, and takes long at 1e-5.
    const bool has_batches = is_training && values.has(keys::learning_rate);
    const double further = has_batches ? 0.25 : (is_costly ? 0.1 : 0.01);
    set_levels("tolerance",
               has_batches ? geometric(1e-3, 0.4, 3)
                           : geometric(is_costly ? 1e-1 : 1e-2, 0.1, is_costly ? 3 : 6),
               setting(keys::tolerance), setting(keys::tolerance, further));
    plan.tolerance = further * plan.levels.back().value;
  }

  void refine_particles() {
    plan.measured = ConvergencePlan::Measured::cross_check;
    hold_tolerance(own_tolerance);
    set_seeds(is_training ? 16 : 8);
    const auto as_it_is = [](double) { return Assignments(); };
    if (!is_training) {
      set_levels("paths", geometric(256, 4, 4), setting(keys::particle_count), as_it_is);
      return;
    }
    // One network at a time, so that the error is a network's own.
    if (values.particles().count.value_or(0) == 0)
      plan.held.insert(plan.held.end(),
                       {assignment(keys::particle_count, "1"), assignment(keys::sources, "")});
    set_levels("width", geometric(16, 4, 4), setting(keys::width), as_it_is);
  }
};

class SamplerPlanner : Planner {
public:
  explicit SamplerPlanner(const ParameterFile &file)
      : Planner(file), problem(read_sampling(file)) {}

  ConvergencePlan make() {
    for (const Key *key : {&keys::exact_density, &keys::study_tolerance})
      values.forbid(*key, "this key is not for sampling");
    plan.measured = ConvergencePlan::Measured::sampler;
    const Knob chosen = knob(Knob::steps);
    if (chosen == Knob::steps)
      refine_steps();
    else if (chosen == Knob::particles)
      refine_chains();
    else if (chosen == Knob::time_step)
      refine_step_size();
    else
      refuse("a sampler has steps, particles (its chains) and a time step (its step size)");
    return plan;
  }

private:
  SamplingProblem problem;

  double longest() const {
    return std::ranges::max(problem.samplers, {}, &Sampler::n_steps).n_steps;
  }

  /// Four values from `least` or more, which end near `most` if there is room.
  static Numbers counts_up_to(double most, double least) {
    const double ratio = most >= 64 * least ? 4 : 2;
    const double first = std::max(least, most / std::pow(ratio, 3));
    const double unit = std::pow(10, std::floor(std::log10(first)));
    return geometric(std::round(first / unit) * unit, ratio, 4);
  }

  /// The burn-in keeps its share of the steps.
  Assignments with_steps(double n_steps) const {
    Numbers burn_ins;
    for (const Sampler &sampler : problem.samplers)
      burn_ins.push_back(std::max(std::floor(n_steps * sampler.burn_in / sampler.n_steps),
                                  sampler.step_size ? 0 : 100.0));
    return {number_assignment(keys::steps, n_steps),
            assignment(keys::burn_in, std::format("{:n:.0f}", burn_ins))};
  }

  void refine_steps() {
    set_seeds(4);
    set_levels(
        "steps", counts_up_to(longest() / 4, 250), [&](double n) { return with_steps(n); },
        [&](double n) { return with_steps(8 * n); });
  }

  void refine_chains() {
    set_seeds(4);
    hold(keys::steps, longest());
    set_levels("chains", counts_up_to(problem.n_chains / 2.0, 1), setting(keys::particle_count),
               setting(keys::particle_count, 8));
  }

  void refine_step_size() {
    set_seeds(1);
    hold(keys::steps, longest());
    const auto biased = std::ranges::find(problem.samplers, SamplingMethod::ula, &Sampler::method);
    if (biased == problem.samplers.end())
      refuse("only ula has an error that depends on its step size");
    set_levels("step size", geometric(16 * *biased->step_size, 0.5, 5), setting(keys::step_size),
               [&](double size) {
                 Assignments finer = with_steps(8 * longest());
                 finer.push_back(number_assignment(keys::step_size, size / 8));
                 return finer;
               });
  }
};

} // namespace

ConvergencePlan plan_convergence(const ParameterFile &file, Kinds kind) {
  return kind == sampling ? SamplerPlanner(file).make() : SolverPlanner(file, kind).make();
}

} // namespace rhoflow
