#include "solvers/analysis/density_cover.h"

#include "solvers/analysis/bounds.h"
#include "solvers/analysis/completed_squares.h"

#include <format>
#include <functional>

namespace rhoflow {
namespace {

using Piece = DensityCover::Piece;

/// Infinite sides are moved to the farthest of these within which the bounds settle. Mass that
/// comes near it is taken for a diverging integral.
constexpr std::array horizons{1e40, 1e4, 1e2};
constexpr unsigned max_splits = 20'000;

/// Wide ranges are split in the middle of their exponents, so that any scale is reached quickly.
double split_point(Interval side) {
  if (side.lower < 0 && side.upper > 0)
    return std::min(-side.lower, side.upper) > 1e-9 * side.width() ? 0 : side.centre();
  const double near = std::min(std::abs(side.lower), std::abs(side.upper));
  const double far = std::max(std::abs(side.lower), std::abs(side.upper));
  if (far <= 8 * near)
    return side.centre();
  const double distance = near > 0 ? std::sqrt(near * far) : (far > 1e6 ? 1 : far / 4);
  return std::copysign(distance, side.centre());
}

struct Candidate {
  Piece piece;
  std::vector<unsigned> n_splits; ///< Along each axis.
  double floor = 0;

  double most_mass() const { return piece.ceiling * piece.volume(); }
  double least_mass() const { return floor * piece.volume(); }
  double likely_mass() const { return piece.centre_value * piece.volume(); }
};

class Search {
public:
  Search(const Formula &density, Box domain, double horizon)
      : horizon(horizon), tape(density),
        magnitude(Formula::apply(Operation::abs, {with_completed_squares(density)})) {
    for (Interval &side : domain)
      side = {std::isinf(side.lower) ? std::min(side.upper, 0.0) - horizon : side.lower,
              std::isinf(side.upper) ? std::max(side.lower, 0.0) + horizon : side.upper};
    candidates.push_back(
        examined(bounded(contracted(domain), std::vector<unsigned>(domain.size()))));
  }

  /// Splits until the bounds on the mass are close to each other.
  /// Returns whether they came anywhere near.
  bool find_bulk() {
    const auto by_doubt = [](const Candidate &a, const Candidate &b) {
      return doubt(a) < doubt(b);
    };
    for (unsigned n = 0, next_count = 0; n < max_splits; ++n) {
      if (n == next_count) {
        next_count += 16 + n / 4;
        mass = total(&Candidate::likely_mass);
        const double most = total(&Candidate::most_mass);
        if (mass > 0 && most <= 3 * mass && most <= 8 * total(&Candidate::least_mass))
          return true;
      }
      if (doubt(candidates.front()) == 0)
        break;
      std::ranges::pop_heap(candidates, by_doubt);
      const auto halves = best_split(candidates.back());
      candidates.pop_back();
      for (const Candidate &half : halves) {
        candidates.push_back(examined(half));
        std::ranges::push_heap(candidates, by_doubt);
      }
    }
    mass = total(&Candidate::likely_mass);
    return mass > 0 && total(&Candidate::most_mass) <= 1e3 * mass;
  }

  /// Drops or splits the outermost pieces on one side, until one of them is thin and holds mass.
  void trim(std::size_t axis, bool upper, double negligible) {
    const auto reach = [&](const Candidate &candidate) {
      const Interval side = candidate.piece.box[axis];
      return upper ? side.upper : -side.lower;
    };
    const auto by_reach = [&](const Candidate &a, const Candidate &b) {
      return reach(a) < reach(b);
    };
    if (candidates.empty())
      return;
    const double middle =
        std::ranges::max(candidates, {}, &Candidate::likely_mass).piece.box[axis].centre();
    std::ranges::make_heap(candidates, by_reach);
    for (unsigned n = 0; n < max_splits / 4 && !candidates.empty(); ++n) {
      const Candidate outermost = candidates.front();
      const Interval side = outermost.piece.box[axis];
      const bool matters = outermost.most_mass() > negligible;
      const bool is_thin = side.width() <= 0.08 * std::abs(side.centre() - middle);
      const bool holds_mass = outermost.likely_mass() > 0.01 * negligible;
      if (matters && holds_mass && (is_thin || outermost.floor > 0.1 * outermost.piece.ceiling))
        return;
      std::ranges::pop_heap(candidates, by_reach);
      candidates.pop_back();
      if (matters)
        for (const Candidate &half : holds_mass ? split(outermost, axis) : best_split(outermost)) {
          candidates.push_back(examined(half));
          std::ranges::push_heap(candidates, by_reach);
        }
    }
    // The bounds are too loose to settle the rest: trust the values seen.
    double seen = -infinity;
    for (const Candidate &candidate : candidates)
      if (candidate.likely_mass() > 1e-6 * negligible)
        seen = std::max(seen, reach(candidate));
    std::erase_if(candidates, [&](const Candidate &candidate) { return reach(candidate) > seen; });
  }

  std::vector<Candidate> candidates;
  double mass = 0;
  double horizon;

private:
  Tape tape;
  Tape magnitude; ///< Bounding this makes the search visit negative parts too.

  static double doubt(const Candidate &candidate) {
    return candidate.most_mass() - candidate.least_mass();
  }

