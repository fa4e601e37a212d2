#include "solvers/liouville/cut_cell.h"

#include "solvers/numerics/element_tables.h"

#include <boost/math/tools/minima.hpp>
#include <boost/math/tools/toms748_solve.hpp>

#include <map>
#include <ranges>

namespace rhoflow {
namespace {

using gauss_cell::n_nodes;

/// A line across a cell, on which positions run from 0 to 1.
struct CellLine {
  Point start;
  unsigned axis;
  Interval side;
  Eigen::Matrix<double, Eigen::Dynamic, n_nodes, 0, 3, n_nodes> images; ///< Of its Gauss nodes.

  using Place = Eigen::Matrix<double, Eigen::Dynamic, 1, 0, 3>;
  Place point(double position) const {
    Place place = as_vector(start);
    place[axis] = side.at(position);
    return place;
  }
  Place image(double position) const { return images.lazyProduct(gauss_cell::basis(position)); }
  double level(const Cut &cut, double position) const {
    const Place place = cut.is_mapped ? image(position) : point(position);
    return (*cut.level_set)({place.data(), start.size()});
  }
};

/// Where `level` changes sign, also in a pair of roots that lies between two of the `knots`.
template <class Level>
std::vector<double> roots_along(const Level &level, const std::vector<double> &knots) {
  std::vector<std::pair<double, double>> samples;
  samples.reserve(knots.size() + 1);
  for (const double knot : knots)
    samples.emplace_back(knot, level(knot));
  for (std::size_t i = 0; i < knots.size(); ++i) {
    const auto [before, left] = samples[i > 0 ? i - 1 : i];
    const auto [after, right] = samples[std::min(i + 1, knots.size() - 1)];
    const double sign = samples[i].second > 0 ? 1 : -1;
    const double own = sign * samples[i].second;
    if (own <= std::min(sign * left, sign * right) &&
        2 * own < std::max(sign * left, sign * right)) {
      std::uintmax_t n_steps = 40;
      const auto [position, least] = boost::math::tools::brent_find_minima(
          [&](double t) { return sign * level(t); }, before, after, 26, n_steps);
      if (least < 0)
        samples.emplace_back(position, sign * least);
    }
  }
  std::ranges::sort(samples);

  std::vector<double> roots;
  for (const auto &[a, b] : samples | std::views::pairwise)
    if ((a.second > 0) != (b.second > 0) && std::isfinite(a.second - b.second) &&
        a.first < b.first) {
      std::uintmax_t n_steps = 60;
      roots.push_back(boost::math::tools::toms748_solve(
                          level, a.first, b.first, a.second, b.second,
                          [](double lower, double upper) { return upper - lower < 1e-14; }, n_steps)
                          .first);
    }
  return roots;
}

/// The axis that all cuts cross, if there is one.
std::optional<unsigned> crossing_axis(const Box &box, const PointsView &images,
                                      std::span<const Cut> cuts) {
  constexpr double least_steepness = 0.5;
  const Matrix points = gauss_cell::rule(box).points;
  Vector steepness = Vector::Ones(box.size());
  for (const Cut &cut : cuts) {
    const Vector levels = Vector::NullaryExpr(points.rows(), [&](Index i) {
      const CellLine::Place place = cut.is_mapped ? CellLine::Place(images.row(i).transpose())
                                                  : CellLine::Place(points.row(i).transpose());
      return (*cut.level_set)({place.data(), box.size()});
    });
    const Vector changes = Vector::NullaryExpr(
        box.size(), [&](Index axis) { return gauss_cell::variation(levels, axis); });
    if (!levels.allFinite() || !(changes.maxCoeff() > 0))
      return std::nullopt;
    steepness = steepness.cwiseMin(changes / changes.maxCoeff());
  }
  unsigned axis = 0;
  return steepness.maxCoeff(&axis) >= least_steepness ? std::optional(axis) : std::nullopt;
}

/// For each line, the cuts that it meets, in order.
using Crossings = std::vector<std::vector<std::size_t>>;

/// Whether one line meets all cuts, and the others meet some of its cuts in the same order.
bool is_layered(const Crossings &crossings, std::size_t n_cuts) {
  const auto &longest = *std::ranges::max_element(crossings, {}, std::ranges::size);
  for (std::size_t k = 0; k < n_cuts; ++k)
    if (!std::ranges::contains(longest, k))
      return false;
  return std::ranges::all_of(crossings, [&](const std::vector<std::size_t> &own) {
    auto next = own.begin();
    for (const std::size_t k : longest)
      next += next != own.end() && *next == k ? 1 : 0;
    return next == own.end();
  });
}

std::optional<unsigned> most_uneven_axis(const Crossings &crossings, unsigned line_axis,
                                         unsigned dimension) {
  constexpr std::size_t n = CutCell::n_lines_across;
  std::optional<unsigned> worst;
  std::size_t most = 0;
  for (unsigned axis = 0, stride = 1; axis < dimension; ++axis)
    if (axis != line_axis) {
      std::size_t count = 0;
      for (std::size_t i = 0; i < crossings.size(); ++i)
        count += i / stride % n > 0 && crossings[i] != crossings[i - stride] ? 1 : 0;
      if (count > most)
        std::tie(worst, most) = std::pair(axis, count);
      stride *= n;
    }
  return worst;
}

} // namespace

WeightedPoints CutCell::rule() const {
  std::vector<Index> kept;
  Vector weights = lengths;
  for (Index line = 0; line < areas.size(); ++line)
    for (Index i = firsts[line]; i < firsts[line + 1]; ++i)
      if (weights[i] *= areas[line]; weights[i] > 0)
        kept.push_back(i);
  return {points(kept, Eigen::all), weights(kept)};
}

std::optional<CutCell> cut_cell(const Box &box, const PointsView &images,
                                std::span<const Cut> cuts) {
  const auto axis = crossing_axis(box, images, cuts);
  if (!axis)
    return std::nullopt;
  const unsigned dimension = box.size();
  const ElementTable gauss = gauss_element(n_nodes - 1);
  std::vector<double> ends_and_nodes{0};
  ends_and_nodes.append_range(gauss.nodes);
  ends_and_nodes.push_back(1);
  const Box inside = gauss_cell::without_faces(box);
  // Between two levels, a layer still needs several pieces.
  const int n_pieces = std::ranges::any_of(cuts, &Cut::is_layer) ? 6 : 1;

  const auto n_lines = static_cast<Index>(std::pow(CutCell::n_lines_across, dimension - 1));
  CutCell cell{*axis};
  cell.areas.setOnes(n_lines);
  cell.firsts.push_back(0);
  Crossings crossings(n_lines);
  std::vector<double> numbers; // For each point: its coordinates, its image's and its length.
  for (Index k = 0; k < n_lines; ++k) {
    CellLine line{Point(dimension), *axis, inside[*axis], {}};
    Vector shares = Vector::Ones(images.rows());
    for (Index other = 0, rest = k; other < dimension; ++other)
      if (other != *axis) {
        const Index i = rest % CutCell::n_lines_across;
        rest /= CutCell::n_lines_across;
        line.start[other] = inside[other].at(ends_and_nodes[i]);
        cell.areas[k] *= i == 0 || i > n_nodes ? 0 : box[other].width() * gauss.weights[i - 1];
        const auto across = gauss_cell::basis(ends_and_nodes[i]);
        for (Index j = 0, stride = gauss_cell::size(other); j < shares.size(); ++j)
          shares[j] *= across[j / stride % n_nodes];
      }
    line.images.setZero(dimension, n_nodes);
    for (Index j = 0, stride = gauss_cell::size(*axis); j < shares.size(); ++j)
      if (shares[j] != 0)
        line.images.col(j / stride % n_nodes) += shares[j] * images.row(j).transpose();

    std::vector<double> knots = ends_and_nodes;
    std::multimap<double, std::size_t> roots;
    for (std::size_t j = 0; j < cuts.size(); ++j) {
      for (const double root :
           roots_along([&](double t) { return line.level(cuts[j], t); }, knots)) {
        roots.emplace(root, j);
        knots.push_back(root);
      }
      std::ranges::sort(knots);
    }
    crossings[k].append_range(roots | std::views::values);

    std::vector<double> edges{0};
    edges.append_range(roots | std::views::keys);
    edges.push_back(1);
    for (const auto &[lower, upper] : edges | std::views::pairwise)
      for (int piece = 0; piece < n_pieces; ++piece)
        for (Index i = 0; i < n_nodes; ++i) {
          const double position = Interval{lower, upper}.at((piece + gauss.nodes[i]) / n_pieces);
          for (const CellLine::Place &place : {line.point(position), line.image(position)})
            numbers.insert(numbers.end(), place.begin(), place.end());
          numbers.push_back((upper - lower) / n_pieces * gauss.weights[i] * box[*axis].width());
        }
    cell.firsts.push_back(numbers.size() / (2 * dimension + 1));
  }
  if (!is_layered(crossings, cuts.size()))
    return std::nullopt;
  const Eigen::Map<const Matrix> table(numbers.data(), 2 * dimension + 1, cell.firsts.back());
  cell.points = table.topRows(dimension).transpose();
  cell.images = table.middleRows(dimension, dimension).transpose();
  cell.lengths = table.row(2 * dimension).transpose();
  cell.uneven_axis = most_uneven_axis(crossings, *axis, dimension);
  return cell;
}

} // namespace rhoflow
