#include "solvers/fokker_planck/exponential.h"

#include "solvers/fokker_planck/arnoldi.h"
#include "solvers/fokker_planck/small_dense.h"
#include "solvers/formula/simd.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace rhoflow::conforming {
namespace {

/// The coefficients of exp(z (x - 1)) in Chebyshev polynomials of x. They add up to exactly 1.
std::vector<double> chebyshev_coefficients(double z, double accuracy) {
  // Miller's backward recurrence for the Bessel functions I_k(z).
  const auto n = static_cast<std::size_t>(std::sqrt(90 * z) + 30);
  std::vector<double> terms(n + 2);
  terms[n] = 1e-300;
  for (std::size_t k = n; k > 0; --k) {
    terms[k - 1] = 2 * k / z * terms[k] + terms[k + 1];
    if (terms[k - 1] > 1e200)
      std::ranges::transform(terms, terms.begin(), [](double term) { return term * 1e-200; });
  }
  terms[0] /= 2;
  const double sum = std::ranges::fold_left(terms, 0.0, std::plus());
  std::ranges::transform(terms, terms.begin(), [&](double term) { return term / sum; });
  while (terms.size() > 2 && terms.back() < accuracy) {
    terms[terms.size() - 2] += terms.back();
    terms.pop_back();
  }
  return terms;
}

/// Advances through windows of time. In each, one basis or one recurrence serves all its times.
class Propagation {
public:
  Propagation(const Generator &generator, Vector u, std::span<const double> times,
              const StateVisitor &visit)
      : generator(generator), accuracy(generator.level.accuracy), times(times), visit(visit),
        u(std::move(u)), bound(generator.spectral_bound) {}

  void run() {
    while (next < times.size())
      if (has_settled())
        accept(times[next] - now, u);
      else if (polynomials_are_cheaper())
        chebyshev_window();
      else
        krylov_window();
  }

private:
  const Generator &generator;
  double accuracy;
  std::span<const double> times;
  const StateVisitor &visit;
  Vector u;
  double bound;
  double now = 0;
  std::size_t next = 0;
  double longest_window = infinity;
  double polynomial_work = 0;
  std::optional<Resolvent> resolvent;

  bool has_settled() const {
    if (generator.is_symmetric())
      return generator.norm(u - generator.ground) < 0.01 * accuracy;
    return surviving(*generator.space, generator.masses_of(u)) < 1e-3 * accuracy;
  }

  /// Makes `state`, which is `elapsed` after now, the current one.
  void accept(double elapsed, const Vector &state) {
    u = state;
    if (!(total_size(*generator.space, generator.masses_of(u)) < 1e4))
      throw Stalled("the discrete equation is unstable");
    now += elapsed;
    if (times[next] - now <= 1e-14 * now) {
      now = times[next];
      visit(next++, u);
    }
  }

  /// The coming times up to `length` from now, or else that length, measured from now.
  std::vector<double> window(double length, std::size_t max_times) const {
    length = std::min(length, longest_window);
    std::vector<double> elapsed;
    for (std::size_t k = next; k < times.size() && k < next + max_times; ++k)
      if (times[k] - now <= length * (1 + 1e-12))
        elapsed.push_back(times[k] - now);
    return elapsed.empty() ? std::vector{std::min(length, (times[next] - now) / 2)} : elapsed;
  }

  bool polynomials_are_cheaper() const {
    if (generator.space->dim < 3 || resolvent || generator.level.coupled_step)
      return false;
    const double work_per_term = 4.0 * generator.space->mean_n_points();
    const double n_terms = std::sqrt(20 * bound * (times[next] - now));
    const double work = polynomial_work + n_terms * work_per_term;
    return work < 1000 * work_per_term ||
           work < std::min(3 * factorization_work(generator), 8000 * work_per_term);
  }

  void chebyshev_window() {
    const double affordable = 400.0 * 400 / (20 * bound);
    if (!generator.is_symmetric() && longest_window == infinity)
      longest_window = 2 / generator.pace(u);
    const auto elapsed = window(std::max(times[next] - now, affordable), 12);
    // An unsymmetric L has complex eigenvalues, on which the polynomials grow.
    const double allowed_growth = generator.is_symmetric() ? 2 : 300;
    const double cut_off =
        generator.is_symmetric() ? accuracy / std::max(1.0, generator.norm(u)) : 0.01 * accuracy;
    std::vector<std::vector<double>> series;
    std::vector<Vector> states;
    for (const double time : elapsed) {
      series.push_back(chebyshev_coefficients(time * bound / 2, cut_off));
      states.emplace_back(series.back()[0] * u);
    }
    const double growth = sum_series(series, states);
    if (!(growth < allowed_growth)) {
      longest_window = elapsed.back() / 2;
      bound *= 1.2;
      return;
    }
    if (growth < std::sqrt(allowed_growth) && elapsed.back() > 0.4 * longest_window)
      longest_window *= 1.5;
    for (double before = 0; const std::size_t k : std::views::iota(0UL, elapsed.size())) {
      synchronize(*generator.space, states[k]);
      if (generator.is_symmetric()) {
        generator.remove_mass(states[k]);
        states[k] += generator.ground;
      }
      accept(elapsed[k] - std::exchange(before, elapsed[k]), states[k]);
    }
  }

