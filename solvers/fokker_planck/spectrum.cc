#include "solvers/fokker_planck/spectrum.h"

#include "solvers/fokker_planck/arnoldi.h"
#include "solvers/fokker_planck/small_dense.h"

#include <numbers>
#include <random>
#include <ranges>

namespace rhoflow::conforming {
namespace {

/// A shift resolves rates down to this share of itself.
constexpr double resolved_share = 1e-3;

struct RitzPair {
  std::complex<double> rate;
  Vector coordinates;
  bool has_converged;
};

/// The eigenvalues of L nearest to -shift.
class ShiftedSearch {
public:
  /// One start finds one vector of each eigenspace, so repeated eigenvalues need several.
  ShiftedSearch(const Resolvent &resolvent, unsigned n_starts, unsigned max_size, unsigned seed = 0)
      : generator(resolvent.generator), resolvent(resolvent),
        arnoldi(resolvent, {generator.n_exits() == 0, true}, max_size) {
    const Team &team = *generator.space->team;
    std::mt19937_64 random(1 + team.rank + seed * team.size);
    for (unsigned k = 0; k < n_starts; ++k) {
      Vector start(generator.mass.size());
      for (double &value : start)
        value = std::uniform_real_distribution(-1.0, 1.0)(random);
      synchronize(*generator.space, start);
      arnoldi.confine(start);
      arnoldi.add_start(arnoldi.image(start));
    }
  }

  /// With room for `count` eigenvalues, each repeated at most `multiplicity` times.
  static ShiftedSearch for_modes(const Resolvent &resolvent, unsigned count,
                                 unsigned multiplicity) {
    return {resolvent, std::min(count, multiplicity), 80 + 12 * count};
  }

  /// Grows the basis until `is_enough` holds for the pairs, nearest first, or it is full.
  std::vector<RitzPair> run(const std::function<bool(const std::vector<RitzPair> &)> &is_enough) {
    for (Eigen::Index next_look = 8; arnoldi.extend();)
      if (arnoldi.size() == next_look) {
        next_look += 3 + next_look / 8;
        if (auto found = pairs(); is_enough(found))
          return found;
      }
    return pairs();
  }

  Mode mode(const RitzPair &pair) const {
    // One more product removes the rough part of the error.
    Vector shape = arnoldi.image(arnoldi.combine(pair.coordinates));
    return {pair.rate.real(), shape / generator.norm(shape), pair.rate.imag()};
  }

  /// For a single start: how small a part of it a mode with this eigenvalue would have to be, to
  /// have stayed hidden. The next basis vector p(B) start has norm 1, so that is 1 / |p| at the
  /// eigenvalue of B, where p has the Ritz values as its roots. Converged roots hide nothing.
  double hidden_share(std::complex<double> rate, const std::vector<RitzPair> &found) const {
    if (arnoldi.is_exhausted())
      return 0;
    const auto of_b = [&](std::complex<double> z) {
      return resolvent.shift / (resolvent.shift + z);
    };
    double nearest_open = 1;
    for (const RitzPair &pair : found)
      if (!pair.has_converged)
        nearest_open = std::min(nearest_open, std::abs(of_b(rate) - of_b(pair.rate)));
    double logarithm = arnoldi.log_growth();
    for (const RitzPair &pair : found)
      logarithm -= std::log(std::max(std::abs(of_b(rate) - of_b(pair.rate)), nearest_open));
    return std::exp(logarithm);
  }

private:
  const Generator &generator;
  const Resolvent &resolvent;
  Arnoldi arnoldi;

