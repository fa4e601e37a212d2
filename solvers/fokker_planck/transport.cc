#include "solvers/fokker_planck/transport.h"

#include "meshes/fitted_mesh.h"
#include "solvers/analysis/bounds.h"
#include "solvers/analysis/switches.h"
#include "solvers/fokker_planck/blind_spots.h"
#include "solvers/fokker_planck/course.h"
#include "solvers/fokker_planck/flow_lines.h"
#include "solvers/fokker_planck/load.h"
#include "solvers/numerics/team.h"
#include "solvers/problem/input_error.h"

#include <format>
#include <numeric>
#include <ranges>

namespace rhoflow::conforming {
namespace {

constexpr double transport_work_limit = 1.5e10;

/// A part of a cell of the start's mesh, with its share of each integral.
struct Parcel {
  std::size_t cell = 0;
  CellPart part{Interval{0, 1}, Interval{0, 1}, Interval{0, 1}};
  std::vector<double> sums = {};
  std::vector<double> sizes = {}; ///< The integrals of the integrands' absolute values.
  std::vector<Vec> errors = {};   ///< Along each axis.
  std::vector<FlowLine> lines = {};
  std::vector<double> masses = {};
  /// At the points where the start is cut off, about the mass beyond. Zero at the others.
  std::vector<double> tail_masses = {};
  std::vector<double> tails = {}; ///< What that mass may add to each integral.
};

Formula start_formula(const FokkerPlanckProblem &problem) {
  const auto *formula = std::get_if<Formula>(&problem.start);
  return formula ? *formula : 1;
}

/// Where the drift jumps, mass may stick, and its velocity is then no average of the drift.
bool has_continuous_drift(const FokkerPlanckProblem &problem) {
  for (unsigned d = 0; d < problem.dimension(); ++d)
    if (std::ranges::any_of(switching_functions(problem.force[d] - problem.potential.derivative(d)),
                            &Switch::may_jump))
      return false;
  return true;
}

class Transport {
public:
  /// The start is cut off where all but the share `tail` of its mass is inside.
  Transport(const Model &model, double accuracy, double tail)
      : model(model), problem(model.problem), start(model), accuracy(accuracy), tail(tail),
        budget(transport_work_limit), tracer(model, length_scale(), 0.1 * accuracy, budget),
        rule(lobatto_basis(model.dim == 1 ? 10 : 7)) {
    for (const double time : problem.output_times) {
      for (const auto &[name, formula] : problem.observables.averages)
        add_quantity(name, time, formula);
      add_quantity("mass", time, 1);
      for (unsigned d = 0;
           d < model.dim && time > 0 && time < infinity && has_continuous_drift(problem); ++d)
        add_quantity("velocity_" + problem.variables[d], time,
                     problem.force[d] - problem.potential.derivative(d));
      if (model.has_free_energy)
        add_quantity("free_energy", time,
                     problem.potential +
                         *problem.temperature *
                             Formula::apply(Operation::log, {start_formula(problem)}));
      for (unsigned exit = 0; exit < model.exit_names.size(); ++exit)
        quantities.push_back(
            {"exit_" + model.exit_names[exit], time, [=, &model](const FlowLine &line) {
               return line.wall && model.exit_of(*line.wall) == exit && line.end_time <= time ? 1.0
                                                                                              : 0.0;
             }});
    }
    if (model.wants_limit() && !model.is_closed())
      quantities.push_back(
          {"mean_exit_time", infinity, [](const FlowLine &line) {
             if (!line.wall)
               throw InputError(keys::output_times,
                                "the mean exit time is infinite, because some mass never leaves");
             return line.end_time;
           }});
  }

  Results solve() {
    Results results;
    cover_start();
    try {
      while (refine(results.estimates = estimates()))
        ;
    } catch (const Stalled &stall) {
      results.shortfall = stall.what();
    }
    for (std::size_t k = 0; k < results.estimates.size(); ++k) {
      double beyond = 0;
      for (const Parcel &parcel : parcels)
        beyond = std::max(beyond, parcel.tails[k + 1]);
      beyond /= start_mass();
      results.estimates[k].error += beyond;
      is_cut_too_close |= beyond > 0.3 * *results.estimates[k].allowed;
    }
    if (has_densities())
      add_densities(results);
    return results;
  }

