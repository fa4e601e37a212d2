#include "solvers/analysis/weighted_cover.h"

#include "solvers/analysis/bounds.h"

namespace rhoflow {

std::optional<DensityCover> weighted_cover(const Formula &density, const DensityCover &plain,
                                           const Formula &integrand, const Box &domain,
                                           double tail) {
  // Below the largest ceiling that a cover tells apart.
  constexpr double overflow = 1e130;
  if (integrand.is_constant())
    return std::nullopt;
  const Formula size = positive_part(Formula::apply(Operation::abs, {integrand}));
  const Tape size_tape(size);
  double usual = 1;
  double peak = 0;
  for (const DensityCover::Piece &piece : plain.pieces) {
    usual += size_tape(centre_of(piece.box)) * piece.centre_value * piece.volume() / plain.mass;
    peak = std::max(peak, piece.centre_value);
  }
  // Here and below, what is not a number is left for the integrand's own evaluation to report.
  if (!std::isfinite(usual))
    return std::nullopt;
  std::optional<DensityCover> cover;
  try {
    cover = cover_density(density / peak * Formula::apply(Operation::min, {size / usual, overflow}),
                          domain, tail);
  } catch (const NotIntegrable &) {
    throw;
  } catch (const FormulaError &) {
    return std::nullopt;
  }

  for (const DensityCover::Piece &piece : cover->pieces)
    if (piece.centre_value * piece.volume() > tail * cover->mass &&
        !encloses(plain.hull, piece.box) && size_tape(centre_of(piece.box)) / usual >= overflow)
      throw NotIntegrable("the integrand overflows where it has mass");
  const bool overlaps = std::ranges::equal(cover->hull, plain.hull, [](Interval a, Interval b) {
    return a.lower <= b.upper && b.lower <= a.upper;
  });
  return overlaps || cover->mass * usual * peak > tail * plain.mass ? cover : std::nullopt;
}

std::optional<Box> normal_reach(const Formula &integrand, const Box &bulk, const Box &domain,
                                double tail) {
  Formula exponent;
  for (unsigned axis = 0; axis < bulk.size(); ++axis)
    if (!domain[axis].is_bounded()) {
      const Formula score = (Formula::variable(axis) - bulk[axis].centre()) / bulk[axis].width();
      exponent = exponent - 2 * (score * score);
    }
  const Formula density = Formula::apply(Operation::exp, {exponent});
  return weighted_cover(density, cover_density(density, domain, tail), integrand, domain, tail)
      .transform([](const DensityCover &cover) { return cover.hull; });
}

bool grows_beyond(const Tape &integrand, const Box &hull, double size, const Box &domain) {
  // Boxes leave out a mass of 1e-4 times the tolerance.
  constexpr double harmless_growth = 1e4;
  return magnitude(bounds(integrand, stretched(hull, 2, domain))).upper > harmless_growth * size;
}

} // namespace rhoflow