  std::vector<RitzPair> pairs() const {
    const auto [values, vectors] =
        eigen_pairs(arnoldi.projection(arnoldi.size()), generator.is_symmetric());
    const Eigen::MatrixXd remainder = arnoldi.remainder();
    std::vector<RitzPair> found;
    for (Eigen::Index k = 0; k < values.size(); ++k) {
      const Vector real = vectors.col(k).real();
      const Vector imaginary = vectors.col(k).imag();
      const double residual =
          std::hypot((remainder * real).norm(), (remainder * imaginary).norm()) /
          std::abs(values[k]);
      const double error = generator.is_symmetric() ? 30 * residual * residual : residual;
      const std::complex<double> rate = resolvent.shift * (1.0 / values[k] - 1.0);
      // It is the real part that must be accurate.
      const double size = std::abs(1.0 - values[k]);
      const double share =
          size < resolved_share ? resolved_share : size * std::abs(rate.real()) / std::abs(rate);
      found.push_back({rate, values[k].imag() < 0 ? imaginary : real,
                       error <= std::max(generator.level.accuracy * share, 1e-14)});
    }
    std::ranges::sort(found, {},
                      [&](const RitzPair &p) { return std::abs(p.rate + resolvent.shift); });
    return found;
  }
};

bool first_have_converged(const std::vector<RitzPair> &pairs, std::size_t count, double below) {
  return pairs.size() >= count &&
         std::all_of(pairs.begin(), pairs.begin() + count, [&](const RitzPair &pair) {
           return pair.has_converged || (pair.rate.real() > below && pairs.size() > 30 + 6 * count);
         });
}

/// That of most symmetric problems.
unsigned usual_multiplicity(const Generator &generator) {
  return std::max(3U, 6 * (generator.space->dim - 1));
}

/// Whether an eigenvalue before the last has been found once for each start, and may have more.
bool uses_all_starts(std::span<const RitzPair> pairs, unsigned n_starts) {
  const auto are_same = [](const RitzPair &a, const RitzPair &b) {
    return std::abs(a.rate - b.rate) <= 1e-6 * std::abs(a.rate);
  };
  return std::ranges::any_of(pairs, [&](const RitzPair &pair) {
    return !are_same(pair, pairs.back()) &&
           std::ranges::count_if(pairs, std::bind_front(are_same, std::cref(pair))) >= n_starts;
  });
}

/// The modes nearest to -shift. Each pass moves the shift down to the rates that were lost in the
/// round-off of the last.
std::vector<Mode> modes_below(const Generator &generator, unsigned count, double shift,
                              double ceiling) {
  const double least_shift = least_rate(generator) / resolved_share;
  std::vector<Mode> modes;
  unsigned multiplicity = usual_multiplicity(generator);
  for (int n_failures = 0; count > 0;) {
    const Resolvent resolvent(generator, shift);
    auto search = ShiftedSearch::for_modes(resolvent, count, multiplicity);
    auto pairs =
        search.run([&](const auto &found) { return first_have_converged(found, count, ceiling); });
    if (!first_have_converged(pairs, count, ceiling)) {
      if (++n_failures > 5 || pairs.size() < count)
        throw Stalled("the eigenvalues did not converge");
      shift = std::max(0.3 * std::abs(pairs[count - 1].rate), 0.01 * shift);
      continue;
    }
    pairs.resize(count);
    if (generator.space->dim > 1 && uses_all_starts(pairs, multiplicity)) {
      multiplicity *= 2;
      continue;
    }
    pairs.erase(std::ranges::find(pairs, false, &RitzPair::has_converged), pairs.end());
    count = 0;
    double next_shift = std::max(1e-9 * shift, least_shift);
    for (const RitzPair &pair : pairs)
      if (std::abs(pair.rate) < resolved_share * shift && shift > least_shift) {
        ++count;
        next_shift = std::max(next_shift, std::abs(pair.rate));
      } else if (pair.rate.real() < ceiling)
        modes.push_back(search.mode(pair));
    shift = next_shift;
  }
  return modes;
}

/// How fast the flow turns: locally, by the eigenvalues of its Jacobian; on a loop as wide as the
/// density; or around a periodic axis.
double turning_rate(const Generator &generator, double pace) {
  constexpr std::size_t n_samples = 400;
  const Space &space = *generator.space;
  std::vector<Columns> slopes;
  for (const Samples &component : generator.coefficients.velocity) {
    std::vector<double> values(space.n_points());
    for (std::size_t point = 0; point < values.size(); ++point)
      values[point] = component[point];
    slopes.push_back(gradient_at_points(space, values));
  }
  const Model &model = generator.level.model;
  double fastest = 2 * pace;
  Eigen::MatrixXd jacobian(space.dim, space.dim);
  for (std::size_t c = 0; c < space.n_cells(); c += 1 + space.n_cells() / n_samples) {
    const std::size_t middle = c * space.n_local + space.n_local / 2;
    // A mode may go round several periodic variables at once.
    double around = 0;
    for (unsigned i = 0; i < space.dim; ++i) {
      if (model.periodic[i])
        around += 2 * std::numbers::pi / model.domain[i].width() *
                  std::abs(generator.coefficients.velocity[i][middle]);
      for (unsigned j = 0; j < space.dim; ++j)
        jacobian(i, j) = slopes[i][j][middle];
    }
    fastest = std::max(fastest, around);
    for (const auto value : eigen_pairs(jacobian, false).values)
      fastest = std::max(fastest, value.imag());
  }
  return space.team->max(fastest);
}

/// Completes the modes that are nearest to -shift to those with the least real parts. A mode that
/// oscillates fast lies far from zero, but in a strip along the imaginary axis. With a shift as
/// large as the strip is high, that maps to the rim of B's spectrum, which Arnoldi's method finds
/// first.
class StripSearch {
public:
  StripSearch(const Generator &generator, std::vector<Mode> &modes, double near_shift, double pace)
      : generator(generator), modes(modes), count(modes.size()), near_shift(near_shift),
        spacing(1.25 * turning_rate(generator, pace)), height(spacing),
        resolvent(generator, (count > 2 ? 1 : 0.5) * spacing) {
    for (const Mode &mode : modes)
      radius = std::max(radius, (1 - same_share) * std::abs(eigenvalue(mode) + near_shift));
  }