  bool is_cut_too_close = false;

  bool has_densities() const {
    return mesh && std::ranges::none_of(parcels, [](const Parcel &parcel) {
             return std::ranges::any_of(parcel.lines, &FlowLine::is_caught);
           });
  }

  /// The cubature points at an output time, with the mass that each carries.
  Frame frame(std::size_t index) const {
    PointCloud cloud{Columns(model.dim)};
    std::vector<double> masses;
    const double total = start_mass();
    for (const Parcel &parcel : parcels)
      for (std::size_t i = 0; i < parcel.lines.size(); ++i)
        if (index < parcel.lines[i].positions.size()) {
          masses.push_back(parcel.masses[i] / total);
          for (unsigned d = 0; d < model.dim; ++d)
            cloud.points[d].push_back(parcel.lines[i].positions[index][d]);
        }
    return {problem.output_times[index], std::move(cloud), {{"mass", {std::move(masses)}}}};
  }

private:
  struct Quantity {
    std::string name;
    double time;
    std::function<double(const FlowLine &)> of;
    double scale = 1; ///< Its size on the start.
    std::size_t time_index = 0;
    std::optional<BlindSpots> blind_spots = {};
  };

  const Model &model;
  const FokkerPlanckProblem &problem;
  Start start;
  double accuracy;
  double tail;
  Box cut; ///< Of the start.
  Budget budget;
  FlowTracer tracer;
  const LobattoBasis &rule;
  std::vector<Quantity> quantities{{"", 0, [](const FlowLine &) { return 1.0; }}};
  std::optional<Mesh> mesh; ///< None for a point.
  Sampler density{{start_formula(problem)}, keys::initial_formula};
  Tape start_tape{start_formula(problem)};
  std::vector<Parcel> parcels;

  double length_scale() const {
    double length = norm(start.centre());
    for (unsigned d = 0; d < model.dim; ++d)
      length = std::max(length, start.moments(Vec::unit(d)).second);
    const double travelled =
        norm(PointDynamics(problem).drift({}, 0)) * std::min(model.first_time(), 1.0);
    return length > 0 ? length : (travelled > 0 ? travelled : 1);
  }

  void add_quantity(const std::string &name, double time, const Formula &formula) {
    const std::size_t index =
        std::ranges::find(problem.output_times, time) - problem.output_times.begin();
    quantities.push_back(
        {name, time,
         [index, time, dim = model.dim, tape = Tape(formula)](const FlowLine &line) {
           if (index >= line.positions.size())
             return 0.0;
           const Vec &x = line.positions[index];
           std::array<double, 4> point{x[0], x[1], x[2]};
           point[dim] = std::min(time, line.end_time);
           return tape(point);
         },
         size_near_start(formula), index});
    // Beside diffusion, only the start is integrated, on a mesh that fits every formula.
    if (!model.has_diffusion)
      quantities.back().blind_spots.emplace(formula, model.dim, std::isfinite(time) ? time : 1e300);
  }

  double size_near_start(const Formula &formula) const {
    Box box(model.dim + 1, {0, 0});
    for (unsigned d = 0; d < model.dim; ++d)
      box[d] = {start.centre()[d] - length_scale(), start.centre()[d] + length_scale()};
    const Interval values = bounds(Tape(formula), box);
    return std::max(-values.lower, values.upper);
  }

