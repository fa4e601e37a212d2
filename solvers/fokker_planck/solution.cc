#include "solvers/fokker_planck/solution.h"

#include "solvers/fokker_planck/cycles.h"
#include "solvers/fokker_planck/exponential.h"
#include "solvers/fokker_planck/long_time.h"
#include "solvers/numerics/bookmark.h"

#include <format>

namespace rhoflow::conforming {
namespace {

std::size_t output_index(const Model &model, double time) {
  const auto &times = model.problem.output_times;
  return std::ranges::lower_bound(times, time) - times.begin();
}

class Run {
public:
  Run(Solution &solution, const Task &task)
      : solution(solution), level(*solution.level), model(level.model), task(task), gauges(level) {}

  void run() {
    if (task.wants_densities)
      model.depends_on_time ? run_driven() : run_autonomous();
    if (model.problem.n_eigenvalues > 0)
      find_modes();
  }

private:
  Solution &solution;
  const Level &level;
  const Model &model;
  const Task &task;
  Gauges gauges;
  Vector masses;
  std::array<std::optional<Generator>, 2> generators;
  std::size_t n_outputs = 0;

  const Generator &generator(Form form) {
    auto &slot = generators[form == Form::symmetric ? 1 : 0];
    return slot ? *slot : slot.emplace(level, 0, form);
  }

  /// How far below its peak a state matters if it takes `slow_time` to change.
  static double depth(const Generator &generator, const Vector &u, double slow_time) {
    return slow_time > 0 ? std::clamp(10 / (generator.pace(u) * slow_time), least_share, 1.0) : 1;
  }

  /// Has the mesh resolve a mode to a digit or two, down to the barrier that it decays over. A mesh
  /// that blurs a trap lets the mass out of it, and then the density shows no trace of it.
  void assess_roughly(const Generator &flow, const SlowMode &mode) {
    constexpr double rough_tolerance = 1e-3;
    if (mode.shape.size() == 0)
      return;
    Assessment own(level);
    own.add_mode(flow, mode.shape, depth(flow, mode.shape, mode.time), false);
    const double weight = std::min(model.problem.tolerance.value / rough_tolerance, 1.0);
    for (std::size_t c = 0; c < own.excess.size(); ++c)
      for (unsigned d = 0; d < model.dim; ++d) {
        double &excess = solution.assessment.excess[c][d];
        excess = std::fmax(excess, weight * own.excess[c][d]);
      }
  }

  /// Before `horizon`, hops into traps may matter that the states so far do not show.
  void look_for_traps(const Generator &flow, double horizon) {
    constexpr double fewest_attempts = 1e3;
    if (!flow.is_symmetric() && model.dim < 3 &&
        horizon * flow.pace(flow.state_with(settled_masses())) > fewest_attempts)
      assess_roughly(flow, slowest_mode(flow, horizon));
  }

  void note_error(double time, double error) {
    solution.iteration_errors[output_index(model, time)] = error;
  }

  void keep(Snapshot snapshot) {
    solution.worst_mass_defect =
        std::max(solution.worst_mass_defect, std::abs(total(*level.space, snapshot.masses) - 1));
    const std::size_t n_times = model.problem.output_times.size();
    const std::size_t room =
        std::clamp<std::size_t>(for_all_ranks(2e7) / level.space->n_whole_nodes, 4, 200);
    if ((n_times - ++n_outputs) % (1 + (n_times - 1) / room) == 0)
      solution.snapshots.push_back(std::move(snapshot));
  }

  void report(const Generator &generator, const Vector &u, double time, double slow_time = 0) {
    solution.readings.append_range(gauges.read(generator, u, time));
    keep({time, generator.time, generator.masses_of(u)});
    if (time == 0 && std::holds_alternative<Point>(model.problem.start))
      return;
    auto probes = gauges.probes(*generator.space);
    // By duality, the point that the mass starts from is a probe of the backward equation.
    if (const auto *point = std::get_if<Point>(&model.problem.start);
        point && time == model.first_time())
      probes.push_back(locate(*generator.space, {point, 1})[0]);
    solution.assessment.add_density(generator, u,
                                    {depth(generator, u, slow_time), 1, probes, true});
    if (solution.assessment.total_leak() *
            std::max(model.problem.tolerance.value, least_tolerance) <
        0.1)
      solution.contained_until = time;
  }