  void run() {
    // One start finds one vector of each eigenspace, so a mode that it finds may have a twin.
    for (unsigned seed = 1; add_modes(seed);) {
      const double last = fit_strip({}) * (1 - 30 * generator.level.accuracy);
      if (std::ranges::none_of(modes, [&](const Mode &mode) {
            return mode.rate < last && !is_near(eigenvalue(mode));
          }))
        break;
      ++seed;
    }
  }

private:
  /// Eigenvalues that differ by less than this share may be one and the same.
  static constexpr double same_share = 1e-3;
  /// A random start holds far more than this of each smooth mode.
  static constexpr double negligible_share = 1e-3;
  static constexpr unsigned max_size = 300;

  const Generator &generator;
  std::vector<Mode> &modes;
  std::size_t count;
  double near_shift;
  double spacing; ///< A bound on that of the harmonics.
  double height;
  Resolvent resolvent;
  double radius = 0; ///< All modes this close to -near_shift are known.

  static std::complex<double> eigenvalue(const Mode &mode) { return {mode.rate, mode.frequency}; }
  bool is_near(std::complex<double> rate) const { return std::abs(rate + near_shift) < radius; }
  bool is_sought(const RitzPair &pair) const {
    return !is_near(pair.rate) && std::abs(pair.rate.imag()) <= height;
  }

  /// The strip's width: the last of the least real parts, among the modes and the new pairs. Also
  /// raises the strip to hold the next harmonic of each slower mode, which decays faster than that.
  double fit_strip(const std::vector<RitzPair> &pairs) {
    std::vector<std::complex<double>> rates(std::from_range,
                                            modes | std::views::transform(eigenvalue));
    for (const RitzPair &pair : pairs)
      if (pair.has_converged && is_sought(pair) &&
          std::ranges::none_of(modes, [&](const Mode &mode) {
            return std::abs(eigenvalue(mode) - pair.rate) <= same_share * std::abs(pair.rate);
          }))
        rates.push_back(pair.rate);
    std::ranges::sort(rates, {}, [](std::complex<double> rate) { return rate.real(); });
    const double width = rates[count - 1].real();
    for (const auto rate : rates)
      if (rate.real() < (1 - same_share) * width)
        height = std::max(height, std::abs(rate.imag()) + spacing);
    return width;
  }

