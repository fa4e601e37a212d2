#include "solvers/covariance/projection.h"

#include "solvers/analysis/layers.h"
#include "solvers/analysis/switches.h"
#include "solvers/numerics/parallel.h"

#include <ranges>

namespace rhoflow {
namespace {

/// A box inside one cell.
struct CellPiece {
  Index column;
  Index c_cell;
  Box box;
  double mass; ///< If the cell's were spread evenly.
  std::array<int, 3> n_halvings{};

  double mean = 0;
  double variance = 0;
  double hidden = 0; ///< The mean square that may lie between the points.
  double defect = 0; ///< The share of the variance that the points may have got wrong.
};

/// A jump on a face, as at the end of a period, is no feature of the box.
Box interior(Box box) {
  for (Interval &side : box)
    side = {side.at(1e-12), side.at(1 - 1e-12)};
  return box;
}

class Projector {
public:
  Projector(const DgSpace &space, const Formula &formula)
      : space(space), evaluator(formula), tape(formula), axes(formula.variables()),
        rule(std::max<unsigned>(space.n_nodes - 1, least_degree)),
        weights(tensor_points(std::vector(space.dimension(), rule.weights)).rowwise().prod()),
        last_coefficient(rule.nodes.size()) {
    for (Index i = 0; i < rule.nodes.size(); ++i)
      last_coefficient[i] = rule.weights[i] * std::sqrt(2.0 * rule.nodes.size() - 1) *
                            std::legendre(rule.nodes.size() - 1, 2 * rule.nodes[i] - 1);
    find_level_sets(formula);
  }

  Box cell_box(Index column, Index c_cell) const {
    Box box;
    for (unsigned axis = 0; axis + 1 < space.dimension(); ++axis)
      box.push_back(space.mesh.cell(axis, space.columns[column].cell[axis]));
    box.push_back(space.mesh.cell(space.dimension() - 1, c_cell));
    return box;
  }

  /// Where the space keeps the values of a piece's cell, with the first axis running fastest.
  std::vector<Index> places(const CellPiece &piece) const {
    std::vector<Index> all(space.n_y_nodes * space.n_nodes);
    for (Index i = 0; Index &place : all) {
      place = space.index(piece.column, i % space.n_y_nodes, piece.c_cell, i / space.n_y_nodes);
      ++i;
    }
    return all;
  }

  void examine(CellPiece &piece) const {
    const Vector values = sample(piece.box);
    piece.mean = weights.dot(values);
    Matrix centred = values.array() - piece.mean;
    piece.variance = weights.dot(centred.col(0).cwiseAbs2());
    double tail = 0;
    for (unsigned axis = 0; axis < space.dimension(); ++axis) {
      centred = centred.reshaped(rule.nodes.size(), Eigen::AutoSize).transpose().eval();
      tail += (centred * last_coefficient).squaredNorm() / centred.rows();
    }
    // What no point sees is no wider than the gap between two. Bounds may be twice too wide.
    if (const Box inside = interior(piece.box); may_hide_a_feature(inside)) {
      const double unseen =
          bounds(tape, inside).width() - 2 * (values.maxCoeff() - values.minCoeff());
      piece.hidden = std::pow(std::clamp(unseen, 0.0, 1e100), 2) / rule.nodes.size();
    }
    piece.defect = piece.mass * (tail + piece.hidden);
  }

  /// Across the axis on which the bounds depend most.
  std::array<CellPiece, 2> halves(const CellPiece &piece) const {
    const unsigned axis = std::ranges::min(axes, {}, [&](unsigned candidate) {
      Box flat = interior(piece.box);
      flat[candidate] = {flat[candidate].centre(), flat[candidate].centre()};
      return std::pair(bounds(tape, flat).width(), piece.n_halvings[candidate]);
    });
    std::array<CellPiece, 2> both;
    both.fill({piece.column, piece.c_cell, piece.box, piece.mass / 2, piece.n_halvings});
    both[0].box[axis].upper = both[1].box[axis].lower = piece.box[axis].centre();
    for (CellPiece &half : both) {
      ++half.n_halvings[axis];
      examine(half);
    }
    return both;
  }

  /// The piece's share of the projections of chi - `reference` and of its square, side by side.
  Matrix share_of(const CellPiece &piece, double reference) const {
    const Box cell = cell_box(piece.column, piece.c_cell);
    const Vector values = sample(piece.box).array() - reference;
    Matrix both(values.size(), 2);
    both << values, values.cwiseAbs2();
    for (unsigned axis = 0; axis < space.dimension(); ++axis) {
      const double share = piece.box[axis].width() / cell[axis].width();
      const Vector nodes = (piece.box[axis].lower - cell[axis].lower) / cell[axis].width() +
                           share * rule.nodes.array();
      const Matrix along_axis = share * rule.weights.asDiagonal() * space.element.values(nodes) *
                                space.element.weights.cwiseInverse().asDiagonal();
      both = (both.reshaped(nodes.size(), Eigen::AutoSize).transpose() * along_axis).eval();
    }
    return both.reshaped(2, Eigen::AutoSize).transpose();
  }

private:
  /// Fewer points could not tell a polynomial from a jump.
  static constexpr unsigned least_degree = 4;

  Vector sample(const Box &box) const {
    std::vector<Vector> lines;
    for (const Interval side : box)
      lines.emplace_back(side.lower + side.width() * rule.nodes.array());
    return evaluate(evaluator, tensor_points(lines));
  }

