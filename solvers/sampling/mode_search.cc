#include "solvers/sampling/mode_search.h"

#include "solvers/formula/phrases.h"
#include "solvers/numerics/parallel.h"
#include "solvers/sampling/bridge_sampling.h"
#include "solvers/sampling/mixing.h"
#include "solvers/sampling/scouts.h"

#include <format>
#include <numeric>
#include <ranges>

namespace rhoflow {
namespace {

/// Additions for the descents, and as many for the scouts: a fifteenth of the chains' usual work.
constexpr double search_budget = 5e8;
/// More independent parts than this are searched several at a time.
constexpr std::size_t most_searches = 16;
/// Weights are rough, so the samples must have this many times too few in a region.
constexpr double weighing_margin = 10;
/// A missed region matters if it holds this share, or moves an average by this many errors.
constexpr double telling_share = 0.01;
constexpr double telling_shift = 2;

Columns every_nth(const Columns &points, std::size_t n_wanted) {
  // An odd stride meets all chains, whose samples take turns.
  const std::size_t stride = (points[0].size() / n_wanted) | 1U;
  Columns some;
  for (const std::vector<double> &column : points)
    some.emplace_back(std::from_range, column | std::views::stride(stride));
  return some;
}

Point medians_of(const Columns &points) {
  return {std::from_range, points | std::views::transform([](const std::vector<double> &column) {
                             return quantile_of(column, 0.5);
                           })};
}

Box hull_of(const Columns &points) {
  Box hull;
  for (const std::vector<double> &column : points)
    hull.emplace_back(std::ranges::min(column), std::ranges::max(column));
  return hull;
}

bool holds(const Box &box, const Point &point) {
  return std::ranges::equal(box, point, &Interval::contains);
}

/// A function of points and their energies that may tell a scout's samples from the chains'.
using Feature = std::function<std::vector<double>(const Columns &, const std::vector<double> &)>;

/// A region that a scout kept to, and that the chains seldom or never visit.
struct Outpost {
  Columns samples; ///< The scout's, in the region.
  Interval share;  ///< Of the whole mass.
  double visited_share;
  bool is_trap; ///< The scout never came among the chains' samples.
};

class PartSearch {
public:
  PartSearch(const Separation &separation, Marginal marginal, const Visited &visited, double budget,
             const RandomStream &random)
      : target(separation.target), law(std::move(marginal)), visited(visited), budget(budget),
        random(random), slope(law.energy, law.dimension()), energy(law.energy) {
    for (const unsigned variable : law.variables) {
      const std::vector<double> &column = home.emplace_back(visited.samples[variable]);
      scale.push_back(std::max(quantile_of(column, 0.75) - quantile_of(column, 0.25),
                               1e-12 * std::abs(column[0]) + 1e-100));
    }
    centre = medians_of(home);
    home_energies = values_at(energy, home);
    sparse_home = every_nth(home, 1024);
    sparse_energies = values_at(energy, sparse_home);
  }

  /// Each missed region, with its shifts of the averages.
  std::vector<std::pair<Outpost, std::vector<double>>> run() {
    constexpr int n_rounds = 3;
    constexpr std::size_t most_followed = 8;
    const double cost = slope.cost() + 60.0 * law.dimension();
    const std::size_t n_scouts = budget / cost > 48 * 400 ? 48 : 16;
    std::vector<Scout> scouts = first_scouts(n_scouts);
    std::size_t n_steps = std::clamp(budget / (cost * n_scouts), 400.0, 1200.0);
    std::vector<std::pair<Outpost, std::vector<double>>> missed;
    for (int round = 1; !scouts.empty(); ++round, n_steps *= 4) {
      ++random.substream;
      const auto clouds = run_scouts(law, slope, scale, scouts, n_steps, random);
      scouts.clear();
      std::vector<Box> weighed;
      for (const Columns &cloud : clouds) {
        Columns with_energy = cloud;
        with_energy.push_back(values_at(energy, cloud));
        const Point middle = medians_of(with_energy);
        if (std::ranges::any_of(weighed, [&](const Box &box) { return holds(box, middle); }))
          continue;
        std::optional<Outpost> outpost = outpost_of(cloud, with_energy.back(), middle);
        if (outpost && outpost->is_trap && outpost->share.upper > telling_share)
          weighed.push_back(hull_of(with_energy));
        if (!outpost || !(outpost->share.upper > weighing_margin * outpost->visited_share))
          continue;
        // A region may be too light to show among the samples, and yet be visited in between. Then
        // a scout comes back from it, since the chains are reversible.
        const bool is_certain =
            outpost->share.lower >
            weighing_margin * (outpost->visited_share + 1 / visited.effective_size);
        if (!is_certain && !outpost->is_trap)
          continue;
        std::vector<double> shifts = shifts_by(*outpost);
        if (is_certain || round == n_rounds || !matters(*outpost, shifts))
          missed.emplace_back(std::move(*outpost), std::move(shifts));
        else if (scouts.size() < most_followed)
          scouts.push_back({last_of(cloud)});
      }
    }
    return missed;
  }

