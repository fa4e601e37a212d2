#include "solvers/fokker_planck/flow_lines.h"

#include "solvers/analysis/layers.h"
#include "solvers/analysis/switches.h"
#include "solvers/formula/gradient.h"
#include "solvers/numerics/parallel.h"

#include <ranges>

namespace rhoflow::conforming {
namespace {

/// `function`'s signed distance from its zeros, in units of `width`.
Formula distance(const Formula &function, unsigned dim, double width) {
  Formula square = 1e-280;
  for (unsigned d = 0; d < dim; ++d)
    square = square + function.derivative(d) * function.derivative(d);
  return function / (width * Formula::apply(Operation::sqrt, {square}));
}

Formula with_ramps(const Formula &formula, unsigned dim, double width) {
  using enum Operation;
  const auto ramp = [&](const Formula &function) {
    return Formula::apply(max, {-1, Formula::apply(min, {1, distance(function, dim, width)})});
  };
  return Tape(formula).fold<Formula>([&](const Formula &part, const Formula &a, const Formula &b,
                                         const Formula &c) {
    const auto is_comparison = [](Operation kind) { return kind == less || kind == less_equal; };
    if (part.operands().empty() || part.variables().front() == dim)
      return part;
    if (part.operation() == sign)
      return ramp(a);
    if (is_comparison(part.operation()))
      return (1 + ramp(b - a)) / 2;
    if (part.operation() == select && is_comparison(part.operands()[0].operation()))
      return a * b + (1 - a) * c;
    return part.with_operands(a, b, c);
  });
}

/// The pulses, and both sides of each switch in time.
std::vector<double> stops_of(const Model &model) {
  const Interval range{0, std::max(model.last_finite_time(),
                                   model.wants_limit() ? model.settling_time().value_or(0) : 0)};
  std::vector<double> stops = model.pulse_times(range);
  const std::vector<double> switches = model.switch_times(range);
  for (const double time : switches)
    stops.insert(stops.end(), {time * (1 - 1e-12), time * (1 + 1e-12)});
  std::ranges::sort(stops);
  return stops;
}

int zone(double event) {
  return event > 1 ? 1 : (event < -1 ? -1 : 0);
}

} // namespace

/// Lines that take their steps together, each of its own size, by extrapolating the linearly
/// implicit Euler method.
class FlowTracer::Bundle {
public:
  Bundle(const FlowTracer &tracer, std::span<FlowLine> lines, const Columns &starts,
         std::size_t first, double start_time, std::span<const double> times)
      : tracer(tracer), dim(tracer.model.dim), times(times),
        direction(times.back() < start_time ? -1 : 1),
        time_scale(std::isfinite(times[0]) && times[0] != start_time
                       ? std::abs(times[0] - start_time)
                       : 1) {
    for (FlowLine &line : lines) {
      Runner &runner =
          runners.emplace_back(Runner{&line, {}, start_time, direction * 1e-3 * time_scale});
      for (unsigned d = 0; d < dim; ++d)
        runner.state.position[d] = starts[d][first + runners.size() - 1];
    }
  }

  /// Returns the number of steps taken, or nothing if some line does not finish.
  std::optional<double> run() {
    double n_steps = 0;
    for (int round = 0; round < 20'000; ++round) {
      std::erase_if(runners, [&](Runner &runner) { return record(runner); });
      if (runners.empty())
        return n_steps;
      n_steps += runners.size();
      step();
    }
    return std::nullopt;
  }

private:
  static constexpr unsigned order = 5;
  /// A line that is not at rest after this many time scales is given up. Longer steps would
  /// overflow the determinant of an implicit step.
  static constexpr double forever = 1e90;

  /// A position, then the integral of the divergence.
  struct State {
    Vec position;
    double log_expansion = 0;
  };

  /// The values of the events and of the borders, for each runner.
  struct Sides {
    Columns events;
    Columns borders;
  };

  /// Where each runner's step leads by one method.
  struct Ends {
    Sides sides;
    std::vector<State> states;
  };

  struct Runner {
    FlowLine *line;
    State state;
    double time;
    double step;
    bool is_in_layer = false;
  };

  const FlowTracer &tracer;
  unsigned dim;
  std::span<const double> times;
  double direction;
  double time_scale;
  std::vector<Runner> runners;

  double next_time(const Runner &runner) const {
    const double time = times[runner.line->positions.size()];
    return std::isfinite(time) ? time : std::max(forever * time_scale, runner.time);
  }