  /// Adds all terms but the first to each state. Returns how much the last term has grown.
  double sum_series(const std::vector<std::vector<double>> &series, std::vector<Vector> &states) {
    Vector older = u;
    Vector term = u;
    Vector image;
    const std::size_t n_terms = series.back().size();
    for (std::size_t k = 1; k < n_terms; ++k) {
      generator.apply(term, image, [&](std::size_t first, std::size_t size) {
        simd::dispatch([&](auto) {
          double *const newer = older.data() + first;
          const double *const last = term.data() + first;
          const double *const loss = image.data() + first;
          const double factor = (k == 1 ? 2 : 4) / bound;
          for (std::size_t i = 0; i < size; ++i)
            newer[i] = 2 * last[i] - factor * loss[i] - newer[i];
          for (std::size_t j = 0; j < series.size(); ++j) {
            double *const sum = states[j].data() + first;
            const double weight = k < series[j].size() ? series[j][k] : 0;
            for (std::size_t i = 0, end = weight == 0 ? 0 : size; i < end; ++i)
              sum[i] += weight * newer[i];
          }
        });
      });
      term.swap(older);
    }
    polynomial_work += 4.0 * n_terms * generator.space->mean_n_points();
    return generator.norm(term) / generator.norm(u);
  }

  void krylov_window() {
    constexpr double widest_ratio = 48;
    const auto elapsed = window(widest_ratio * std::max(times[next] - now, now / 12), 2000);
    const double first = std::max(elapsed.front(), elapsed.back() / widest_ratio);
    // Transport, which is what limits a window, is best served by a larger shift than diffusion.
    const bool is_limited = elapsed.back() > 0.4 * longest_window;
    const double shift =
        std::max(8 / std::sqrt(first * elapsed.back()), is_limited ? 30 / elapsed.back() : 0);
    if (!resolvent || std::abs(std::log(resolvent->shift / shift)) > 0.9)
      resolvent.emplace(generator, shift);

    // The basis is built on the change of u, whose mass is zero, so every truncation conserves it.
    constexpr unsigned max_size = 64;
    Arnoldi arnoldi(*resolvent, {.has_zero_mass = true, .has_empty_exits = false}, max_size);
    const Vector moving = generator.is_symmetric() ? Vector(u - generator.ground) : u;
    Vector change = resolvent->image(moving) - moving;
    generator.remove_mass(change);
    const double length = generator.norm(change);
    const double allowed = accuracy * (generator.is_symmetric() ? 1 : generator.norm(u + change));
    if (!std::isfinite(length))
      throw Stalled("a linear system is singular");
    if (length * (1 + resolvent->shift * elapsed.back()) < 0.1 * allowed) {
      longest_window *= 2;
      return accept(elapsed.front(), u);
    }
    arnoldi.add_start(change);

    const auto reached = converge(arnoldi, elapsed, allowed / length);
    if (reached.empty() || reached.back() < elapsed.back())
      longest_window = reached.empty() ? elapsed.back() / 6 : 1.01 * reached.back();
    else if (arnoldi.size() < max_size * 2 / 3)
      longest_window *= 2;
    if (longest_window * bound < 1e-3)
      throw Stalled("the time integration did not converge");
    const Vector start = u;
    const auto coordinates = flow(arnoldi, arnoldi.size()).at(reached);
    for (std::size_t k = 0; k < reached.size(); ++k)
      accept(reached[k] - (k == 0 ? 0 : reached[k - 1]),
             start + arnoldi.combine(length * coordinates[k]));
  }

  ProjectedFlow flow(const Arnoldi &arnoldi, Eigen::Index size) const {
    generator.level.budget.spend((generator.is_symmetric() ? 2.0 : 12.0) * size * size * size);
    return {arnoldi.projection(size), resolvent->shift, generator.is_symmetric()};
  }

  /// Grows the basis, and returns the times for which it is accurate: `elapsed`, or else fewer or
  /// shorter ones, or none.
  std::vector<double> converge(Arnoldi &arnoldi, std::vector<double> elapsed,
                               double allowed) const {
    constexpr Eigen::Index stride = 4;
    const auto sample = [&](Eigen::Index size) {
      return flow(arnoldi, size)
          .at(elapsed.size() == 1 ? elapsed : std::vector{elapsed.front(), elapsed.back()});
    };
    const auto agree = [&](const std::vector<Vector> &fewer, std::vector<Vector> more) {
      for (std::size_t k = 0; k < fewer.size(); ++k)
        more[k].head(fewer[k].size()) -= fewer[k];
      return !fewer.empty() && std::ranges::all_of(more, [&](const Vector &difference) {
        return difference.norm() <= std::max(allowed, 2e-13);
      });
    };
    std::vector<Vector> earlier;
    for (Eigen::Index next_look = 2 * stride; arnoldi.extend();)
      if (arnoldi.size() == next_look) {
        next_look += std::max(stride, next_look / 5);
        auto latest = sample(arnoldi.size());
        if (agree(earlier, latest))
          return elapsed;
        earlier = std::move(latest);
      }
    if (arnoldi.is_exhausted())
      return elapsed;
    for (int attempt = 0; attempt < 4; ++attempt) {
      if (agree(sample(arnoldi.size() - stride), sample(arnoldi.size())))
        return elapsed;
      const double shorter = elapsed.back() * 0.6;
      std::erase_if(elapsed, [&](double time) { return time > shorter; });
      if (elapsed.empty())
        elapsed.push_back(shorter);
    }
    return {};
  }
};

} // namespace

void apply_exponential(const Generator &generator, Vector u, std::span<const double> times,
                       const StateVisitor &visit) {
  Propagation(generator, std::move(u), times, visit).run();
}

} // namespace rhoflow::conforming