  /// Sets the masses at time 0. False if the start lies so high above the wells that errors in
  /// ρ / ground would be much magnified in ρ, or if that form would lose a hop in its round-off.
  bool begin(Form form) {
    const Generator &flow = generator(form);
    const Vector u = task.start.state(flow);
    solution.form = form;
    masses = flow.masses_of(u);
    return !flow.is_symmetric() || (flow.space->team->max(flow.ground.maxCoeff()) *
                                            total_size(*flow.space, flow.mass.cwiseProduct(u)) <
                                        1000 &&
                                    !outlasts_round_off(flow, u, model.last_finite_time()));
  }

  void run_autonomous() {
    const bool is_gibbs = model.is_gradient_flow && model.is_closed() && !keeps_mass_apart(level);
    if (is_gibbs && model.first_time() == infinity && model.problem.output_times.size() == 1) {
      solution.form = Form::symmetric;
      return report_gibbs();
    }
    // Interface control needs a mesh that suits ρ itself.
    if (!is_gibbs || level.needs_deep_tails ||
        model.problem.scheme == FokkerPlanckScheme::interface_control || !begin(Form::symmetric))
      begin(Form::conservative);
    const Generator &flow = generator(solution.form);
    if (model.problem.output_times.front() == 0)
      report(flow, flow.state_with(masses), 0);
    flow.absorb(masses);
    const Vector early = evolve(flow);
    if (flow.is_symmetric() && model.last_finite_time() > 0 && !model.wants_limit())
      solution.assessment.add_mode(flow, flow.ground, 1, false);
    if (!model.wants_limit())
      return look_for_traps(flow, model.last_finite_time());
    const double leak_before = solution.assessment.total_leak();
    if (!model.is_closed())
      report_exits(flow, early);
    else if (is_gibbs) {
      look_for_traps(flow, model.last_finite_time());
      report_gibbs();
    } else
      report_stationary(flow);
    solution.limit_leak = solution.assessment.total_leak() - leak_before;
  }

  /// Returns the first state that the mesh must resolve.
  Vector evolve(const Generator &flow) {
    const auto &outputs = model.problem.output_times;
    std::vector<double> times = watch_times(task.watch_time, model.last_finite_time());
    std::erase_if(times, [&](double time) {
      const auto next = std::ranges::lower_bound(outputs, time / 1.3);
      return next != outputs.end() && *next < 1.3 * time;
    });
    std::ranges::copy_if(outputs, std::back_inserter(times),
                         [](double t) { return t > 0 && t < infinity; });
    if (times.empty() && !model.is_closed())
      times.push_back(task.watch_time);
    std::ranges::sort(times);

    Vector early;
    Vector previous = masses;
    apply_exponential(flow, flow.state_with(masses), times, [&](std::size_t k, const Vector &u) {
      const Vector now = flow.masses_of(u);
      const bool is_changing = total_size(*level.space, now - previous) > level.accuracy * 30;
      previous = now;
      const double slow_time = is_changing ? times[k] : 0;
      if (k == 0)
        early = u;
      if (std::ranges::binary_search(outputs, times[k]))
        report(flow, u, times[k], slow_time);
      else if (is_changing || k == 0)
        solution.assessment.add_density(flow, u, {depth(flow, u, slow_time), 0.1});
    });
    return early;
  }