  void cover_start() {
    if (const auto *formula = std::get_if<Formula>(&problem.start)) {
      BoxPlan plan{model.domain, {}, {}, {}};
      cut = blaming(keys::initial_formula,
                    [&] { return cover_density(*formula, model.domain, tail).hull; });
      for (unsigned d = 0; d < model.dim; ++d) {
        const Interval bulk = start.hull(Vec::unit(d));
        cut[d].include(bulk.lower);
        cut[d].include(bulk.upper);
        const double width = std::min(bulk.width(), 16 * start.moments(Vec::unit(d)).second);
        // Cells grow in a heavy tail.
        plan.demands.push_back(demand_for_size(cut[d], [&, middle = start.centre()[d]](double x) {
          return std::max(width / std::array{16.0, 6.0, 3.0}[model.dim - 1],
                          std::abs(x - middle) - width / 2);
        }));
      }
      std::vector<Formula> formulas{*formula};
      formulas.append_range(model.has_diffusion ? model.all_formulas() : model.dynamics());
      mesh = FittedMesh(formulas, plan).mesh();
    }
    std::vector<Parcel> first(mesh ? mesh->cells.size() : 1);
    for (std::size_t c = 0; c < first.size(); ++c)
      first[c].cell = c;
    parcels = integrated(std::move(first));
  }

  /// A tail that falls like a power holds about the density at the cut times the volume inside.
  std::vector<double> tail_masses_at(const Columns &points) const {
    std::vector<double> masses(points[0].size());
    double volume = 1;
    for (const Interval &side : cut)
      volume *= side.width() / 2;
    for (std::size_t i = 0; i < masses.size(); ++i)
      for (unsigned d = 0; d < model.dim; ++d) {
        const double x =
            points[d][i] + std::copysign(1e-9 * cut[d].width(), points[d][i] - cut[d].centre());
        if (cut[d].contains(x) || !model.domain[d].contains(x))
          continue;
        Point beyond(std::from_range,
                     points | std::views::transform([&](const auto &column) { return column[i]; }));
        beyond[d] = x;
        masses[i] = std::fmax(0.0, start_tape(beyond) * volume);
      }
    return masses;
  }

  /// Appends the parcel's points, and returns the start's density at each, per reference volume.
  std::vector<double> place_points(Parcel &parcel, Columns &points) const {
    if (!mesh) {
      for (unsigned d = 0; d < model.dim; ++d)
        points[d].push_back(start.centre()[d]);
      return {1};
    }
    const MappedLattice lattice(*mesh, mesh->cells[parcel.cell],
                                rule_on_part(rule, parcel.part, model.dim));
    for (unsigned d = 0; d < model.dim; ++d)
      points[d].insert(points[d].end(), lattice.points[d].begin(), lattice.points[d].end());
    parcel.tail_masses = tail_masses_at(lattice.points);
    return times_volume(density(lattice.points, 0)[0], lattice, parcel.part);
  }

  std::vector<Parcel> integrated(std::vector<Parcel> fresh) {
    Columns points(model.dim);
    for (Parcel &parcel : fresh)
      parcel.masses = place_points(parcel, points);
    auto lines = tracer.trace(points, 0, problem.output_times);
    budget.spend(100.0 * lines.size() * quantities.size());
    for (auto next = std::make_move_iterator(lines.begin()); Parcel &parcel : fresh) {
      parcel.lines.assign(next, next + parcel.masses.size());
      next += parcel.masses.size();
      sum_up(parcel);
    }
    return fresh;
  }

  void sum_up(Parcel &parcel) const {
    const std::vector<double> densities = parcel.masses;
    for (std::size_t i = 0; i < densities.size(); ++i) {
      for (unsigned d = 0; d < model.dim && mesh; ++d)
        parcel.masses[i] *= rule.weights[lattice_place(i, rule.size())[d]];
      if (const auto wall = parcel.lines[i].wall; wall && !model.exit_of(*wall) && densities[i] > 0)
        throw InputError(keys::absorbing,
                         "the flow runs into a reflecting wall, and there is no diffusion to turn "
                         "it back; make the wall absorbing or periodic, or remove it");
      if (parcel.lines[i].is_restless && model.is_closed() && densities[i] > 0)
        throw Stalled("some paths of the flow never come to rest");
    }
    for (const Quantity &quantity : quantities) {
      std::vector<double> integrand(densities.size());
      double &sum = parcel.sums.emplace_back();
      double &size = parcel.sizes.emplace_back();
      double &beyond = parcel.tails.emplace_back();
      for (std::size_t i = 0; i < densities.size(); ++i) {
        const double value = densities[i] > 0 ? quantity.of(parcel.lines[i]) : 0;
        integrand[i] = densities[i] * value;
        sum += parcel.masses[i] * value;
        size += parcel.masses[i] * std::abs(value);
        beyond = mesh ? std::max(beyond, parcel.tail_masses[i] * std::abs(value)) : 0;
      }
      parcel.errors.push_back(mesh ? quadrature_errors(rule, integrand, model.dim) : Vec());
      if (mesh && quantity.blind_spots)
        parcel.errors.back() += unseen_part(parcel, quantity);
    }
  }