  /// Whether the drift may have a zero within this share of the length scale, now and for ever. A
  /// small speed would not show that, as the pull towards the zero may be as small.
  bool is_near_rest(const Runner &runner, double share) const {
    const Vec x = wrapped(runner.state.position);
    const double radius = share * (tracer.length + norm(x));
    Box box;
    for (unsigned d = 0; d < dim; ++d)
      box.push_back({x[d] - radius, x[d] + radius});
    box.push_back({runner.time, runner.time});
    const std::vector<Interval> ranges = step_bounds(tracer.rate_tape, box);
    return std::ranges::all_of(std::span(tracer.rate_tape.results).first(dim),
                               [&](unsigned step) { return ranges[step].contains(0); }) &&
           (!tracer.model.depends_on_time ||
            tracer.model.is_constant_during({runner.time, infinity}));
  }

  bool has_arrived(const Runner &runner) const {
    constexpr double round_off = 1e-14;
    if (std::isfinite(times[runner.line->positions.size()]))
      return runner.time == next_time(runner);
    if (is_near_rest(runner, round_off))
      return true;
    if (runner.time < next_time(runner))
      return false;
    runner.line->is_restless = !is_near_rest(runner, tracer.accuracy);
    return true;
  }

  double next_stop(const Runner &runner) const {
    const double stop = next_time(runner);
    const std::vector<double> &stops = tracer.stops;
    if (const auto later = std::ranges::upper_bound(stops, runner.time);
        direction > 0 && later != stops.end())
      return std::min(stop, *later);
    if (const auto now = std::ranges::lower_bound(stops, runner.time);
        direction < 0 && now != stops.begin())
      return std::max(stop, now[-1]);
    return stop;
  }

  /// Notes the times reached, and returns whether the line is finished.
  bool record(Runner &runner) const {
    FlowLine &line = *runner.line;
    line.end_time = runner.time;
    line.log_expansion = runner.state.log_expansion;
    while (!line.wall && line.positions.size() < times.size() && has_arrived(runner)) {
      line.positions.push_back(wrapped(runner.state.position));
      line.is_caught = line.is_caught || runner.is_in_layer;
    }
    return line.wall || line.positions.size() == times.size();
  }

  Vec wrapped(Vec x) const {
    for (unsigned d = 0; d < dim; ++d)
      if (const Interval side = tracer.model.domain[d]; tracer.model.periodic[d])
        x[d] -= side.width() * std::floor((x[d] - side.lower) / side.width());
    return x;
  }

  /// At each state, a fraction of the way through its runner's step.
  Columns evaluate(const Evaluator &evaluator, std::size_t n_results,
                   const std::vector<State> &states, double fraction) const {
    Columns arguments(dim + 1, std::vector<double>(states.size()));
    for (std::size_t i = 0; i < states.size(); ++i) {
      const Vec x = wrapped(states[i].position);
      for (unsigned d = 0; d < dim; ++d)
        arguments[d][i] = x[d];
      arguments[dim][i] = runners[i].time + fraction * runners[i].step;
    }
    Columns values(n_results, std::vector<double>(states.size()));
    std::vector<double *> results;
    for (auto &column : values)
      results.push_back(column.data());
    evaluator(std::vector<Argument>(arguments.begin(), arguments.end()), states.size(), results);
    return values;
  }

  std::vector<State> substeps(std::vector<State> states, const Columns &jacobian,
                              unsigned n) const {
    std::vector<Triad> inverses(states.size());
    for (std::size_t i = 0; i < states.size(); ++i) {
      for (unsigned entry = 0; entry < dim * dim; ++entry)
        inverses[i][entry / dim][entry % dim] -= runners[i].step / n * jacobian[entry][i];
      inverses[i] = inverses[i].dual();
    }
    for (unsigned k = 0; k < n; ++k) {
      const Columns rates = evaluate(tracer.rates, dim + 1, states, 1.0 * k / n);
      for (std::size_t i = 0; i < states.size(); ++i) {
        Vec rate;
        for (unsigned d = 0; d < dim; ++d)
          rate[d] = rates[d][i];
        states[i].position += runners[i].step / n * inverses[i].combine(rate);
        states[i].log_expansion += runners[i].step / n * rates[dim][i];
      }
    }
    return states;
  }

