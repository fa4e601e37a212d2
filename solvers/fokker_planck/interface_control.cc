#include "solvers/fokker_planck/interface_control.h"

#include "solvers/fokker_planck/controlled_step.h"
#include "solvers/fokker_planck/exponential.h"
#include "solvers/fokker_planck/measured_scheme.h"
#include "solvers/fokker_planck/mesh_jump.h"
#include "solvers/fokker_planck/sdirk.h"

#include <format>

namespace rhoflow::conforming {
namespace {

constexpr double control_work_limit = 1.2e11;

/// One run through all output times, on the cut mesh of a conforming level.
class ControlRun {
public:
  ControlRun(const Level &reference, const Space &whole, const Task &task, double penalty,
             double accuracy, Budget &budget)
      : model(reference.model), regions(region_numbers(model, whole, 0)),
        trial(model, task, cut_apart(whole.mesh, regions), whole.basis->degree, budget),
        parts(whole, *trial.level().space, regions), penalty(penalty),
        stepper(trial.level(), task.watch_time) {
    Level &level = trial.level();
    level.motion = reference.motion;
    level.has_unfitted_interfaces = reference.has_unfitted_interfaces;
    level.has_unfitted_averages = reference.has_unfitted_averages;
    level.accuracy = std::max(accuracy, 1e-14);
    level.coupled_step = [this](const Generator &generator, double shift) {
      return controlled_step(parts, generator, shift, this->penalty, tally);
    };
    try {
      integrate(task.start);
    } catch (const Stalled &error) {
      trial.solution.stall = error.what();
    }
  }
  ControlRun(const ControlRun &) = delete;
  ControlRun &operator=(const ControlRun &) = delete;

  const Model &model;
  std::vector<unsigned> regions;
  Trial trial;
  Decomposition parts;
  double penalty;
  SdirkStepper stepper;
  ControlTally tally;
  std::vector<std::vector<double>> rows;

private:
  void record(const Generator &generator, const Vector &u, double time) {
    trial.record(generator, u, time);
    const auto [jump, functional] = mismatch_of(parts, generator, u, penalty);
    if (time > 0)
      rows.push_back({time, jump, functional, 1.0 * tally.n_steps, 1.0 * tally.n_iterations});
  }

  void integrate(const Start &start) {
    const Generator first(trial.level(), 0, Form::conservative);
    Vector masses = first.masses_of(start.state(first));
    std::span times(model.problem.output_times);
    if (times.front() == 0) {
      record(first, first.state_with(masses), 0);
      times = times.subspan(1);
    }
    if (model.depends_on_time || model.problem.discretization.time_step)
      return step_through(masses, times);
    first.absorb(masses);
    apply_exponential(first, first.state_with(masses), times,
                      [&](std::size_t k, const Vector &u) { record(first, u, times[k]); });
  }

  void step_through(Vector &masses, std::span<const double> times) {
    double now = 0;
    double last_switch = 0;
    for (const double time : times) {
      for (const auto &[stop, is_switch] : stops_within(model, {now, time})) {
        jump_mesh(trial.level(), just_before(now), just_after(now), masses);
        cross(masses, {std::exchange(now, stop), stop}, last_switch);
        last_switch = is_switch ? stop : last_switch;
      }
      // At a switch, the state belongs to the dynamics that led to it.
      const Generator generator(trial.level(), just_before(time), Form::conservative);
      record(generator, generator.state_with(masses), time);
    }
  }

  void cross(Vector &masses, Interval span, double last_switch) {
    const double margin = std::min(1e-12 * span.upper, 0.1 * span.width());
    if (model.problem.discretization.time_step ||
        !model.is_constant_during({span.lower + margin, span.upper - margin}))
      return stepper.advance(masses, span, last_switch);
    const Generator generator(trial.level(), span.centre(), Form::conservative);
    generator.absorb(masses);
    apply_exponential(generator, generator.state_with(masses), std::array{span.width()},
                      [&](std::size_t, const Vector &u) { masses = generator.masses_of(u); });
  }
};

class InterfaceControl : public MeasuredScheme {
public:
  explicit InterfaceControl(Observer &observer) : MeasuredScheme(observer) {}