  template <class Term>
  double total(const Term &term) const {
    double sum = 0;
    for (const Candidate &candidate : candidates)
      sum += std::invoke(term, candidate);
    return sum;
  }

  /// An infinite ceiling is replaced by a huge one, so that the larger of two such boxes counts
  /// for more.
  Candidate bounded(Box box, std::vector<unsigned> n_splits) const {
    const Interval values = bounds(magnitude, box);
    constexpr double huge = 1e150;
    return {{std::move(box), std::clamp(values.upper, 0.0, huge), 0},
            std::move(n_splits),
            std::clamp(values.lower, 0.0, huge)};
  }

  Candidate examined(Candidate candidate) const {
    const auto point = centre_of(candidate.piece.box);
    const double value = tape(point);
    // Far out, a harmless product such as exp(x)*exp(-x^2) is inf * 0.
    const bool overflows = !std::isfinite(value) &&
                           std::ranges::any_of(point, [](double x) { return std::abs(x) > 20; });
    if (!overflows && !(value >= 0 && std::isfinite(value)))
      throw FormulaError(std::format("the formula is {} at ({:n:.6g}), but a density is a finite "
                                     "number that is not negative",
                                     std::isnan(value) ? "undefined" : std::format("{:g}", value),
                                     point));
    candidate.piece.centre_value = overflows ? 0 : value;
    return candidate;
  }

  std::array<Candidate, 2> split(const Candidate &whole, std::size_t axis) const {
    Box lower = whole.piece.box;
    Box upper = lower;
    lower[axis].upper = upper[axis].lower = split_point(whole.piece.box[axis]);
    auto n_splits = whole.n_splits;
    ++n_splits[axis];
    return {bounded(lower, n_splits), bounded(upper, n_splits)};
  }

  /// Splits the axis that causes most doubt, judged by shrinking it to a point. If none stands
  /// out, or if one is far behind the others, the least split axis is taken.
  std::array<Candidate, 2> best_split(const Candidate &whole) const {
    std::size_t best = std::ranges::min_element(whole.n_splits) - whole.n_splits.begin();
    const unsigned fewest = whole.n_splits[best];
    std::pair least{0.8 * (whole.piece.ceiling - whole.floor), fewest};
    Box box = whole.piece.box;
    for (std::size_t axis = 0; axis < box.size(); ++axis) {
      const Interval side = box[axis];
      box[axis] = {side.centre(), side.centre()};
      const std::pair left{bounds(magnitude, box).width(), whole.n_splits[axis]};
      box[axis] = side;
      if (left < least && whole.n_splits[axis] < fewest + 64)
        std::tie(least, best) = std::pair(left, axis);
    }
    return split(whole, best);
  }

  /// Cuts off the slabs of `box` in which the formula is zero, or underflows to it.
  Box contracted(Box box) const {
    for (int sweep = 0; sweep < 2; ++sweep)
      for (Interval &side : box)
        for (const auto end : {&Interval::lower, &Interval::upper}) {
          const auto other_end = end == &Interval::lower ? &Interval::upper : &Interval::lower;
          const Interval whole = side;
          Interval undecided = side;
          for (int step = 0; step < 48; ++step) {
            side.*other_end = split_point(undecided);
            undecided.*(bounds(magnitude, box).upper > 0 ? other_end : end) = side.*other_end;
          }
          side.*end = undecided.*end;
          side.*other_end = whole.*other_end;
        }
    return box;
  }
};

} // namespace

double DensityCover::Piece::volume() const {
  double volume = 1;
  for (const Interval &side : box)
    volume *= side.width();
  return volume;
}

Formula positive_part(const Formula &density) {
  return Formula::apply(Operation::select,
                        {Formula::apply(Operation::less_equal, {0, density}), density, 0});
}

DensityCover cover_density(const Formula &density, const Box &domain, double tail) {
  Search search(density, domain, horizons[0]);
  for (std::size_t i = 1; !search.find_bulk() && i < horizons.size(); ++i)
    search = Search(density, domain, horizons[i]);
  if (!(search.mass > 0))
    throw FormulaError("the formula is zero or negative throughout the domain, so it has no mass");

  const double negligible = 0.01 * tail * search.mass;
  for (std::size_t axis = 0; axis < domain.size(); ++axis)
    for (const bool upper : {false, true})
      search.trim(axis, upper, negligible);

  DensityCover cover{{}, Box(domain.size(), Interval::empty()), search.mass};
  for (const Candidate &candidate : search.candidates)
    if (candidate.most_mass() > 0.01 * negligible) {
      for (std::size_t axis = 0; axis < domain.size(); ++axis) {
        cover.hull[axis].include(candidate.piece.box[axis].lower);
        cover.hull[axis].include(candidate.piece.box[axis].upper);
      }
      cover.pieces.push_back(candidate.piece);
    }
  for (std::size_t axis = 0; axis < domain.size(); ++axis)
    if (!domain[axis].is_bounded() && !(cover.hull[axis].width() < search.horizon / 2))
      throw NotIntegrable(std::format("the formula does not decay along variable {}, so it cannot "
                                      "be normalised to mass 1",
                                      axis + 1));
  return cover;
}

} // namespace rhoflow
