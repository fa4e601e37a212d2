#pragma once

#include "solvers/analysis/features.h"
#include "solvers/liouville/cut_cell.h"

#include <random>

namespace rhoflow {

/// A formula with all that a cubature needs to know of it in a bounded box.
struct Integrand {
  /// `n_gaps` is the number of gaps between nodes along a side of the box, before any refinement.
  Integrand(const Formula &formula, const Box &box, double n_gaps);

  Evaluator evaluator;
  Tape tape; ///< For bounds.
  Features features;
  std::vector<std::vector<double>> breaks; ///< The features' positions along each axis.
};

/// The integral of density(z) integrand(map(z)), by Gauss rules on boxes that are split where the
/// error is. Interval bounds show which boxes a feature may cut, so none is overlooked. Such a box
/// gets a rule that follows the cuts or, failing that, an error from the bounds. Boxes are split at
/// the features' positions, and else at random, which makes their errors independent of each other
/// and of those under another seed.
class Cubature {
public:
  using Map = std::function<Matrix(const Matrix &points)>;

  struct Cell {
    Box box;
    std::vector<unsigned> n_splits; ///< Along each axis.
    double value = 0;
    double size = 0; ///< The integral of the absolute value.
    double error = 0;
    bool is_rough = false; ///< Whether the error is that of an unresolved cut.
    unsigned axis = 0;     ///< Along which to split.
    std::optional<WeightedPoints> cut_rule = {}; ///< Kept only without a map.
    bool was_cut = false;                        ///< Whether a rule along lines was tried.

    /// Without the density.
    WeightedPoints rule() const { return cut_rule ? *cut_rule : gauss_cell::rule(box); }
  };

  struct Sum {
    double value = 0;
    double size = 0;
    double error = 0;  ///< The root of the sum of the cells' squares.
    double unseen = 0; ///< What a feature could add that all seeds miss.
  };

  /// Without a density it is 1, and without a map that is the identity.
  Cubature(const Integrand &integrand, const Integrand *density, std::uint64_t seed, Map map = {});

  /// Adds disjoint boxes to the domain.
  void add(const std::vector<Box> &boxes);
  /// Until the error is at most `allowed(sum)`, or `max_points` have been evaluated in all.
  Sum refine(const std::function<double(const Sum &)> &allowed, double max_points);
  /// The rules of all cells.
  WeightedPoints whole_rule() const;

  std::vector<Cell> cells;
  double n_points = 0;
  /// Whether the integrand nears the end of double precision where the density is positive.
  bool overflows = false;

private:
  void examine(std::vector<Cell> fresh);
  struct Sample;
  struct Image;
  Sample sample(const Matrix &points, const Matrix &images) const;
  void judge(Cell &cell, const PointsView &images, const Image &image, const Sample &nodes) const;
  void integrate_along_lines(Cell &cell, const PointsView &images, const CutCell &lines,
                             const Sample &nodes) const;
  std::array<Cell, 2> halves(const Cell &cell);

  const Integrand &integrand;
  const Integrand *density;
  Map map;
  std::mt19937_64 random;
};

/// Whether the nodes of each half would still be apart.
bool can_split(Interval side);

/// All boxes between consecutive edges along each axis.
std::vector<Box> grid_boxes(const std::vector<std::vector<double>> &edges);

} // namespace rhoflow