  bool matters(const Outpost &outpost, std::span<const double> shifts) const {
    return outpost.share.upper > telling_share ||
           std::ranges::any_of(std::views::zip(shifts, visited.errors), [](const auto &pair) {
             return std::get<0>(pair) > telling_shift * std::get<1>(pair);
           });
  }

  std::string description(const Outpost &outpost) const {
    constexpr std::size_t most_named = 4;
    const Point middle = medians_of(outpost.samples);
    std::vector<unsigned> axes(law.dimension());
    std::ranges::iota(axes, 0);
    std::ranges::stable_sort(axes, std::greater(), [&](unsigned axis) {
      return std::abs(middle[axis] - centre[axis]) / scale[axis];
    });
    std::vector<std::string> places;
    for (const unsigned axis : axes | std::views::take(most_named))
      places.push_back(
          std::format("{} = {:.4g}", target.variables[law.variables[axis]], middle[axis]));
    return std::format("the chains have missed a region near {}{} that {} {:.2g}% of the mass",
                       joined(places, ", "), axes.size() > most_named ? ", ..." : "",
                       outpost.share.upper < 2 * outpost.share.lower ? "holds about"
                                                                     : "may hold up to",
                       std::min(100 * outpost.share.upper, 99.0));
  }

private:
  static Point last_of(const Columns &points) {
    return {std::from_range,
            points | std::views::transform([](const auto &column) { return column.back(); })};
  }

  /// Two thirds start at distinct low points, first those that lie beyond all samples. The others
  /// start hot, and so find wide regions that have no low point.
  std::vector<Scout> first_scouts(std::size_t n_scouts) const {
    constexpr double hottest_octave = 20;
    std::vector<LowPoint> lows = low_points(law, every_nth(home, 8), scale, budget);
    const Box hull = hull_of(home);
    const auto axes = std::views::iota(0U, law.dimension());
    std::vector<LowPoint> distinct;
    for (LowPoint &low : lows)
      if (low.energy < infinity &&
          std::ranges::none_of(
              distinct,
              [&](const LowPoint &other) {
                return low.energy < other.energy + 1 &&
                       std::ranges::all_of(
                           axes,
                           [&](unsigned axis) {
                             return std::abs(low.point[axis] - other.point[axis]) < scale[axis] / 4;
                           });
              }))
        distinct.push_back(std::move(low));
    // The very lowest keep their places, wherever they lie.
    std::ranges::stable_partition(distinct | std::views::drop(n_scouts / 6),
                                  [&](const LowPoint &low) { return !holds(hull, low.point); });
    std::vector<Scout> scouts;
    for (const LowPoint &low : distinct | std::views::take(2 * n_scouts / 3))
      scouts.push_back({low.point});
    for (std::size_t k = 1, n_hot = n_scouts - scouts.size(); k <= n_hot; ++k) {
      Scout &scout = scouts.emplace_back(Point(), std::exp2(hottest_octave * k / n_hot));
      for (const std::vector<double> &column : home)
        scout.start.push_back(column[k * (column.size() - 1) / n_hot]);
    }
    return scouts;
  }

  /// The energy, the advance towards a point, and the nearness to it.
  std::array<Feature, 4> features_for(const Point &middle) const {
    // The sum over the axes of term(place, middle's place), both in units of the scale.
    const auto sum_over_axes = [&](auto term) -> Feature {
      return [this, middle, term](const Columns &points, const std::vector<double> &) {
        std::vector<double> sums(points[0].size());
        for (std::size_t axis = 0; axis < points.size(); ++axis) {
          const double origin = centre[axis], unit = 1 / scale[axis];
          const double goal = (middle[axis] - origin) * unit;
          const double *const x = points[axis].data();
#pragma omp simd
          for (std::size_t i = 0; i < sums.size(); ++i)
            sums[i] += term((x[i] - origin) * unit, goal);
        }
        return sums;
      };
    };
    const auto energy_times = [](double sign) -> Feature {
      return [sign](const Columns &, std::vector<double> energies) {
        for (double &value : energies)
          value *= sign;
        return energies;
      };
    };
    return {sum_over_axes([](double x, double goal) { return x * goal; }),
            sum_over_axes([](double x, double goal) { return -(x - goal) * (x - goal); }),
            energy_times(-1), energy_times(1)};
  }