  void find_level_sets(const Formula &formula) {
    std::vector<double> spacing;
    for (const std::vector<double> &edges : space.mesh.edges) {
      const double widest = std::ranges::max(std::views::pairwise_transform(
          edges, [](double lower, double upper) { return upper - lower; }));
      spacing.push_back(1.5 * widest / rule.nodes.size());
    }
    const Layers layers = find_layers(std::span(&formula, 1), box_of(space.mesh), spacing);
    knows_all_features = layers.is_complete;
    for (const Layer &layer : layers.found)
      for (const Formula &level_set : layer.level_sets())
        level_sets.emplace_back(level_set);
    for (const Switch &one : switching_functions(formula))
      level_sets.emplace_back(one.level_set());
  }

  bool may_hide_a_feature(const Box &box) const {
    return !knows_all_features || std::ranges::any_of(level_sets, [&](const Tape &level_set) {
      return bounds(level_set, box).contains(0);
    });
  }

  const DgSpace &space;
  Evaluator evaluator;
  Tape tape;
  std::vector<unsigned> axes;
  LineElement rule;
  Vector weights;
  Vector last_coefficient; ///< Of the Legendre series, from the values along a line.
  std::vector<Tape> level_sets;
  bool knows_all_features = true;
};

/// Halves the worst pieces, in rounds that do not depend on how the ranks share the cells.
/// Returns whether it halved any.
bool refine_pieces(const Projector &projector, std::vector<CellPiece> &pieces, double accuracy,
                   double max_pieces, const Team &team) {
  constexpr int max_rounds = 150; // Three axes reach round-off in as many.
  const auto sum_of = [&](const auto &term) {
    return team.sum(std::ranges::fold_left(pieces | std::views::transform(term), 0.0, std::plus()));
  };
  max_pieces += team.sum(pieces.size());
  for (int round = 0;; ++round) {
    const double mean =
        sum_of([](const CellPiece &p) { return p.mass * p.mean; }) / sum_of(&CellPiece::mass);
    const double variance = sum_of(
        [&](const CellPiece &p) { return p.mass * (p.variance + std::pow(p.mean - mean, 2)); });
    const double round_off = std::pow(1e-14 * mean, 2);
    if (!(sum_of(&CellPiece::defect) > accuracy * variance + round_off) || round == max_rounds ||
        team.sum(pieces.size()) > max_pieces)
      return round > 0;
    const double worst = team.max(std::ranges::max(pieces, {}, &CellPiece::defect).defect);
    const auto bad = std::ranges::partition(
        pieces, [&](const CellPiece &piece) { return piece.defect < worst / 8; });
    std::vector<std::array<CellPiece, 2>> halves(bad.size());
    parallel_for(bad.size(), [&](std::size_t i) { halves[i] = projector.halves(bad[i]); });
    pieces.erase(bad.begin(), bad.end());
    pieces.append_range(halves | std::views::join | std::views::as_rvalue);
  }
}

} // namespace

Box box_of(const PhaseMesh &mesh) {
  Box box;
  for (const std::vector<double> &edges : mesh.edges)
    box.push_back({edges.front(), edges.back()});
  return box;
}

Projection project(const DgSpace &space, const Formula &formula, const Vector &density,
                   double accuracy, double max_pieces) {
  const Projector projector(space, formula);
  const Vector masses = space.weights().cwiseProduct(density.cwiseAbs());
  const Index n_c_cells = space.mesh.n_cells(space.dimension() - 1);
  std::vector<CellPiece> cells(space.n_columns() * n_c_cells);
  parallel_for(cells.size(), [&](Index i) {
    CellPiece &cell = cells[i] = {i / n_c_cells, i % n_c_cells,
                                  projector.cell_box(i / n_c_cells, i % n_c_cells), 0};
    cell.mass = masses(projector.places(cell)).sum();
    projector.examine(cell);
  });
  std::vector<CellPiece> pieces = cells;
  const bool is_rough = refine_pieces(projector, pieces, accuracy, max_pieces, *space.team);

  std::vector<std::vector<const CellPiece *>> by_cell(cells.size());
  for (const CellPiece &piece : pieces)
    by_cell[piece.column * n_c_cells + piece.c_cell].push_back(&piece);
  const Vector zero = Vector::Zero(space.size());
  Projection projection{zero, zero, zero};
  parallel_for(cells.size(), [&](std::size_t i) {
    const auto places = projector.places(cells[i]);
    Matrix sum = Matrix::Zero(places.size(), 2);
    double mean = 0;
    double hidden = 0;
    for (const CellPiece *piece : by_cell[i]) {
      const double share = std::exp2(-std::ranges::fold_left(piece->n_halvings, 0, std::plus()));
      mean += share * piece->mean;
      hidden += share * piece->hidden;
    }
    for (const CellPiece *piece : by_cell[i])
      sum += projector.share_of(*piece, mean);
    projection.values(places) = sum.col(0).array() + mean;
    projection.unresolved(places) = sum.col(1) - sum.col(0).cwiseAbs2();
    projection.doubts(places).setConstant(hidden);
  });
  if (!is_rough)
    projection.unresolved.resize(0);
  if (!space.team->any(!projection.doubts.isZero(0)))
    projection.doubts.resize(0);
  return projection;
}

} // namespace rhoflow