  Vec unseen_part(const Parcel &parcel, const Quantity &quantity) const {
    std::vector<std::optional<Vec>> images;
    images.reserve(parcel.lines.size());
    for (const FlowLine &line : parcel.lines)
      images.push_back(quantity.time_index < line.positions.size()
                           ? std::optional(line.positions[quantity.time_index])
                           : std::nullopt);
    return std::ranges::fold_left(parcel.masses, 0.0, std::plus()) *
           quantity.blind_spots->between(images, rule.size());
  }

  double start_mass() const {
    return std::transform_reduce(parcels.begin(), parcels.end(), 0.0, std::plus(),
                                 [](const Parcel &parcel) { return parcel.sums[0]; });
  }

  std::vector<Estimate> estimates() const {
    const double total = start_mass();
    std::vector<Estimate> found;
    for (std::size_t k = 1; k < quantities.size(); ++k) {
      Estimate &estimate = found.emplace_back(Estimate{quantities[k].name, quantities[k].time});
      double size = 0;
      for (const Parcel &parcel : parcels) {
        estimate.value += parcel.sums[k];
        estimate.error += norm(parcel.errors[k]) / total;
        size += parcel.sizes[k] / total;
      }
      estimate.value /= total;
      if (estimate.quantity == "free_energy")
        estimate.value -= *problem.temperature * std::log(total);
      // Mass that has gathered at a zero of the formula leaves it no scale of its own.
      estimate.allowed =
          estimate.quantity == "mean_exit_time"
              ? problem.tolerance.value * estimate.value
              : problem.tolerance.allowed(estimate.value,
                                          std::max(size, std::min(quantities[k].scale, 1.0)));
    }
    return found;
  }

  /// Halves the parcels that have more than their share of the error. False if none needs it.
  bool refine(const std::vector<Estimate> &found) {
    const double share = 3 * accuracy / problem.tolerance.value;
    if (std::ranges::all_of(
            found, [&](const Estimate &one) { return !(one.error > share * *one.allowed); }))
      return false;
    const double mass_per_parcel = start_mass() / parcels.size();
    std::vector<Parcel> halves;
    std::vector<bool> is_split(parcels.size());
    for (std::size_t p = 0; p < parcels.size(); ++p) {
      std::pair<double, unsigned> worst{0, 0};
      for (std::size_t k = 0; k < found.size(); ++k)
        for (unsigned d = 0; d < model.dim && found[k].error > share * *found[k].allowed; ++d)
          worst = std::max(worst, {parcels[p].errors[k + 1][d] / (share * *found[k].allowed), d});
      is_split[p] = worst.first > 0.5 * mass_per_parcel;
      if (is_split[p])
        for (const CellPart &half : halves_of(parcels[p].part, worst.second))
          halves.push_back({parcels[p].cell, half});
    }
    if (parcels.size() * integer_power(rule.size(), model.dim) * (3 + problem.output_times.size()) >
        1e7)
      throw Stalled("more paths of the flow would pass the solver's limit on memory");
    halves = integrated(std::move(halves));
    for (std::size_t p = 0; p < parcels.size(); ++p)
      if (!is_split[p])
        halves.push_back(std::move(parcels[p]));
    parcels = std::move(halves);
    return true;
  }

