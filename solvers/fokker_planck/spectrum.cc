#include "solvers/fokker_planck/spectrum.h"

#include "solvers/fokker_planck/arnoldi.h"
#include "solvers/fokker_planck/small_dense.h"

#include <random>

namespace rhoflow::conforming {
namespace {

struct RitzPair {
  std::complex<double> rate;
  Vector coordinates;
  bool has_converged;
};

/// The eigenvalues of L nearest to -shift.
class ShiftedSearch {
public:
  ShiftedSearch(const Generator &generator, double shift, unsigned count)
      : generator(generator), resolvent(generator, shift),
        arnoldi(resolvent, {generator.n_exits() == 0, true}, 60 + 10 * count) {
    // One start finds one vector of each eigenspace, so repeated eigenvalues need several.
    const unsigned dim = generator.space->dim;
    const unsigned n_starts = std::min(count, dim == 1 ? 3 : 6 * (dim - 1));
    std::mt19937_64 random(1 + generator.space->team->rank);
    for (unsigned k = 0; k < n_starts; ++k) {
      Vector start(generator.mass.size());
      for (double &value : start)
        value = std::uniform_real_distribution(-1.0, 1.0)(random);
      synchronize(*generator.space, start);
      arnoldi.confine(start);
      arnoldi.add_start(arnoldi.image(start));
    }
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
    return {pair.rate.real(), shape / generator.norm(shape)};
  }

private:
  const Generator &generator;
  Resolvent resolvent;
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
      const double allowed = generator.level.accuracy * std::max(std::abs(1.0 - values[k]), 1e-3);
      found.push_back({resolvent.shift * (1.0 / values[k] - 1.0),
                       values[k].imag() < 0 ? imaginary : real, error <= std::max(allowed, 1e-14)});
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

/// Each pass moves the shift down to the rates that were lost in the round-off of the last.
std::vector<Mode> modes_below(const Generator &generator, unsigned count, double shift,
                              double ceiling) {
  const double least_shift =
      1e-15 * total(*generator.space, generator.diagonal) / generator.space->n_whole_nodes;
  std::vector<Mode> modes;
  for (int pass = 0; count > 0; ++pass) {
    // An eigenvalue farther from the shift may yet have a smaller real part.
    const unsigned n_sought =
        generator.is_symmetric() || generator.space->dim == 1 ? count : 2 * count + 3;
    ShiftedSearch search(generator, shift, n_sought);
    auto pairs = search.run(
        [&](const auto &found) { return first_have_converged(found, n_sought, ceiling); });
    if (!first_have_converged(pairs, count, ceiling)) {
      if (pass == 5 || pairs.size() < count)
        throw Stalled("the eigenvalues did not converge");
      shift = std::max(0.3 * std::abs(pairs[count - 1].rate), 0.01 * shift);
      continue;
    }
    pairs.erase(std::ranges::find(pairs, false, &RitzPair::has_converged), pairs.end());
    std::ranges::sort(pairs, {}, [](const RitzPair &pair) { return pair.rate.real(); });
    pairs.resize(std::min<std::size_t>(count, pairs.size()));
    count = 0;
    double next_shift = std::max(1e-9 * shift, least_shift);
    for (const RitzPair &pair : pairs)
      if (std::abs(pair.rate) < 1e-3 * shift && shift > least_shift) {
        ++count;
        next_shift = std::max(next_shift, std::abs(pair.rate));
      } else if (pair.rate.real() < ceiling)
        modes.push_back(search.mode(pair));
    shift = next_shift;
  }
  return modes;
}

/// The least over all directions of f(r n) / r, by a pattern search from many starts.
double least_slope(const Model &model, double radius) {
  const Tape potential(model.problem.potential);
  const auto slope = [&](Vec direction) {
    Vec base;
    for (unsigned d = 0; d < 3; ++d) {
      const Interval side = d < model.dim ? model.domain[d] : Interval{0, 0};
      base[d] = side.is_bounded() ? side.centre() : std::clamp(0.0, side.lower, side.upper);
      if (std::isfinite(direction[d] > 0 ? side.upper : side.lower))
        direction[d] = 0;
    }
    const double value = potential(base + radius * normalized(direction)) / radius;
    return std::isnan(value) || norm(direction) == 0 ? infinity : value;
  };
  std::mt19937_64 random(1);
  const auto draw = [&] {
    Vec direction;
    for (unsigned d = 0; d < model.dim; ++d)
      direction[d] = std::normal_distribution()(random);
    return normalized(direction);
  };
  double least = infinity;
  for (int start = 0; start < 12; ++start) {
    Vec best = draw();
    double value = slope(best);
    const int n_trials = model.dim == 2 ? 6 : 80;
    for (double reach = 1; reach > 1e-11 && model.dim > 1 && value < 1e4 * least; reach *= 0.7)
      for (int trial = 0; trial < n_trials; ++trial) {
        const Vec candidate = normalized(best + reach * draw());
        if (const double other = slope(candidate); other < value)
          std::tie(best, value) = std::pair(candidate, other);
      }
    least = std::min(least, value);
  }
  return least;
}

/// On a line the drift b and the diffusion D may tend to constants, and the edge is b² / 4 D.
double edge_on_line(const Model &model, double radius) {
  const FokkerPlanckProblem &problem = model.problem;
  const Formula drift = problem.force[0] - problem.potential.derivative(0);
  double edge = infinity;
  for (const double side : {model.domain[0].lower, model.domain[0].upper})
    if (std::isinf(side)) {
      const Point far{std::copysign(radius, side)};
      const double speed = drift(far) - problem.diffusion[0].derivative(0)(far) / 2;
      if (const double value = speed * speed / (4 * problem.diffusion[0](far)); value < edge)
        edge = value;
    }
  return edge;
}

} // namespace

std::vector<Mode> slowest_modes(const Generator &generator, unsigned count, double pace,
                                const Continuum &continuum) {
  const double edge = continuum.edge;
  auto modes = continuum.is_approached
                   ? std::vector<Mode>()
                   : modes_below(generator, count, std::min(0.3 * pace, 0.1 * edge), 0.9 * edge);
  // The modes of the truncated continuum crowd the edge. Shifts that close in on it set those just
  // below apart from them.
  const double closest = 0.3 * generator.level.model.problem.tolerance.value;
  for (double gap = 0.1; gap > closest && continuum.is_approached && modes.size() < count;
       gap *= 0.1) {
    const Interval band{edge * (1 - gap), edge * (1 - 0.1 * gap)};
    const unsigned n_missing = count - modes.size();
    ShiftedSearch search(generator, -band.lower, n_missing);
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

double continuum_edge(const Model &model) {
  if (std::ranges::all_of(model.domain, &Interval::is_bounded) ||
      (model.dim > 1 && !model.is_gradient_flow))
    return infinity;
  const auto edge_at = [&](double radius) {
    if (model.dim == 1)
      return edge_on_line(model, radius);
    const double slope = std::max(0.0, least_slope(model, radius));
    return slope * slope / (4 * *model.problem.temperature);
  };
  const double near = edge_at(1e14);
  const double far = near < infinity ? edge_at(1e16) : infinity;
  if (far > 1.01 * near)
    return infinity;
  return far < 0.99 * near ? 0 : far;
}

} // namespace rhoflow::conforming