  /// Formulas are read four times the mesh's fuzz inside each cell. In a thin layer on a wall, that
  /// rim holds a share of the mass that no degree shows.
  void report_gibbs() {
    const Generator &flow = generator(Form::symmetric);
    const Space &space = *flow.space;
    double rim = 0;
    space.for_each_wall_face([&](std::size_t cell, unsigned face, int) {
      for (const auto &[point, area] : space.face_points(cell, face))
        rim += 4 * space.mesh.fuzz * norm(space.position(point)) * norm(area) *
               std::pow(flow.ground[space.node_of[point]], 2);
    });
    note_error(infinity, space.team->sum(rim));
    report(flow, flow.ground, infinity);
  }

  void report_stationary(const Generator &flow) {
    const Limit limit = stationary_state(flow, flow.state_with(masses));
    note_error(infinity, limit.error);
    report(flow, limit.u, infinity, limit.slowest.time);
    assess_roughly(flow, limit.slowest);
  }

  void report_absorbed(const Generator &flow, Vector absorbed, double mean_time) {
    if (mean_time < 0)
      throw Stalled("the mesh is too coarse for so rare an exit");
    absorbed.head(flow.n_nodes()).setZero();
    solution.readings.append_range(gauges.read(flow, flow.state_with(absorbed), infinity));
    solution.readings.push_back({"mean_exit_time", infinity, mean_time, 1, true});
    keep({infinity, flow.time, std::move(absorbed)});
  }

  /// The integral of the density over all time gives both where and when the mass leaves. That from
  /// a point start is singular, so the mesh has to resolve only the one from `early`.
  void report_exits(const Generator &flow, const Vector &early, double time_so_far = 0) {
    const Absorption absorption = absorption_of(flow, masses, early);
    const Limit &occupation = absorption.occupation;
    solution.assessment.add_density(flow, occupation.u,
                                    {depth(flow, occupation.u, occupation.slowest.time)});
    assess_roughly(flow, occupation.slowest);
    note_error(infinity, occupation.error);
    report_absorbed(flow, absorption.integral,
                    time_so_far + total(*level.space, absorption.integral.head(flow.n_nodes())));
  }

  void run_driven() {
    begin(Form::conservative);
    Timeline timeline(level, task.watch_time,
                      [&](const Generator &flow, const Vector &u, double slow_time) {
                        solution.assessment.add_density(flow, u, {depth(flow, u, slow_time), 0.1});
                      });
    timeline.on_cut = [&](unsigned side, double mass) {
      solution.assessment.leak[side] +=
          mass / std::max(model.problem.tolerance.value, least_tolerance);
    };
    Cycles cycles(timeline,
                  [&](const Generator &flow, const SlowMode &mode) { assess_roughly(flow, mode); });
    double mean_time = 0;
    RadauStepper::StageVisitor count_survivors;
    if (model.wants_limit() && !model.is_closed())
      count_survivors = [&](const Generator &flow, const Vector &u, double weight) {
        mean_time += weight * total(*level.space, flow.masses_of(u).head(flow.n_nodes()));
      };
    const Vector start = masses;
    double now = 0;
    const auto advance_to = [&](double time) {
      const Interval span{std::exchange(now, time), time};
      model.problem.period ? cycles.advance(masses, span)
                           : timeline.advance(masses, span, count_survivors);
    };
    for (const double time : model.problem.output_times)
      if (time < infinity) {
        advance_to(time);
        note_error(time, cycles.error);
        report_driven(timeline, time);
      }
    if (!model.wants_limit())
      return;
    const double leak_before = solution.assessment.total_leak();
    if (model.problem.period) {
      masses = start;
      timeline.restart(0);
      if (model.is_closed())
        report_cycle(timeline, cycles);
      else {
        cycles.absorb_all(masses, count_survivors);
        report_absorbed(generator(Form::conservative), masses, mean_time);
      }
      note_error(infinity, cycles.error);
    } else if (model.is_closed()) {
      advance_to(std::max(now, *model.settling_time()));
      report_stationary(Generator(level, 2 * now, Form::conservative));
    } else {
      const auto is_left = [&] { return surviving(*level.space, masses) > 0.01 * level.accuracy; };
      const double settled = model.settling_time().value_or(infinity) + task.watch_time;
      while (is_left() && now < settled && solution.assessment.total_leak() < 1e3)
        advance_to(std::min(std::max(2 * now, 4 * task.watch_time), settled));
      if (now >= settled && timeline.has_room()) {
        // What is left may be little, and yet stay very long.
        const Generator flow(level, 2 * now, Form::conservative);
        report_exits(flow, flow.state_with(masses), mean_time);
      } else
        report_absorbed(generator(Form::conservative), masses, mean_time);
    }
    solution.limit_leak = solution.assessment.total_leak() - leak_before;
  }