  /// The density at a point is the start's where its line comes from, over the expansion since.
  std::vector<double> densities_at(const std::vector<Point> &points, double time) const {
    Columns columns(model.dim);
    for (const Point &point : points)
      for (unsigned d = 0; d < model.dim; ++d)
        columns[d].push_back(point[d]);
    const Tape formula(start_formula(problem));
    const double total = start_mass();
    std::vector<double> values;
    for (const FlowLine &line : tracer.trace(columns, time, std::array{0.0}))
      values.push_back(
          line.wall ? 0 : formula(line.positions[0]) * std::exp(line.log_expansion) / total);
    return values;
  }

  void add_densities(Results &results) {
    budget = Budget(transport_work_limit);
    const double peak = start.peak() / start_mass();
    for (const double time : problem.output_times) {
      if (time == infinity)
        break;
      for (std::size_t k = 0; const double value : densities_at(problem.observables.probes, time))
        results.estimates.push_back({std::format("density_{}", ++k), time, value, 0,
                                     problem.tolerance.allowed(value, peak)});
      if (model.dim == 1 && time > 0)
        add_exit_rates(time, peak, results);
    }
  }

  /// On a line: the density at a wall, times the speed at which the flow passes it.
  void add_exit_rates(double time, double peak, Results &results) const {
    for (std::size_t exit = 0; exit < model.exit_names.size(); ++exit) {
      const double outward = model.absorbing_walls[exit] == 1 ? 1 : -1;
      const Formula &wall =
          (outward > 0 ? problem.walls[0].upper : problem.walls[0].lower).position;
      const double x = wall(Point{0, time});
      const double speed =
          outward * (PointDynamics(problem).drift(x, time, 0) - wall.derivative(1)(Point{0, time}));
      const double rate = speed > 0 ? speed * densities_at({{x}}, time)[0] : 0;
      results.estimates.push_back(
          {"exit_rate_" + model.exit_names[exit], time, rate, 0,
           problem.tolerance.allowed(rate, std::max(1 / time, std::abs(speed) * peak))});
    }
  }
};

} // namespace

Results solve_transport(const Model &model, Observer &observer) {
  const FokkerPlanckProblem &problem = model.problem;
  const PhaseTimer timer(observer, "solving");
  const Team::Scope by_itself(Team::alone());
  const double tolerance = std::max(problem.tolerance.value, 100 * least_tolerance);
  try {
    // Below this, a tail that still counts belongs to an integral that hardly converges.
    constexpr double least_tail = 1e-30;
    double tail = 1e-2 * tolerance;
    Results rough;
    for (bool needs_more = true; needs_more;) {
      Transport trial(model, 0.1 * tolerance, tail);
      rough = trial.solve();
      needs_more = trial.is_cut_too_close && tail > least_tail && !rough.shortfall;
      tail = needs_more ? std::max(tail * tail, least_tail) : tail;
    }
    Transport transport(model, 0.03 * tolerance, tail);
    Results results = transport.solve();
    // The cubature knows its own error; the difference adds that of the paths.
    for (Estimate &estimate : results.estimates) {
      const Estimate *const other = rough.find(estimate.quantity, estimate.time);
      estimate.error += (other ? std::abs(other->value - estimate.value) : infinity) +
                        0.03 * tolerance / problem.tolerance.value * *estimate.allowed;
    }
    if (std::ranges::all_of(results.estimates, &Estimate::meets_tolerance))
      results.shortfall.reset();
    if (model.has_diffusion)
      return results;
    observer.note(
        transport.has_densities()
            ? "With no diffusion, the solver follows the flow's paths."
            : "With no diffusion, mass lies on points or lines, so only averages are reported.");
    for (std::size_t index = 0; index < problem.output_times.size() && observer.wants_frames();
         ++index)
      observer.frame("solution", transport.frame(index));
    return results;
  } catch (const Stalled &stall) {
    return {.estimates = {}, .shortfall = stall.what()};
  }
}

} // namespace rhoflow::conforming
