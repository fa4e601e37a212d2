#include "solvers/fokker_planck/cycles.h"

#include "solvers/fokker_planck/arnoldi.h"
#include "solvers/fokker_planck/mesh_jump.h"

#include <format>

namespace rhoflow::conforming {
namespace {

/// Round-off lets a period be crossed no more accurately.
constexpr double least_period_error = 1e-13;
/// Fewer periods cost less than a Krylov space.
constexpr double fewest_skipped = 24;
constexpr double max_krylov_size = 200;

/// P, to an accuracy of its own, on masses that lie on the mesh at the end of a period.
class PeriodMap {
public:
  PeriodMap(const Timeline &outer, double accuracy)
      : level(with_accuracy(outer.level, accuracy)), period(*level.model.problem.period),
        generator(level, just_before(period), Form::conservative),
        timeline(level, outer.watch_time) {}
  PeriodMap(const PeriodMap &) = delete;
  PeriodMap &operator=(const PeriodMap &) = delete;

  /// With the accuracy relative to the size of the masses.
  Vector operator()(Vector masses) {
    const double size = surviving(*level.space, masses);
    masses /= size;
    timeline.restart(generator.time);
    timeline.advance(masses, {0, period});
    return size * masses;
  }

  const Level level;
  const double period;
  const Generator generator;

private:
  Timeline timeline;

  static Level with_accuracy(Level level, double accuracy) {
    level.accuracy = accuracy;
    return level;
  }
};

/// The sums of Pᵏ times some masses over k < count, by Arnoldi's method.
class PeriodSums {
public:
  /// In a closed system, a change of `carrier` stands in for masses of sum zero. Then the steps
  /// need not follow it to a relative accuracy while it dies out.
  PeriodSums(PeriodMap &map, const Vector &carrier, double count)
      : map(map), flow(map.generator), carrier(carrier),
        carried(flow.n_exits() == 0 ? map(carrier) : Vector()),
        arnoldi(
            flow, [this](const Vector &u) { return image(u); }, {flow.n_exits() == 0, true},
            static_cast<unsigned>(std::min(count / 2, max_krylov_size))) {}

  /// Grows the basis until the residual, over the size of the sum if there are exits, counts for
  /// less than `goal` when it lasts for `mixing` periods. False if it never does.
  bool converge(const Vector &masses, double count, double mixing, double goal) {
    Vector start = flow.state_with(masses);
    arnoldi.confine(start);
    length = flow.norm(start);
    if (length == 0) {
      sums = {{count, Vector()}};
      return true;
    }
    arnoldi.add_start(start);
    for (Eigen::Index next_look = 1; arnoldi.extend();) {
      const Eigen::Index n = arnoldi.size();
      if (n < next_look && !arnoldi.is_exhausted())
        continue;
      next_look = n + 1 + n / 12;
      sums = power_sums(arnoldi.projection(n), count);
      const double rest = arnoldi.is_exhausted()
                              ? 0
                              : arnoldi.remainder()(0, n - 1) *
                                    surviving(*flow.space, masses_at(Vector::Unit(n + 1, n)));
      error = 0;
      for (const auto &[terms, coordinates] : sums) {
        const double forgotten = terms < count ? std::exp((terms - count) / mixing) : 1;
        error += std::min(terms, mixing) * forgotten * rest * std::abs(coordinates[n - 1]);
      }
      if (flow.n_exits() > 0 && mixing > 1)
        error /= std::max(1.0, surviving(*flow.space, whole()));
      if (error <= goal)
        return true;
    }
    return false;
  }

  Vector masses_at(const Vector &coordinates) const {
    return length * flow.masses_of(arnoldi.combine(coordinates));
  }
  Vector whole() const { return masses_at(sums.back().coordinates); }
  Vector first_change() const { return carried - carrier; }
  /// 1 / |1 - μ| for the Ritz value μ of P that is nearest to 1.
  double longest_memory() const {
    double longest = 1;
    for (const auto value : eigen_pairs(arnoldi.projection(arnoldi.size()), false).values)
      longest = std::max(longest, 1 / std::abs(1.0 - value));
    return longest;
  }

  std::vector<PowerSum> sums;
  double error = 0;

private:
  PeriodMap &map;
  const Generator &flow;
  Vector carrier;
  Vector carried;
  Arnoldi arnoldi;
  double length = 0;