  /// A polynomial with no roots in the strip is least on its side.
  bool is_complete(const ShiftedSearch &search, const std::vector<RitzPair> &pairs) {
    constexpr int n_samples = 32;
    const double height_before = height;
    const double width = fit_strip(pairs);
    if (height > height_before)
      return is_complete(search, pairs);
    std::vector<double> frequencies;
    for (int k = 0; k <= n_samples; ++k)
      frequencies.push_back(height * k / n_samples);
    for (const RitzPair &pair : pairs)
      if (is_sought(pair) && !pair.has_converged) {
        if (pair.rate.real() <= width)
          return false;
        frequencies.push_back(pair.rate.imag());
      }
    return !pairs.empty() && std::ranges::all_of(frequencies, [&](double frequency) {
      return is_near({width, frequency}) ||
             search.hidden_share({width, frequency}, pairs) < negligible_share;
    });
  }

  /// Whether the shape lies outside the span of the known modes with its eigenvalue.
  bool is_new(const Mode &candidate) const {
    std::vector<Vector> basis;
    const auto remainder = [&](Vector shape) {
      for (const Vector &known : basis)
        shape -= generator.inner(known, shape) * known;
      return shape;
    };
    for (const Mode &mode : modes)
      if (std::hypot(mode.rate - candidate.rate,
                     std::abs(mode.frequency) - std::abs(candidate.frequency)) <=
          same_share * std::abs(eigenvalue(candidate))) {
        const Vector rest = remainder(mode.shape);
        basis.emplace_back(rest / generator.norm(rest));
      }
    // Far more than the error of a converged shape, and far less than a random twin's distance.
    return generator.norm(remainder(candidate.shape)) > 0.01;
  }

  bool add_modes(unsigned seed) {
    ShiftedSearch search(resolvent, 1, max_size, seed);
    const auto pairs = search.run([&](const auto &found) { return is_complete(search, found); });
    if (!is_complete(search, pairs))
      throw Stalled("a slower mode that oscillates could not be ruled out");
    const double width = fit_strip(pairs);
    const std::size_t n_before = modes.size();
    for (const RitzPair &pair : pairs)
      if (pair.has_converged && is_sought(pair) && pair.rate.real() <= width)
        if (Mode mode = search.mode(pair); is_new(mode))
          modes.push_back(std::move(mode));
    return modes.size() > n_before || seed == 1;
  }
};

} // namespace

std::vector<Mode> slowest_modes(const Generator &generator, unsigned count, double pace,
                                const Continuum &continuum) {
  const double edge = continuum.edge;
  const double shift = std::min(0.3 * pace, 0.1 * edge);
  auto modes = continuum.is_approached ? std::vector<Mode>()
                                       : modes_below(generator, count, shift, 0.9 * edge);
  // The spectrum is real in detailed balance, which holds on any line that is not a ring.
  if (const Model &model = generator.level.model;
      !model.is_gradient_flow && (model.dim > 1 || model.periodic[0]))
    StripSearch(generator, modes, shift, pace).run();
  // The modes of the truncated continuum crowd the edge. Shifts that close in on it set those just
  // below apart from them.
  const double closest = 0.3 * generator.level.model.problem.tolerance.value;
  for (double gap = 0.1; gap > closest && continuum.is_approached && modes.size() < count;
       gap *= 0.1) {
    const Interval band{edge * (1 - gap), edge * (1 - 0.1 * gap)};
    const unsigned n_missing = count - modes.size();
    const Resolvent resolvent(generator, -band.lower);
    auto search = ShiftedSearch::for_modes(resolvent, n_missing, usual_multiplicity(generator));
    const auto is_enough = [&](const auto &found) {
      return first_have_converged(found, n_missing, band.upper);
    };
    for (const RitzPair &pair : search.run(is_enough))
      if (pair.has_converged && band.contains(pair.rate.real()))
        modes.push_back(search.mode(pair));
  }
  std::ranges::sort(modes, {}, &Mode::rate);
  modes.resize(std::min<std::size_t>(count, modes.size()));
  return modes;
}

double least_rate(const Generator &generator) {
  // Residuals in flux form make up for the round-off of ordinary factors down to this shift.
  constexpr double least_refined_shift = 1e-13;
  return (resolves_rare_events(generator) ? least_share : resolved_share * least_refined_shift) *
         total(*generator.space, generator.diagonal) / generator.space->n_whole_nodes;
}

} // namespace rhoflow::conforming
