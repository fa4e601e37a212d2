#pragma once

#include "solvers/formula/interval.h"

#include <random>

namespace rhoflow {

/// The points start + s * direction, for s from 0 to 1.
struct Segment {
  std::vector<double> start;
  std::vector<double> direction;

  /// Runs across `box` between about opposite corners, so that it crosses most planes. Only the
  /// variables in `moving` change along it.
  static Segment across(const Box &box, std::span<const unsigned> moving, std::mt19937_64 &random);

  std::vector<double> at(double s) const;
  /// The formula along the segment, as one in the variable 0.
  Formula restrict(const Formula &formula) const;
};

} // namespace rhoflow