  void step() {
    std::vector<State> starts;
    for (Runner &runner : runners) {
      runner.step =
          direction * std::min(std::abs(runner.step), std::abs(next_stop(runner) - runner.time));
      starts.push_back(runner.state);
    }
    const Columns jacobian = evaluate(tracer.jacobian, dim * dim, starts, 0);
    std::array<std::vector<State>, order> table; // Neville's, in place: entry 0 ends up best.
    std::vector<State> euler;
    for (unsigned row = 0; row < order; ++row) {
      table[row] = substeps(starts, jacobian, row + 1);
      if (row == 0)
        euler = table[0];
      for (unsigned k = row; k-- > 0;)
        for (std::size_t i = 0; i < starts.size(); ++i) {
          const double reach = (row + 1.0) / (row - k);
          table[k][i] = {
              between(table[k][i].position, table[k + 1][i].position, reach),
              std::lerp(table[k][i].log_expansion, table[k + 1][i].log_expansion, reach)};
        }
    }
    const Sides before = sides_at(starts, 0);
    const Ends best{sides_at(table[0], 1), std::move(table[0])};
    const Ends plain{sides_at(euler, 1), std::move(euler)};
    for (std::size_t i = 0; i < runners.size(); ++i)
      conclude(i, before, best, table[1][i], plain);
  }

  Sides sides_at(const std::vector<State> &states, double fraction) const {
    return {evaluate(tracer.events, tracer.formulas.events.size(), states, fraction),
            evaluate(tracer.borders, tracer.formulas.borders.size(), states, fraction)};
  }

  /// The share of a step that may be taken. Its stages could all miss a whole piece of the drift,
  /// and none lies near its end.
  double safe_share(std::size_t i, const Sides &before, const Ends &ends) const {
    const Vec &end = ends.states[i].position;
    const Runner &runner = runners[i];
    const Vec start = wrapped(runner.state.position);
    Box swept;
    for (unsigned d = 0; d < dim; ++d) {
      const auto [lower, upper] =
          std::minmax({start[d], start[d] + end[d] - runner.state.position[d]});
      swept.push_back({lower, upper});
      // Borders are not compared across the seam of a periodic variable.
      const Interval side = tracer.model.domain[d];
      if (tracer.model.periodic[d] && !before.borders.empty() &&
          (lower < side.lower || upper > side.upper))
        return std::max(0.02, 0.97 * (std::min(upper, side.upper) - std::max(lower, side.lower)) /
                                  (upper - lower));
    }
    const auto [first, last] = std::minmax({runner.time, runner.time + runner.step});
    swept.push_back({first, last});
    std::vector<Interval> ranges;
    // Borders that coincide count as one, so only the first and the last crossing are compared.
    Interval crossings = Interval::empty();
    for (std::size_t k = 0; k < before.borders.size(); ++k) {
      const double from = before.borders[k][i];
      const double to = ends.sides.borders[k][i];
      if (from * to < 0)
        crossings.include(from / (from - to));
      // A plane that both ends are on one side of is not crossed between them.
      if (!(from * to > 0) || tracer.formulas.is_plane[k])
        continue;
      if (ranges.empty())
        ranges = step_bounds(tracer.border_tape, swept);
      const Interval range = ranges[tracer.border_tape.results[k]];
      if (from > 0 ? range.lower < 0 : range.upper > 0)
        return 0.4;
    }
    if (crossings.width() > 1e-12)
      return 0.4;
    return crossings.lower > 0.5 && crossings.lower < 1 - 1e-5 ? crossings.lower : 1;
  }