  /// At a switch, the state belongs to the dynamics that led to it. But a wall whose formula has
  /// already jumped has taken its mass, and then rates are infinite and are left out.
  void report_driven(const Timeline &timeline, double time) {
    const Generator flow(level, timeline.time(), Form::conservative);
    const std::size_t first = solution.readings.size();
    report(flow, flow.state_with(masses), time);
    Vector swept = masses;
    const auto time_after = timeline.meet_walls(swept, time);
    if (!time_after)
      return;
    const Generator after(level, *time_after, Form::conservative);
    const auto later = gauges.read(after, after.state_with(swept), time);
    const auto &probes = gauges.probes(*after.space);
    const bool has_mass = surviving(*level.space, swept) > 0;
    std::vector<Reading> own(solution.readings.begin() + first, solution.readings.end());
    solution.readings.resize(first);
    const std::size_t n_integrals = 1 + model.problem.observables.averages.size();
    for (std::size_t k = 0; k < own.size(); ++k) {
      const std::string &name = own[k].quantity;
      if (k < n_integrals || (name.starts_with("exit_") && !name.starts_with("exit_rate_")))
        own[k].value = std::ranges::find(later, name, &Reading::quantity)->value;
      else if (k >= n_integrals + probes.size())
        continue;
      else if (!has_mass || !probes[k - n_integrals])
        own[k].value = 0;
      solution.readings.push_back(own[k]);
    }
  }

  void report_cycle(Timeline &timeline, Cycles &cycles) {
    const double period = *model.problem.period;
    const double slow_time = period * cycles.settle(masses);
    std::vector<Reading> sums;
    Vector mean = Vector::Zero(masses.size());
    Columns current(model.dim, std::vector<double>(level.space->n_points()));
    timeline.advance(masses, {0, period},
                     [&](const Generator &flow, const Vector &u, double weight) {
                       const auto readings = gauges.read(flow, u, infinity);
                       for (std::size_t k = 0; k < readings.size(); ++k) {
                         if (k == sums.size())
                           sums.push_back({readings[k].quantity, infinity, 0, 0});
                         sums[k].add(readings[k], weight / period);
                       }
                       mean += weight / period * flow.masses_of(u);
                       const Columns now = flow.current_at_points(u);
                       for (unsigned d = 0; d < model.dim; ++d)
                         for (std::size_t point = 0; point < now[d].size(); ++point)
                           current[d][point] += weight / period * now[d][point];
                     });
    solution.readings.append_range(sums);
    const Generator &flow = generator(Form::conservative);
    // On a mesh that moves, the mean at a node is not that at a place.
    if (level.motion)
      std::tie(mean, current) = std::pair(masses, Columns());
    const Vector u = flow.state_with(mean);
    solution.assessment.add_density(
        flow, u, {depth(flow, u, slow_time), 1, gauges.probes(*flow.space), true});
    keep({infinity, 0, mean, current});
  }

