#pragma once

#include "solvers/fokker_planck/resolvent.h"

namespace rhoflow::conforming {

/// A Krylov basis for a linear map B of a generator's states, orthonormal in the mass matrix. It
/// may grow from several vectors at once.
class Arnoldi {
public:
  struct Subspace {
    bool has_zero_mass;
    bool has_empty_exits;
  };

  using Map = std::function<Vector(const Vector &)>;

  Arnoldi(const Generator &generator, Map map, Subspace subspace, unsigned max_size);
  /// For B = shift / (shift + L).
  Arnoldi(const Resolvent &resolvent, Subspace subspace, unsigned max_size);

  void confine(Vector &u) const;
  /// B u, kept within the subspace.
  Vector image(const Vector &u) const;
  void add_start(Vector u);
  /// Applies B to one more basis vector. False if there is none left, or no room.
  bool extend();

  /// The number of vectors to which B has been applied.
  Eigen::Index size() const { return n_done; }
  bool is_exhausted() const { return n_done == n_vectors; }
  /// B on the first `n` vectors, within their span.
  Eigen::MatrixXd projection(Eigen::Index n) const { return products.topLeftCorner(n, n); }
  /// The rest of B on all `size()` of them.
  Eigen::MatrixXd remainder() const {
    return products.block(n_done, 0, n_vectors - n_done, n_done);
  }
  /// For a single start: the logarithm of |p(B) start|, where p is the projection's characteristic
  /// polynomial.
  double log_growth() const { return products.diagonal(-1).head(n_done).array().log().sum(); }
  Vector combine(const Vector &coordinates) const;

private:
  const Generator &generator;
  Map map;
  Subspace subspace;
  Eigen::MatrixXd basis;
  Eigen::MatrixXd products;
  Eigen::Index n_vectors = 0;
  Eigen::Index n_done = 0;

  void add_combination(const Vector &coordinates, Vector &u) const;
  /// Returns the coordinates of `u`, the last of them along the new vector if there is one.
  Vector append(Vector u);
};

} // namespace rhoflow::conforming