  /// Extrapolation hides a border that every first substep passes, so Euler's end is tested too.
  void conclude(std::size_t i, const Sides &start, const Ends &ends, const State &second,
                const Ends &euler) {
    const State &best = ends.states[i];
    const Columns &before = start.events;
    const Columns &after = ends.sides.events;
    Runner &runner = runners[i];
    const double allowed = tracer.accuracy * (tracer.length + norm(runner.state.position));
    const double error =
        norm(best.position - second.position) / allowed +
        (direction < 0 ? std::abs(best.log_expansion - second.log_expansion) / tracer.accuracy : 0);
    const double layer = tracer.accuracy * tracer.length;
    const bool is_tiny =
        norm(best.position - runner.state.position) < 0.01 * layer &&
        std::abs(runner.step) < tracer.accuracy * (time_scale + std::abs(runner.time));
    double until_event = 1;
    for (std::size_t k = 0; k < before.size() && !is_tiny; ++k)
      for (const double to : {after[k][i], k < 2 * dim ? after[k][i] : euler.sides.events[k][i]})
        if (const double from = before[k][i]; zone(from) != zone(to))
          until_event = std::fmin(until_event,
                                  ((zone(from) != 0 ? zone(from) : zone(to)) - from) / (to - from));
    if (until_event < 1 || !(error <= 1 || is_tiny)) {
      runner.step *=
          until_event < 1 ? std::clamp(0.97 * until_event, 0.02, 0.97) : (error < 100 ? 0.6 : 0.2);
      return;
    }
    // A path strays from its chord by about a quarter of the Euler step's error, and may graze a
    // wall.
    for (unsigned k = 0; k < 2 * dim && !is_tiny; ++k)
      if (const double room = (1 - std::max(before[k][i], after[k][i])) * layer;
          !tracer.formulas.events[k].is_constant() && room > 2 * layer &&
          std::abs(best.position[k / 2] - euler.states[i].position[k / 2]) > 2 * room) {
        runner.step *= 0.5;
        return;
      }
    const bool is_within_layer = norm(best.position - runner.state.position) < 0.01 * layer;
    if (const double share =
            is_within_layer || runner.is_in_layer
                ? 1
                : std::min(safe_share(i, start, ends), safe_share(i, start, euler));
        share < 1) {
      runner.step *= share;
      return;
    }
    const bool arrives = std::abs(runner.step) == std::abs(next_stop(runner) - runner.time);
    runner.time = arrives ? next_stop(runner) : runner.time + runner.step;
    runner.state = best;
    runner.step *= is_tiny ? 3 : std::min(4.0, 0.8 * std::pow(error, -1.0 / order));
    runner.is_in_layer = false;
    for (std::size_t k = 0; k < after.size(); ++k)
      if (k < 2 * dim && zone(after[k][i]) > 0)
        runner.line->wall = k;
      else if (k >= 2 * dim && zone(after[k][i]) == 0)
        runner.is_in_layer = true;
  }
};

FlowTracer::FlowTracer(const Model &model, double length, double accuracy, Budget &budget)
    : model(model), length(length), accuracy(accuracy), budget(budget),
      formulas(smoothed_formulas()), rates(formulas.rates), jacobian(formulas.jacobian),
      events(formulas.events), borders(formulas.borders), border_tape(formulas.borders),
      rate_tape(formulas.rates), stops(stops_of(model)) {}

/// The first events are the sides of the box.
FlowTracer::Formulas FlowTracer::smoothed_formulas() const {
  const FokkerPlanckProblem &problem = model.problem;
  const unsigned dim = model.dim;
  const double width = accuracy * length;
  Formulas made;
  for (unsigned d = 0; d < dim; ++d)
    for (const double outward : {-1.0, 1.0}) {
      const Wall &wall = outward < 0 ? problem.walls[d].lower : problem.walls[d].upper;
      const bool is_open = wall.kind == WallKind::none || wall.kind == WallKind::periodic;
      made.events.push_back(is_open ? Formula(-2)
                                    : outward * (Formula::variable(d) - wall.position) / width);
    }
  // A step may be of any length, so every ramp or bump counts as a layer.
  Box reach = cut_far_out(model.domain, length);
  reach.push_back({0, model.last_finite_time()});
  std::vector<double> spacing = node_spacing(reach);
  spacing.back() = 0;
  Formula divergence;
  for (unsigned i = 0; i < dim; ++i) {
    const Formula drift = problem.force[i] - problem.potential.derivative(i);
    for (const Switch &one : switching_functions(drift)) {
      made.borders.push_back(one.level_set());
      if (one.may_jump || one.function.depends_on(dim))
        made.events.push_back(distance(one.level_set(), dim, width));
    }
    const Layers layers = find_layers({&drift, 1}, reach, spacing);
    if (!layers.is_complete)
      throw Stalled("the drift may have a thin layer that bounds could not rule out");
    for (const Layer &layer : layers.found)
      made.borders.append_range(layer.level_sets());
    const Formula &rate = made.rates.emplace_back(with_ramps(drift, dim, width));
    for (unsigned j = 0; j < dim; ++j)
      made.jacobian.push_back(rate.derivative(j));
    divergence = divergence + rate.derivative(i);
  }
  made.rates.push_back(divergence);
  for (const Formula &border : made.borders)
    made.is_plane.push_back(
        std::ranges::all_of(gradient_of(border, dim + 1), &Formula::is_constant));
  return made;
}

std::vector<FlowLine> FlowTracer::trace(const Columns &starts, double start_time,
                                        std::span<const double> times) const {
  std::vector<FlowLine> lines(starts[0].size());
  constexpr std::size_t bundle_size = 128;
  std::vector<std::optional<double>> n_steps(n_chunks(lines.size(), bundle_size));
  for_each_chunk(lines.size(), bundle_size, [&](const Chunk &chunk) {
    n_steps[chunk.index] = Bundle(*this, std::span(lines).subspan(chunk.first, chunk.size), starts,
                                  chunk.first, start_time, times)
                               .run();
  });
  for (const auto &count : n_steps) {
    if (!count)
      throw Stalled("some paths of the flow never come to rest, or need too many steps");
    budget.spend(*count * (200 + 5 * rates.cost()));
  }
  return lines;
}

} // namespace rhoflow::conforming
