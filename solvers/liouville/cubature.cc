#include "solvers/liouville/cubature.h"

#include "solvers/analysis/completed_squares.h"
#include "solvers/numerics/located_density.h"
#include "solvers/numerics/parallel.h"

#include <ranges>

namespace rhoflow {
namespace {

/// The usual error of the Gauss rule on a cut cell, as a share of its volume times the jump.
constexpr double cut_error = 0.05;
/// Bounds that exceed what the nodes see by this factor may hide something.
constexpr double suspicious_ratio = 8;
/// A rule along lines costs about as much as this many plain ones.
constexpr Index cut_cost = 4;
constexpr Index points_per_batch = 1 << 14;

/// Those of each cell in turn, with the first axis running fastest.
Matrix corners_of(std::span<const Cubature::Cell> cells) {
  const Index dimension = cells.front().box.size();
  return Matrix::NullaryExpr(cells.size() << dimension, dimension, [&](Index row, Index axis) {
    const Interval side = cells[row >> dimension].box[axis];
    return (row >> axis) % 2 == 0 ? side.lower : side.upper;
  });
}

/// The interpolant of values on a cell's nodes, at its corners.
Vector at_corners(const VectorView &on_nodes, Index dimension) {
  Matrix ends(gauss_cell::n_nodes, 2);
  ends << gauss_cell::basis(0), gauss_cell::basis(1);
  Matrix values = on_nodes;
  for (Index axis = 0; axis < dimension; ++axis)
    values = (values.reshaped(gauss_cell::n_nodes, Eigen::AutoSize).transpose() * ends).eval();
  return values.reshaped();
}

/// The axis without whose extent the bounds of `function` are narrowest, or the least split one if
/// none stands out. `without(axis)` is the box that would be left.
template <class Without>
unsigned most_doubtful_axis(const Cubature::Cell &cell, const Tape &function, const Box &box,
                            const Without &without) {
  unsigned best = std::ranges::min_element(cell.n_splits) - cell.n_splits.begin();
  std::pair least{0.9 * bounds(function, box).width(), cell.n_splits[best]};
  for (unsigned axis = 0; axis < box.size(); ++axis)
    if (const std::pair left{bounds(function, without(axis)).width(), cell.n_splits[axis]};
        left < least)
      std::tie(least, best) = std::pair(left, axis);
  return best;
}

/// What would be left of `hull` if the cell had no extent along `axis`.
Box hull_without(unsigned axis, Box hull, const PointsView &images) {
  for (Index k = 0; k < images.cols(); ++k) {
    const Vector travel = Vector::NullaryExpr(
        images.cols(), [&](Index along) { return gauss_cell::variation(images.col(k), along); });
    const double share = travel.sum() > 0 ? travel[axis] / travel.sum() : 0;
    hull[k] = {hull[k].at(share / 2), hull[k].at(1 - share / 2)};
  }
  return hull;
}

/// At a pole, bounds say nothing. There the mean is at most this many times the largest node's
/// value, for powers up to 0.99.
Interval finite_range(Interval range, const VectorView &values) {
  constexpr double pole_factor = 64;
  const double most = pole_factor * values.cwiseAbs().maxCoeff();
  return {std::isfinite(range.lower) ? range.lower : -most,
          std::isfinite(range.upper) ? range.upper : most};
}

WeightedPoints joined_rules(std::span<const Cubature::Cell> cells) {
  const std::vector rules(std::from_range, cells | std::views::transform(&Cubature::Cell::rule));
  Index size = 0;
  for (const WeightedPoints &own : rules)
    size += own.weights.size();
  WeightedPoints all{Matrix(size, cells.front().box.size()), Vector(size)};
  for (Index first = 0; const WeightedPoints &own : rules) {
    all.points.middleRows(first, own.weights.size()) = own.points;
    all.weights.segment(first, own.weights.size()) = own.weights;
    first += own.weights.size();
  }
  return all;
}

/// None if some feature gives no level set to follow, or if they are too many.
std::vector<Cut> cuts_of(const std::vector<Features::Unresolved> &in_density,
                         const std::vector<Features::Unresolved> &in_integrand, bool has_map) {
  constexpr std::size_t most_cuts = 12;
  std::vector<Cut> cuts;
  for (const auto *features : {&in_density, &in_integrand})
    for (const Features::Unresolved &feature : *features) {
      if (feature.level_sets.empty())
        return {};
      for (const Tape *level_set : feature.level_sets)
        cuts.push_back({level_set, has_map && features == &in_integrand, feature.is_layer});
    }
  return cuts.size() <= most_cuts ? cuts : std::vector<Cut>();
}

} // namespace

bool can_split(Interval side) {
  return side.width() > 0x1p-44 * magnitude(side).upper + 1e-200;
}

Integrand::Integrand(const Formula &formula, const Box &box, double n_gaps)
    : evaluator(formula), tape(with_completed_squares(formula)), features(formula, box, n_gaps) {
  for (unsigned axis = 0; axis < box.size(); ++axis)
    breaks.push_back(features.positions(axis));
}

Cubature::Cubature(const Integrand &integrand, const Integrand *density, std::uint64_t seed,
                   Map map)
    : integrand(integrand), density(density), map(std::move(map)), random(seed) {}

/// The two factors at some points, with zero for what is not a number.
struct Cubature::Sample {
  Vector densities;
  Vector values;
  double largest = 0; ///< Of the values' sizes, where the density is positive.

