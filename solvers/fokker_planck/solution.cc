#include "solvers/fokker_planck/solution.h"

#include "solvers/fokker_planck/exponential.h"
#include "solvers/fokker_planck/timeline.h"
#include "solvers/numerics/bookmark.h"

#include <format>

namespace rhoflow::conforming {
namespace {

/// The limit of `u` in a closed system, by inverse iteration on residuals in flux form. Also
/// estimates the time that it takes to get there.
std::pair<Vector, double> stationary_state(const Generator &generator, const Vector &start) {
  const Space &space = *generator.space;
  const Resolvent resolvent(
      generator, 1e-12 * space.team->min(generator.diagonal.head(space.n_nodes).minCoeff()));
  Vector u = start;
  double last_change = infinity;
  for (int iteration = 0;; ++iteration) {
    Vector next = u - resolvent.solve_roughly(generator * u);
    next /= generator.mass_of(next);
    const double change = total_size(space, generator.masses_of(next - u));
    u = next;
    if (!std::isfinite(change))
      throw Stalled("a linear system is singular");
    if (change < 0.01 * generator.level.accuracy)
      break;
    if (change > 0.9 * last_change && iteration > 3) {
      if (change > std::max(generator.level.accuracy, 1e-12))
        throw Stalled("the approach to the stationary state is too slow for double precision");
      break;
    }
    last_change = change;
  }
  // The response to shifting mass across the domain is dominated by the slowest mode.
  Vector tilt = Vector::Zero(u.size());
  for (std::size_t point = 0; point < space.n_points(); ++point)
    tilt[space.node_of[point]] =
        u[space.node_of[point]] * dot(space.position(point), {1, 0.73, 0.41});
  space.update_ghosts(tilt.data());
  tilt -= generator.mass_of(tilt) * u;
  Vector response = resolvent.solve_roughly(tilt);
  response -= generator.mass_of(response) * u;
  return {u, generator.norm(response) / generator.norm(tilt)};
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
    return slow_time > 0 ? std::clamp(10 / (generator.pace(u) * slow_time), 1e-16, 1.0) : 1;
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
  /// ρ / ground would be much magnified in ρ.
  bool begin(Form form) {
    const Generator &flow = generator(form);
    const Vector u = task.start.state(flow);
    solution.form = form;
    masses = flow.masses_of(u);
    return !flow.is_symmetric() || flow.space->team->max(flow.ground.maxCoeff()) *
                                           total_size(*flow.space, flow.mass.cwiseProduct(u)) <
                                       1000;
  }

  void run_autonomous() {
    const bool is_gibbs = model.is_gradient_flow && model.is_closed();
    if (is_gibbs && model.first_time() == infinity && model.problem.output_times.size() == 1) {
      solution.form = Form::symmetric;
      return report(generator(solution.form), generator(solution.form).ground, infinity);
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
      return;
    const double leak_before = solution.assessment.total_leak();
    if (!model.is_closed())
      report_exits(flow, early);
    else if (is_gibbs)
      report(generator(Form::symmetric), generator(Form::symmetric).ground, infinity);
    else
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

  void report_stationary(const Generator &flow) {
    const auto [u, slow_time] = stationary_state(flow, flow.state_with(masses));
    report(flow, u, infinity, slow_time);
  }

  void report_absorbed(const Generator &flow, Vector absorbed, double mean_time) {
    absorbed.head(flow.n_nodes()).setZero();
    solution.readings.append_range(gauges.read(flow, flow.state_with(absorbed), infinity));
    solution.readings.push_back({"mean_exit_time", infinity, mean_time, 1, true});
    keep({infinity, flow.time, std::move(absorbed)});
  }

  /// The integral of the density over all time gives both where and when the mass leaves.
  void report_exits(const Generator &flow, const Vector &early) {
    const Resolvent inverse(flow, 0);
    const Vector integral = flow.masses_of(inverse.solve(flow.state_with(masses)));
    const double mean_time = total(*level.space, integral.head(flow.n_nodes()));
    if (!std::isfinite(mean_time))
      throw Stalled("some mass never reaches an absorbing wall");
    report_absorbed(flow, integral, mean_time);
    // That integral is singular at a point start, where the mesh need not resolve it.
    Vector occupation = inverse.solve(early);
    occupation.tail(flow.n_exits()).setZero();
    occupation /= total_size(*level.space, flow.masses_of(occupation));
    solution.assessment.add_density(flow, occupation,
                                    {depth(flow, occupation, std::abs(mean_time))});
  }

  void run_driven() {
    begin(Form::conservative);
    Timeline timeline(level, task.watch_time, [&](const Generator &flow, const Vector &u) {
      solution.assessment.add_density(flow, u, {1, 0.1});
    });
    double mean_time = 0;
    RadauStepper::StageVisitor count_survivors;
    if (model.wants_limit() && !model.is_closed())
      count_survivors = [&](const Generator &flow, const Vector &u, double weight) {
        mean_time += weight * total(*level.space, flow.masses_of(u).head(flow.n_nodes()));
      };
    double now = 0;
    const auto advance_to = [&](double time) {
      timeline.advance(masses, {std::exchange(now, time), time}, count_survivors);
    };
    for (const double time : model.problem.output_times)
      if (time < infinity) {
        advance_to(time);
        // At a switch, the state belongs to the dynamics that led to it.
        const Generator flow(level, time * (1 - 1e-13), Form::conservative);
        report(flow, flow.state_with(masses), time);
      }
    if (!model.wants_limit())
      return;
    const double leak_before = solution.assessment.total_leak();
    if (!model.is_closed()) {
      while (surviving(*level.space, masses) > 0.01 * level.accuracy &&
             solution.assessment.total_leak() < 1e3)
        advance_to(std::max(2 * now, 4 * task.watch_time));
      report_absorbed(generator(Form::conservative), masses, mean_time);
    } else if (model.problem.period)
      report_cycle(timeline);
    else {
      advance_to(std::max(now, *model.settling_time()));
      report_stationary(Generator(level, 2 * now, Form::conservative));
    }
    solution.limit_leak = solution.assessment.total_leak() - leak_before;
  }

  void report_cycle(Timeline &timeline) {
    const double period = *model.problem.period;
    // The guesses on the way to the periodic state say nothing about the mesh.
    masses = Timeline(level, task.watch_time, [](const Generator &, const Vector &) {
             }).periodic_state(masses);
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
    solution.assessment.add_density(flow, flow.state_with(mean),
                                    {1, 1, gauges.probes(*flow.space), true});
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
    if (edge > 0)
      solution.modes = slowest_modes(flow, count, pace, task.continuum);
    for (unsigned k = 0; k < count; ++k)
      solution.readings.push_back({std::format("eigenvalue_{}", k + 1), infinity,
                                   k < solution.modes.size() ? solution.modes[k].rate : edge, 1,
                                   true});
    for (const Mode &mode : solution.modes)
      solution.assessment.add_mode(flow, mode.shape,
                                   std::clamp(std::abs(mode.rate) / pace, 1e-16, 1.0), true);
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

Solution::Solution(std::unique_ptr<Level> any_level, const Task &task, Journal *journal)
    : level(std::move(any_level)), assessment(*level) {
  const Space &space = *level->space;
  Bookmark bookmark(journal,
                    std::format("fokker-planck solve {}, {} unknowns",
                                journal ? journal->next_number() : 0, space.n_whole_nodes),
                    *space.team);
  const auto with_results = [&](const auto &use) {
    return use(form, mode_form, readings, snapshots, modes, assessment, worst_mass_defect,
               limit_leak, contained_until, stall, level->budget);
  };
  if (with_results([&](auto &...results) { return bookmark.recall(results...); }))
    return;
  try {
    Run(*this, task).run();
  } catch (const Stalled &error) {
    stall = error.what();
  }
  with_results([&](auto &...results) { bookmark.finish(results...); });
}

} // namespace rhoflow::conforming