  Table table{"interface_control", {"time", "jump", "functional", "steps", "iterations"}};
  Resolution resolution;

private:
  /// A step of length Δt leaves a jump of about δ g √(D / Δt), where g is at most about the
  /// density times that root.
  double first_penalty(const Task &task, const Model &model, const Space &whole) const {
    const Samples diffusion = model.diffusion(whole.points, 0)[0];
    double largest = 0;
    for (std::size_t point = 0; point < whole.n_points(); ++point)
      largest = std::max(largest, diffusion[point]);
    const double penalty = 0.01 * tolerance * task.watch_time / (largest > 0 ? largest : 1);
    return std::pow(10, std::floor(std::log10(penalty)));
  }

  Results run(const Task &task, const Refined &reference) override {
    const Level &level = *reference.solution->level;
    // Every rank solves all regions.
    const Space whole(level.space->whole_mesh(), level.space->basis->degree);
    const Discretization &fixed = level.model.problem.discretization;
    double penalty = fixed.control_penalty.value_or(first_penalty(task, level.model, whole));
    double accuracy = 0.01 * tolerance;
    Budget budget(control_work_limit);
    std::unique_ptr<ControlRun> best;
    Measured best_measured;
    for (bool is_done = false; !is_done;) {
      const PhaseTimer timer(observer, "interface control");
      auto attempt = std::make_unique<ControlRun>(level, whole, task, penalty, accuracy, budget);
      Measured measured = measure(attempt->trial.solution.readings, reference.results);
      observer.detail(std::format("  interface control with penalty {:.1e}: {:.2g} tolerances from "
                                  "the conforming solution, work {:.2g}",
                                  penalty, measured.distance, budget.spent()));
      const bool has_helped = !best || measured.distance < 0.5 * best_measured.distance;
      is_done = measured.excess <= 1 || measured.distance < 0.1 || !has_helped ||
                attempt->trial.solution.stall || (fixed.control_penalty && fixed.time_step);
      const double gain = std::clamp(10 * measured.distance, 10.0, 1e4);
      penalty /= fixed.control_penalty ? 1 : gain;
      accuracy /= std::min(gain, 30.0);
      if (has_helped || measured.excess < best_measured.excess)
        std::tie(best, best_measured) = std::pair(std::move(attempt), std::move(measured));
    }
    Results &results = best_measured.results;
    results.shortfall = best->trial.solution.stall;
    if (!results.shortfall && best_measured.excess > 1 && best_measured.distance > 0.1)
      results.shortfall = fixed.control_penalty
                              ? "the penalty is fixed by Discretization/Control penalty"
                          : fixed.time_step ? "the step is fixed by Discretization/Time step"
                                            : "a smaller penalty no longer lowers the error";
    report(*best);
    return results;
  }

  void report(ControlRun &run) {
    const Space &space = *run.trial.level().space;
    resolution = {space.n_nodes + run.parts.links.size(), space.n_cells(), space.basis->degree,
                  run.stepper.longest_taken, run.penalty};
    double jump = 0;
    double functional = 0;
    for (const auto &row : run.rows) {
      jump = std::max(jump, row[1]);
      functional = std::max(functional, row[2]);
      table.rows.push_back(row);
    }
    observer.note(std::format(
        "Interface control: {} region{}, {} fluxes, penalty {:.3g}; {} implicit steps with {} "
        "iterations, at most {} in one; jump of the density {:.1e}, functional {:.1e}.",
        run.parts.regions.size(), run.parts.regions.size() == 1 ? "" : "s", run.parts.links.size(),
        run.penalty, run.tally.n_steps, run.tally.n_iterations, run.tally.most_iterations, jump,
        functional));
    show(run.trial);
  }
};

Plot mismatch_plot(const Table &table) {
  Plot plot{"interface_control", "Mismatch on the interfaces", {"time"}, {"size", true}};
  for (const auto &[label, column] :
       {std::pair("largest jump of the density", 1), {"functional", 2}}) {
    Series &series =
        plot.series.emplace_back(Series{label, {}, {}, Series::Style::line_and_points});
    for (const auto &row : table.rows) {
      series.x.push_back(row[0]);
      series.y.push_back(row[column]);
    }
  }
  return plot;
}

} // namespace

Results solve_by_interface_control(const FokkerPlanckProblem &problem, Observer &observer) {
  InterfaceControl scheme(observer);
  Results results = scheme.solve(problem, 0.7);
  results.resolution = scheme.resolution;
  results.tables.push_back(scheme.table);
  if (std::ranges::any_of(scheme.table.rows, [](const auto &row) { return row[2] > 0; }))
    results.plots.push_back(mismatch_plot(scheme.table));
  return results;
}

} // namespace rhoflow::conforming