  /// None unless, by some feature, a good part of the cloud lies beyond nearly all samples.
  std::optional<Outpost> outpost_of(const Columns &cloud, const std::vector<double> &energies,
                                    const Point &middle) {
    constexpr double nearly_all = 0.99;
    constexpr double good_part = 0.25;
    Feature feature;
    std::vector<double> away;
    double edge = 0;
    for (Feature &candidate : features_for(middle)) {
      const double end = quantile_of(candidate(sparse_home, sparse_energies), nearly_all);
      std::vector<double> beyond = candidate(cloud, energies);
      std::erase_if(beyond, [&](double value) { return !(value > end); });
      if (beyond.size() > away.size())
        std::tie(feature, away, edge) = std::tuple(std::move(candidate), std::move(beyond), end);
    }
    if (away.size() < good_part * energies.size())
      return std::nullopt;

    // Half way, since the scout may have seen only a part of its region.
    edge = std::midpoint(edge, quantile_of(away, 0.05));
    const RegionTest is_inside = [&](const Columns &points, const std::vector<double> &levels) {
      return std::vector<bool>(
          std::from_range, feature(points, levels) |
                               std::views::transform([&](double value) { return value >= edge; }));
    };
    Columns samples(cloud.size());
    const std::vector<bool> inside = is_inside(cloud, energies);
    for (std::size_t axis = 0; axis < cloud.size(); ++axis)
      for (std::size_t i = 0; i < inside.size(); ++i)
        if (inside[i])
          samples[axis].push_back(cloud[axis][i]);
    if (!home_mass)
      home_mass = log_mass(law, slope, sparse_home);
    const Interval mass = log_mass(law, slope, samples, is_inside);
    return Outpost{std::move(samples),
                   {compute(Operation::sigmoid, mass.lower - home_mass->upper),
                    compute(Operation::sigmoid, mass.upper - home_mass->lower)},
                   1.0 * std::ranges::count(is_inside(home, home_energies), true) /
                       home_energies.size(),
                   away.size() == energies.size()};
  }

  /// The other variables are independent of these, so the chains' samples serve for them.
  std::vector<double> shifts_by(const Outpost &outpost) const {
    const std::size_t n = std::min(outpost.samples[0].size(), home[0].size());
    const std::vector<Argument> here(visited.samples.begin(), visited.samples.end());
    std::vector<Argument> there = here;
    for (unsigned axis = 0; axis < law.dimension(); ++axis)
      there[law.variables[axis]] = outpost.samples[axis];
    std::vector<double> shifts(target.averages.size());
    for (std::size_t k = 0; k < shifts.size(); ++k) {
      const Evaluator average(target.averages[k].formula);
      const std::vector<double> values = average(there, n);
      const double change = std::reduce(values.begin(), values.end()) / n - visited.means[k];
      if (values != average(here, n) && !std::isnan(change * outpost.share.upper))
        shifts[k] = outpost.share.upper * std::abs(change);
    }
    return shifts;
  }

  const TypedPotential &target;
  Marginal law;
  const Visited &visited;
  double budget;
  RandomStream random;
  Slope slope;
  Evaluator energy;
  Columns home, sparse_home; ///< The chains' samples, and some of them.
  std::vector<double> home_energies, sparse_energies;
  Point centre, scale; ///< Their medians and interquartile ranges.
  std::optional<Interval> home_mass;
};

} // namespace

MissedMass search_for_missed_mass(const Separation &separation, const Visited &visited,
                                  std::uint64_t seed) {
  constexpr std::uint64_t first_stream = 1ULL << 33;
  std::vector<std::vector<unsigned>> groups(most_searches);
  for (unsigned part = 0, n_open = 0; part < separation.parts.size(); ++part)
    if (!separation.is_log_concave(part))
      groups[n_open++ % most_searches].push_back(part);
  std::erase(groups, std::vector<unsigned>());

  const MissedMass nothing{std::vector<double>(visited.means.size()), {}};
  std::vector found(groups.size(), nothing);
  parallel_for(groups.size(), [&](std::size_t k) {
    PartSearch search(separation, separation.marginal(groups[k]), visited,
                      search_budget / groups.size(), {seed, first_stream + k});
    double heaviest = 0;
    for (const auto &[outpost, shifts] : search.run()) {
      std::ranges::transform(shifts, found[k].shifts, found[k].shifts.begin(), std::ranges::max);
      if (search.matters(outpost, shifts) && outpost.share.upper > heaviest)
        std::tie(heaviest, found[k].doubt) =
            std::pair(outpost.share.upper, search.description(outpost));
    }
  });
  MissedMass all = nothing;
  for (const MissedMass &one : found) {
    std::ranges::transform(one.shifts, all.shifts, all.shifts.begin(), std::plus());
    all.doubt = all.doubt ? all.doubt : one.doubt;
  }
  return all;
}

} // namespace rhoflow
