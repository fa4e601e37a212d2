#pragma once

#include "solvers/analysis/density_cover.h"

namespace rhoflow {

/// Where `density` times the size of `integrand` has its mass; `plain` is the density's own cover.
/// None if the product is zero, or lies apart from `plain` with a mean below `tail`. Throws
/// `NotIntegrable` if the mean is infinite, or is made where the integrand overflows.
std::optional<DensityCover> weighted_cover(const Formula &density, const DensityCover &plain,
                                           const Formula &integrand, const Box &domain,
                                           double tail);

/// The hull of that cover under independent normal variables, in each of which `bulk` is one
/// deviation either side of the mean. Along the bounded sides of `domain` the law is uniform.
std::optional<Box> normal_reach(const Formula &integrand, const Box &bulk, const Box &domain,
                                double tail);

/// Grows `box` until it holds `other`.
inline void include(Box &box, const Box &other) {
  for (std::size_t axis = 0; axis < box.size(); ++axis) {
    box[axis].include(other[axis].lower);
    box[axis].include(other[axis].upper);
  }
}

/// Whether `box` holds `other`.
inline bool encloses(const Box &box, const Box &other) {
  return std::ranges::equal(box, other, [](Interval outer, Interval inner) {
    return outer.contains(inner.lower) && outer.contains(inner.upper);
  });
}

/// `box`, stretched about its centre along the unbounded sides of `domain`.
inline Box stretched(Box box, double factor, const Box &domain) {
  for (std::size_t axis = 0; axis < box.size(); ++axis)
    if (!domain[axis].is_bounded())
      box[axis] = {box[axis].at((1 - factor) / 2), box[axis].at((1 + factor) / 2)};
  return box;
}

/// Whether an integrand whose mean size is `size` grows so much just beyond the `hull` of a sample
/// that the mass out there could matter.
bool grows_beyond(const Tape &integrand, const Box &hull, double size, const Box &domain);

} // namespace rhoflow