  Vector image(const Vector &u) {
    const Vector masses = flow.masses_of(u);
    if (flow.n_exits() > 0)
      return flow.state_with(map(masses));
    const double size = total_size(*flow.space, masses);
    return flow.state_with(size * (map(carrier + masses / size) - carried));
  }
};

} // namespace

std::optional<double> Cycles::mixing(const Vector &masses, double count) {
  // Up to this many periods, a more accurate P costs less than measuring the gap.
  constexpr double most_unmeasured = 1000;
  // A map shows a gap that is this many times its error.
  constexpr double clear = 30;
  // Far less than the part of the probe that lies in any basin.
  constexpr double probe_residual = 1e-3;
  if (known_mixing || count <= most_unmeasured)
    return std::min(count, known_mixing.value_or(infinity));
  const double within_reach =
      std::max(10 * most_unmeasured, level.model.problem.tolerance.value / least_period_error);
  const double horizon = std::min(count, within_reach);
  for (const double visible : {std::min(300.0, horizon), horizon}) {
    PeriodMap map(timeline, std::max(1 / (clear * visible), least_period_error));
    PeriodSums probe(map, masses, count);
    if (!probe.converge(slow_probe(map.generator, masses), infinity, 1, probe_residual))
      return std::nullopt;
    const double found = std::max(probe.longest_memory(), surviving(*level.space, probe.whole()));
    // One more period removes what is left of the probe itself.
    const Vector slowest = map(probe.whole());
    if (surviving(*level.space, slowest) > clear * probe_residual)
      watch_mode(map.generator, {map.generator.state_with(slowest), found * map.period});
    if (found < visible)
      return known_mixing = found;
  }
  if (count > within_reach)
    throw OutOfReach(std::format("the density takes more than {:.0e} periods to mix or to leave, "
                                 "and round-off adds up over so many",
                                 within_reach));
  return count;
}

std::optional<Vector> Cycles::summed(const Vector &masses, double count) {
  const auto lasting = mixing(masses, count);
  if (!lasting)
    return std::nullopt;
  // By then exp(-count / mixing) is below round-off.
  const double n_terms = count > 40 * *lasting ? infinity : count;
  PeriodMap map(timeline, std::max(level.accuracy / *lasting, least_period_error));
  const double noise = *lasting * map.level.accuracy;
  const bool is_closed = level.model.is_closed();
  PeriodSums series(map, masses, count);
  if (!series.converge(is_closed ? series.first_change() : masses, n_terms, *lasting, noise))
    return std::nullopt;
  error = error * std::exp(-count / *lasting) + series.error + 2 * noise;

  Vector before = Vector::Zero(masses.size());
  for (const auto &[terms, coordinates] : series.sums) {
    const Vector sum = series.masses_at(coordinates);
    const double time = std::min(terms, *lasting) * map.period;
    const Vector state = is_closed ? Vector(masses + sum) : sum / surviving(*level.space, sum);
    if (timeline.watch && (terms < infinity || !is_closed))
      timeline.watch(map.generator, map.generator.state_with(state),
                     time_to_change(level, sum - before, is_closed ? time : infinity, time));
    before = sum;
  }
  return before;
}

bool Cycles::skip(Vector &masses, double count) {
  if (count < std::max(fewest_skipped, 4 * most_failed))
    return false;
  const auto sum = summed(masses, count);
  if (!sum)
    most_failed = count;
  else if (level.model.is_closed())
    masses += *sum;
  else {
    const double size = std::max(1.0, surviving(*level.space, *sum));
    PeriodMap map(timeline, std::max(level.accuracy / size, least_period_error));
    masses += map(*sum) - *sum;
  }
  return sum.has_value();
}

void Cycles::advance(Vector &masses, Interval span) {
  // The first periods smooth the start, and often settle it.
  constexpr double n_unskipped = 3;
  const double period = *level.model.problem.period;
  auto switches = level.model.switch_times({0, period});
  switches.append_range(std::array{0.0, period});
  // Every period is crossed as if it were the first, which keeps late times exact. A time that
  // misses a switch by its own round-off is on it.
  const auto phase = [&](double time, double cycle) {
    const double exact = std::clamp(std::fma(-cycle, period, time), 0.0, period);
    const double nearest =
        std::ranges::min(switches, {}, [&](double one) { return std::abs(one - exact); });
    return std::abs(nearest - exact) <= 4e-16 * time ? nearest : exact;
  };
  const double first = std::floor(span.lower / period);
  const double n_later = std::floor(span.upper / period) - first;
  const double end = phase(span.upper, first + n_later);
  timeline.advance(masses, {phase(span.lower, first), n_later > 0 ? period : end});
  // Each of these counts may exceed any integer type.
  for (double n_left = n_later - 1, n_taken = 1; n_left > 0 && timeline.has_room(); ++n_taken) {
    const Vector before = masses;
    timeline.advance(masses, {0, period});
    --n_left;
    // P makes no difference of masses larger, so later changes are no larger than this one.
    if (const double most = total_size(*level.space, masses - before) * n_left;
        most < level.accuracy) {
      error += most;
      break;
    }
    if (n_taken >= n_unskipped && timeline.has_room() && skip(masses, n_left - 1))
      n_left = 1;
  }
  if (n_later > 0)
    timeline.advance(masses, {0, end});
}

double Cycles::settle(Vector &masses) {
  // The start says nothing about the mesh that the periodic state needs.
  Timeline(level, timeline.watch_time).advance(masses, {0, *level.model.problem.period});
  if (!skip(masses, infinity))
    throw Stalled("the periodic state did not converge");
  timeline.restart(just_before(*level.model.problem.period));
  return *known_mixing;
}

void Cycles::absorb_all(Vector &masses, const RadauStepper::StageVisitor &integrand) {
  const Interval period{0, *level.model.problem.period};
  error = 0;
  timeline.advance(masses, period, integrand);
  if (!timeline.has_room())
    return;
  // One period from the sum of all periods' masses sees as much as all of them.
  const std::size_t n_exits = level.model.exit_names.size();
  const double left = total(*level.space, masses.head(level.space->n_nodes));
  auto sum = summed(masses / left, infinity);
  if (!sum)
    throw Stalled("the mean exit time did not converge");
  const double size = surviving(*level.space, *sum);
  *sum /= size;
  timeline.advance(*sum, period, [&](const Generator &generator, const Vector &u, double weight) {
    integrand(generator, u, left * size * weight);
  });
  masses.tail(n_exits) += left / sum->tail(n_exits).sum() * sum->tail(n_exits);
  masses.head(level.space->n_nodes).setZero();
}

} // namespace rhoflow::conforming