  void find_modes() {
    // On a mesh that is far too coarse for the density, the search would chase spurious modes.
    if (solution.assessment.total_excess() *
                std::max(model.problem.tolerance.value, least_tolerance) >
            0.1 &&
        model.problem.discretization.cells.empty())
      throw Stalled("the mesh is too coarse for the eigenvalues");
    const double edge = task.continuum.edge;
    const bool is_line = model.dim == 1 && edge < infinity && !model.diffusion_may_jump;
    solution.mode_form = model.is_gradient_flow || is_line ? Form::symmetric : Form::conservative;
    const Generator &flow = generator(solution.mode_form);
    const double pace =
        flow.pace(flow.is_symmetric() ? flow.ground : flow.state_with(settled_masses()));
    const unsigned count = model.problem.n_eigenvalues;
    if (!model.wants_limit())
      look_for_traps(flow, infinity);
    if (edge > 0)
      solution.modes = slowest_modes(flow, count, pace, task.continuum);
    const auto assess = [&](const Generator &own, const Mode &mode) {
      // In the symmetric form, a continuum's modes fill any box. Two boxes then give the error.
      solution.assessment.add_mode(own, mode.shape,
                                   std::clamp(std::abs(mode.rate) / pace, least_share, 1.0),
                                   task.continuum.kind != Continuum::Kind::undecided);
    };
    const auto n_lost = [](const Generator &own, const std::vector<Mode> &modes) {
      return std::ranges::count_if(modes, [least = least_rate(own)](const Mode &mode) {
        return std::abs(mode.rate) < least;
      });
    };
    // Rates that the symmetric form loses in its round-off come from the conservative one.
    const std::size_t n_rare = flow.is_symmetric() ? n_lost(flow, solution.modes) : 0;
    for (const Mode &mode : std::span(solution.modes).subspan(n_rare))
      assess(flow, mode);
    const Generator &plain = n_rare > 0 ? generator(Form::conservative) : flow;
    if (n_rare > 0)
      for (std::size_t k = 0; const Mode &mode : slowest_modes(plain, n_rare, pace)) {
        assess(plain, mode);
        solution.modes[k] = mode;
        solution.modes[k++].shape = flow.state_with(plain.masses_of(mode.shape)).stableNormalized();
      }
    if (n_lost(plain, solution.modes) > 0)
      throw OutOfReach("a decay rate is zero, or too small for double precision");
    for (unsigned k = 0; k < count; ++k)
      solution.readings.push_back({std::format("eigenvalue_{}", k + 1), infinity,
                                   k < solution.modes.size() ? solution.modes[k].rate : edge, 1,
                                   true});
    if (flow.is_symmetric() && model.is_closed() && !solution.modes.empty())
      solution.assessment.add_mode(flow, flow.ground, 1, false);
  }

  /// The latest state that still has mass in the domain.
  Vector settled_masses() const {
    for (auto snapshot = solution.snapshots.rbegin(); snapshot != solution.snapshots.rend();
         ++snapshot)
      if (total(*level.space, snapshot->masses.head(level.space->n_nodes)) > 1e-3 &&
          snapshot->time > 0)
        return snapshot->masses;
    return generators[0]->mass;
  }
};

} // namespace

double Solution::iteration_error(double time) const {
  return iteration_errors[output_index(level->model, time)];
}

Solution::Solution(std::unique_ptr<Level> any_level, const Task &task, Journal *journal)
    : level(std::move(any_level)), assessment(*level),
      iteration_errors(level->model.problem.output_times.size() + 1) {
  const Space &space = *level->space;
  Bookmark bookmark(journal,
                    std::format("fokker-planck level {}, {} unknowns",
                                journal ? journal->next_number() : 0, space.n_whole_nodes),
                    *space.team);
  const auto with_results = [&](const auto &use) {
    return use(form, mode_form, readings, snapshots, modes, assessment, worst_mass_defect,
               limit_leak, contained_until, iteration_errors, stall, is_out_of_reach,
               level->budget);
  };
  if (with_results([&](auto &...results) { return bookmark.recall(results...); }))
    return;
  try {
    Run(*this, task).run();
  } catch (const Stalled &error) {
    stall = error.what();
    is_out_of_reach = dynamic_cast<const OutOfReach *>(&error) != nullptr;
  }
  with_results([&](auto &...results) { bookmark.finish(results...); });
}

} // namespace rhoflow::conforming
