#pragma once

#include "solvers/fokker_planck/generator.h"

namespace rhoflow::conforming {

struct Mode {
  double rate; ///< The real part of an eigenvalue of L.
  Vector shape;

  template <class Archive>
  void serialize(Archive &archive) {
    archive(rate, shape);
  }
};

struct Continuum {
  double edge = infinity;
  /// Whether to look only for rates within a tenth of the edge, which takes a very wide box.
  bool is_approached = false;
};

/// The slowest non-zero decay rates in increasing order, each to the level's relative accuracy.
/// `pace` is a typical fast rate. Where a continuous spectrum starts, only the rates
/// below its edge are returned, so there may be fewer than `count`.
std::vector<Mode> slowest_modes(const Generator &generator, unsigned count, double pace,
                                const Continuum &continuum = {});

/// Where the continuous spectrum of an unbounded problem starts. Infinite if it has none.
double continuum_edge(const Model &model);

} // namespace rhoflow::conforming