  Vector terms() const { return densities.cwiseProduct(values); }
  bool shows_ceiling(Interval weight) const {
    return weight.upper <= suspicious_ratio * densities.maxCoeff();
  }
  bool shows_range(Interval range) const {
    return range.width() <= suspicious_ratio * (values.maxCoeff() - values.minCoeff());
  }
};

/// Where a cell is mapped to.
struct Cubature::Image {
  explicit Image(Box inside) : hull(std::move(inside)) {}

  /// From the images of its nodes and corners. A watershed that passes between the nodes and a face
  /// parts the corners. What the interpolant misses at the corners, it may miss anywhere.
  Image(const PointsView &nodes, const PointsView &corners) : hull(bounding_box(nodes)) {
    for (Index k = 0; k < nodes.cols(); ++k) {
      const double miss =
          (at_corners(nodes.col(k), nodes.cols()) - corners.col(k)).cwiseAbs().maxCoeff();
      hull[k].include(corners.col(k).minCoeff());
      hull[k].include(corners.col(k).maxCoeff());
      is_smooth = is_smooth && miss <= 0.25 * hull[k].width();
      const double margin = 0.05 * hull[k].width() + miss;
      hull[k] = {hull[k].lower - margin, hull[k].upper + margin};
    }
  }

  Box hull;
  bool is_smooth = true; ///< Whether the nodes resolve the map.
};

Cubature::Sample Cubature::sample(const Matrix &points, const Matrix &images) const {
  const Vector densities = density ? Vector(finite_or_zero(evaluate(density->evaluator, points)))
                                   : Vector::Ones(points.rows());
  const Vector values = evaluate(integrand.evaluator, images);
  return {
      densities, finite_or_zero(values),
      (densities.array() > 0 && !values.array().isNaN()).select(values.cwiseAbs(), 0).maxCoeff()};
}

WeightedPoints Cubature::whole_rule() const {
  return joined_rules(cells);
}

void Cubature::add(const std::vector<Box> &boxes) {
  std::vector<Cell> fresh;
  fresh.reserve(boxes.size());
  for (const Box &box : boxes)
    fresh.push_back({box, std::vector<unsigned>(box.size())});
  examine(std::move(fresh));
}

void Cubature::examine(std::vector<Cell> fresh) {
  if (fresh.empty())
    return;
  const Index size = gauss_cell::size(fresh.front().box.size());
  const std::size_t cells_per_batch = points_per_batch / size;
  std::vector<double> largest(n_chunks(fresh.size(), cells_per_batch));
  for_each_chunk(fresh.size(), cells_per_batch, [&](const Chunk &chunk) {
    const std::span batch = std::span(fresh).subspan(chunk.first, chunk.size);
    const auto [points, weights] = joined_rules(batch);
    const Matrix images = map ? map(points) : points;
    const Matrix corners = map ? map(corners_of(batch)) : Matrix();
    const Index n_corners = corners.rows() / batch.size();
    const Sample all = sample(points, images);
    largest[chunk.index] = all.largest;
    for (Index first = 0; Cell &cell : batch) {
      const Sample own{all.densities.segment(first, size), all.values.segment(first, size)};
      cell.value = weights.segment(first, size).dot(own.terms());
      cell.size = weights.segment(first, size).dot(own.terms().cwiseAbs());
      const PointsView own_images = images.middleRows(first, size);
      judge(cell, own_images,
            map ? Image(own_images, corners.middleRows(first / size * n_corners, n_corners))
                : Image(gauss_cell::without_faces(cell.box)),
            own);
      // At a pole, the last cell that round-off allows holds more than its nodes can see.
      if (!can_split(cell.box[cell.axis]))
        cell.error /= cut_error;
      first += size;
    }
  });
  overflows = overflows || std::ranges::max(largest) > 1e250;
  n_points += size * (fresh.size() + cut_cost * std::ranges::count_if(fresh, &Cell::was_cut));
  cells.append_range(fresh | std::views::as_rvalue);
}

void Cubature::integrate_along_lines(Cell &cell, const PointsView &images, const CutCell &lines,
                                     const Sample &nodes) const {
  constexpr Index n = gauss_cell::n_nodes;
  const Vector terms = nodes.terms();
  Vector errors = Vector::Zero(cell.box.size());
  Vector integrals(lines.areas.size());
  std::vector<double> on_nodes;
  cell.size = 0;
  for (Index k = 0; k < integrals.size(); ++k) {
    const auto own = Eigen::seq(lines.firsts[k], lines.firsts[k + 1] - 1);
    integrals[k] = terms(own).dot(lines.lengths(own));
    if (lines.areas[k] == 0)
      continue;
    on_nodes.push_back(integrals[k]);
    cell.size += lines.areas[k] * terms(own).cwiseAbs().dot(lines.lengths(own));
    for (Index i = lines.firsts[k]; i < lines.firsts[k + 1]; i += n)
      errors[lines.axis] += lines.areas[k] * lines.lengths.segment(i, n).sum() *
                            gauss_cell::Tail(terms.segment(i, n), 0).mean_error();
  }
  cell.value = integrals.dot(lines.areas);
  for (unsigned axis = 0, across = 0; axis < errors.size(); ++axis) {
    if (axis != lines.axis)
      errors[axis] =
          lines.areas.sum() * gauss_cell::Tail(as_vector(on_nodes), across++).mean_error();
    // An error in the interpolated map moves the cuts, and changes the distances between them.
    for (Index k = 0; map && k < images.cols(); ++k)
      if (const double extent = images.col(k).maxCoeff() - images.col(k).minCoeff(); extent > 0)
        errors[axis] +=
            n * cell.size * gauss_cell::Tail(images.col(k), axis).interpolation_error() / extent;
  }
  if (lines.uneven_axis)
    errors[*lines.uneven_axis] +=
        cut_error * lines.areas.sum() * (integrals.maxCoeff() - integrals.minCoeff());
  cell.error = errors.sum();
  errors.maxCoeff(&cell.axis);
  if (!map)
    cell.cut_rule = lines.rule();
}

void Cubature::judge(Cell &cell, const PointsView &images, const Image &image,
                     const Sample &nodes) const {
  const Box inside = gauss_cell::without_faces(cell.box);
  const Box &hull = image.hull;
  const Interval weight =
      density ? finite_range(bounds(density->tape, inside), nodes.densities) : Interval{1, 1};
  const Interval range = finite_range(bounds(integrand.tape, hull), nodes.values);
  const auto density_features =
      density ? density->features.unresolved_in(inside) : std::vector<Features::Unresolved>();
  const auto integrand_features = integrand.features.unresolved_in(hull);
  const std::vector<Cut> cuts = cuts_of(density_features, integrand_features, bool(map));
  cell.was_cut = !cuts.empty() && image.is_smooth && weight.upper > 0 && magnitude(range).upper > 0;
  if (cell.was_cut)
    if (const auto lines = cut_cell(cell.box, images, cuts))
      if (const Sample seen = sample(lines->points, map ? lines->images : lines->points);
          seen.shows_ceiling(weight) && seen.shows_range(range))
        return integrate_along_lines(cell, images, *lines, seen);

  const Vector terms = nodes.terms();
  Vector errors(cell.box.size());
  double volume = 1;
  for (unsigned axis = 0; axis < cell.box.size(); ++axis) {
    errors[axis] = gauss_cell::Tail(terms, axis).mean_error();
    volume *= cell.box[axis].width();
  }
  cell.error = volume * errors.sum();
  errors.maxCoeff(&cell.axis);

  const Tape *in_density = !density_features.empty()     ? density_features.front().function
                           : nodes.shows_ceiling(weight) ? nullptr
                                                         : &density->tape;
  const Tape *in_integrand = !integrand_features.empty() ? integrand_features.front().function
                             : image.is_smooth && nodes.shows_range(range) ? nullptr
                                                                           : &integrand.tape;
  const double of_density = in_density ? weight.width() * magnitude(range).upper : 0;
  const double of_integrand = in_integrand ? range.width() * weight.upper : 0;
  const double bound = std::min(cut_error * volume * (of_density + of_integrand), 1e300);
  cell.is_rough = bound > cell.error;
  if (!cell.is_rough)
    return;
  cell.error = bound;
  if (of_integrand >= of_density)
    cell.axis = most_doubtful_axis(cell, *in_integrand, hull,
                                   [&](unsigned axis) { return hull_without(axis, hull, images); });
  else
    cell.axis = most_doubtful_axis(cell, *in_density, inside, [&](unsigned axis) {
      Box slice = inside;
      slice[axis] = {inside[axis].centre(), inside[axis].centre()};
      return slice;
    });
}

std::array<Cubature::Cell, 2> Cubature::halves(const Cell &cell) {
  const Interval side = gauss_cell::without_faces(cell.box)[cell.axis];
  double position = side.at(std::uniform_real_distribution(0.38, 0.62)(random));
  for (const Integrand *formula : {density, map ? nullptr : &integrand})
    if (formula) {
      const std::vector<double> &breaks = formula->breaks[cell.axis];
      const auto first = std::ranges::upper_bound(breaks, side.lower);
      if (const auto count = std::ranges::lower_bound(breaks, side.upper) - first; count > 0)
        position = first[count / 2];
    }
  const Cell whole{cell.box, cell.n_splits};
  std::array both{whole, whole};
  both[0].box[cell.axis].upper = both[1].box[cell.axis].lower = position;
  for (Cell &half : both)
    ++half.n_splits[cell.axis];
  return both;
}

Cubature::Sum Cubature::refine(const std::function<double(const Sum &)> &allowed,
                               double max_points) {
  // Each round splits the cells whose error is within this factor of the largest.
  constexpr double marked_ratio = 6;
  const auto curable_error = [](const Cell &cell) {
    return can_split(cell.box[cell.axis]) ? cell.error : 0;
  };
  while (true) {
    Sum sum;
    double curable = 0;
    for (const Cell &cell : cells) {
      sum.value += cell.value;
      sum.size += cell.size;
      sum.error = std::hypot(sum.error, cell.error);
      // No other seed does better on a cell that cannot be split.
      if (cell.is_rough || curable_error(cell) == 0)
        sum.unseen = std::max(sum.unseen, cell.error);
      curable = std::max(curable, curable_error(cell));
    }
    if (!(sum.error + sum.unseen > allowed(sum)) || n_points >= max_points ||
        curable <= 1e-3 * sum.error)
      return sum;

    auto marked = std::ranges::partition(
        cells, [&](const Cell &cell) { return curable_error(cell) < curable / marked_ratio; });
    const double affordable =
        (max_points - n_points) / (2 * gauss_cell::size(cells.front().box.size()));
    if (marked.size() > affordable + 1) {
      std::ranges::sort(marked, {}, &Cell::error);
      marked.advance(marked.size() - static_cast<std::size_t>(affordable + 1));
    }
    std::vector<Cell> fresh;
    for (const Cell &cell : marked)
      fresh.append_range(halves(cell));
    cells.erase(marked.begin(), marked.end());
    examine(std::move(fresh));
  }
}

std::vector<Box> grid_boxes(const std::vector<std::vector<double>> &edges) {
  std::vector<Box> boxes(1);
  for (const std::vector<double> &line : edges) {
    std::vector<Box> longer;
    for (const auto &[lower, upper] : line | std::views::pairwise)
      for (const Box &box : boxes)
        longer.emplace_back(box).push_back({lower, upper});
    boxes = std::move(longer);
  }
  return boxes;
}

} // namespace rhoflow
