#pragma once

#include "solvers/fokker_planck/generator.h"

namespace rhoflow::conforming {

struct Mode {
  double rate; ///< The real part of an eigenvalue of L.
  Vector shape;
  double frequency = 0; ///< Its imaginary part.

  template <class Archive>
  void serialize(Archive &archive) {
    archive(rate, shape, frequency);
  }
};

struct Continuum {
  enum class Kind {
    known,     ///< It starts at the edge, which is infinite if there is none.
    estimated, ///< It starts near the edge.
    undecided  ///< There may be one, which starts anywhere. The edge is infinite.
  };

  double edge = infinity;
  Kind kind = Kind::known;
  /// Whether to look only for rates within a tenth of the edge, which takes a very wide box.
  bool is_approached = false;
};

/// The slowest non-zero decay rates in increasing order, each to the level's relative accuracy.
/// `pace` is a typical fast rate. Where a continuous spectrum starts, only the rates
/// below its edge are returned, so there may be fewer than `count`.
std::vector<Mode> slowest_modes(const Generator &generator, unsigned count, double pace,
                                const Continuum &continuum = {});

/// Smaller rates are lost in this generator's round-off.
double least_rate(const Generator &generator);

} // namespace rhoflow::conforming
