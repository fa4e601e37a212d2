#include "meshes/interfaces.h"

#include "meshes/grid.h"
#include "solvers/analysis/switches.h"

#include <format>
#include <random>
#include <ranges>

namespace rhoflow {
namespace {

bool are_parallel(const Vec &a, const Vec &b) {
  return norm(cross(a, b)) <= 1e-13 * norm(a) * norm(b);
}

/// Factors of a product change sign separately, and each may be simpler than the whole.
void add_factors(const Formula &function, std::vector<Formula> &factors) {
  const Operation operation = function.operation();
  if (operation == Operation::multiply || operation == Operation::divide ||
      operation == Operation::negate)
    for (const Formula &operand : function.operands())
      add_factors(operand, factors);
  else if (!function.is_constant())
    factors.push_back(function);
}

class Finder {
public:
  Finder(const Triad &axes, const Box &box) : dim(box.size()), axes(axes), box(box) {
    Grid grid{dim, axes, {}};
    for (unsigned d = 0; d < dim; ++d)
      grid.lines[d] = {box[d].lower, box[d].upper};
    whole = regions = Polytopes::from(grid.mesh());
    for (const Vec &vertex : whole.vertices)
      extent = std::max(extent, norm(vertex));
  }

  void add_switch(const Formula &function) {
    const LevelSet level_set(function, dim);
    // A nested switch is smooth between the planes found before it.
    const bool is_nested = dim > 1 && !switching_functions(function).empty();
    for (; is_nested && n_cuts < found.planes.size(); ++n_cuts)
      regions.cut(found.planes[n_cuts]);
    const Polytopes &pieces = is_nested ? regions : whole;
    bool is_curved = false;
    for (const Polytope &piece : pieces.cells) {
      std::vector<Vec> corners;
      for (const unsigned vertex : vertices_of(piece))
        corners.push_back(pieces.vertices[vertex]);
      if (const auto normal = ridge_normal(level_set, corners))
        add_zeros(function, *normal, corners);
      else
        is_curved = true;
    }
    if (is_curved)
      found.curves.push_back(level_set);
  }

  /// Ramps and spikes get planes if they are flat or small, and else curves.
  void add_layers(std::span<const Formula> formulas) {
    Box at_start = box;
    at_start.push_back({0, 0});
    const std::vector<Formula> turned(std::from_range,
                                      formulas | std::views::transform([&](const Formula &formula) {
                                        return formula.substitute(combinations(axes.dual(), true));
                                      }));
    const Layers layers = find_layers(turned, at_start, node_spacing(at_start));
    found.has_all_layers = layers.is_complete;
    std::vector<Formula> back = combinations(axes, false);
    back.emplace_back(0);
    for (const Layer &layer : layers.found) {
      const Bands bands{layer.argument.substitute(back), layer.levels};
      bool needs_level_sets =
          ridge_normal(LevelSet(bands.function, dim), whole.vertices).has_value();
      if (const auto outlines =
              needs_level_sets ? std::nullopt : outlines_of(turned_to_axes(bands), box))
        add_outlines(*outlines);
      else if (!needs_level_sets)
        needs_level_sets = !note_if_thin(bands) || dim == 3;
      for (const double level : needs_level_sets ? bands.levels : std::vector<double>())
        add_switch(bands.function - level);
    }
  }

  /// Looks at the sizes of what the first curves enclose. No face follows a surface, so a small
  /// ball gets a box around it.
  void measure_curves(std::size_t n_switches) {
    const std::vector<Formula> curves(std::from_range,
                                      std::span(found.curves).first(n_switches) |
                                          std::views::transform(&LevelSet::formula));
    for (const Bands &bands : bands_of(curves)) {
      const auto outlines = outlines_of(turned_to_axes(bands), box);
      if (!outlines)
        note_if_thin(bands);
      else if (dim == 3)
        add_outlines(*outlines);
      else
        for (const Box &outline : *outlines)
          found.smallest_loop =
              std::min({found.smallest_loop, outline[0].width(), outline[1].width()});
    }
  }

  /// Looks for a point at which a function that is never negative touches zero, as a quadratic.
  void add_tip(const Formula &function) {
    const LevelSet level_set(function, dim);
    std::vector<LevelSet> slopes;
    slopes.reserve(dim);
    for (unsigned d = 0; d < dim; ++d)
      slopes.emplace_back(function.derivative(d), dim);
    Vec tip = inner_point(whole.vertices);
    const double typical = level_set(tip);
    for (int iteration = 0; iteration < 12; ++iteration) {
      Triad hessian;
      for (unsigned d = 0; d < dim; ++d)
        hessian[d] = slopes[d].gradient(tip);
      if (!(hessian.determinant() > 0))
        return;
      tip = tip - hessian.dual().combine(level_set.gradient(tip));
    }
    if (std::abs(level_set(tip)) <= 1e-15 * typical && norm(tip) <= extent)
      found.tips.push_back(tip);
  }

  Interfaces found;

private:
  unsigned dim;
  Triad axes;
  Box box;
  double extent = 0;
  Polytopes whole;
  Polytopes regions;
  std::size_t n_cuts = 0;
  std::mt19937_64 generator{1};

  /// The formulas vectors[d] · x, or those of the transpose.
  std::vector<Formula> combinations(const Triad &vectors, bool is_transposed) const {
    std::vector<Formula> sums(dim);
    for (unsigned d = 0; d < dim; ++d)
      for (unsigned e = 0; e < dim; ++e)
        sums[d] = sums[d] + (is_transposed ? vectors[e][d] : vectors[d][e]) * Formula::variable(e);
    return sums;
  }

  Bands turned_to_axes(const Bands &bands) const {
    return {bands.function.substitute(combinations(axes.dual(), true)), bands.levels};
  }

  bool note_if_thin(const Bands &bands) {
    const bool is_thin = thickness_of(turned_to_axes(bands), box) < thinnest_curved_band;
    if (is_thin)
      found.unfollowed.push_back(bands);
    return is_thin;
  }

  void add_outlines(std::span<const Box> outlines) {
    for (const Box &outline : outlines)
      for (unsigned d = 0; d < dim; ++d)
        for (const double position : {outline[d].lower, outline[d].upper})
          if (box[d].lower < position && position < box[d].upper)
            add_plane({axes[d], position});
  }

  Vec inner_point(const std::vector<Vec> &corners) {
    Vec sum;
    double total = 0;
    for (const Vec &corner : corners) {
      const double weight = 0.01 + std::pow(std::uniform_real_distribution()(generator), 4);
      sum += weight * corner;
      total += weight;
    }
    return 1 / total * sum;
  }

  /// The one direction along which the function varies in a convex piece, if there is just one.
  std::optional<Vec> ridge_normal(const LevelSet &level_set, const std::vector<Vec> &corners) {
    if (const auto used = level_set.formula().variables(); used.size() == 1)
      return Vec::unit(used[0]);
    std::optional<Vec> normal;
    const int n_samples = found.curves.empty() ? 12 : 200;
    for (int sample = 0; sample < n_samples; ++sample) {
      const Vec gradient = level_set.gradient(inner_point(corners));
      if (!std::isnormal(norm(gradient)))
        continue;
      if (normal && !are_parallel(*normal, gradient))
        return std::nullopt;
      normal = normalized(gradient);
    }
    return normal;
  }

  void add_zeros(const Formula &function, const Vec &normal, const std::vector<Vec> &corners) {
    const auto [first, last] =
        std::ranges::minmax(corners, {}, [&](const Vec &corner) { return dot(normal, corner); });
    // The line is measured along the normal, so that its zeros are the offsets, to round-off.
    const Vec inside = inner_point(corners);
    const Vec start = between(first, inside, 1e-11);
    const Vec end = between(last, inside, 1e-11);
    const Interval range{dot(normal, start), dot(normal, end)};
    const Vec direction = 1 / range.width() * (end - start);
    const Vec origin = start - range.lower * direction;
    std::vector<Formula> line;
    line.reserve(dim);
    for (unsigned d = 0; d < dim; ++d)
      line.push_back(std::abs(normal[d]) == 1 ? normal[d] * Formula::variable(0)
                                              : origin[d] + direction[d] * Formula::variable(0));
    const Formula along = Formula::apply(Operation::abs, {function.substitute(line)});
    for (const double offset : switch_positions(along, 0, range))
      add_plane({normal, std::abs(offset) < 1e-15 * extent ? 0 : offset});
  }

  void add_plane(const Plane &plane) {
    for (const Plane &known : found.planes)
      if (const auto position = position_along(known, plane.normal))
        if (std::abs(*position - plane.offset) <= 1e-13 * std::abs(plane.offset) + 4e-15 * extent)
          return;
    if (found.planes.size() == max_planes)
      throw MeshError(std::format("the formulas have more than {} interfaces", max_planes));
    found.planes.push_back(plane);
  }
};

} // namespace

bool is_root(const Formula &part) {
  if (part.operation() != Operation::power)
    return part.operation() == Operation::sqrt;
  const Formula &exponent = part.operands()[1];
  return exponent.is_constant() && std::fmod(exponent.constant_value(), 1) != 0;
}

LevelSet::LevelSet(const Formula &function, unsigned dim) : value(function) {
  for (unsigned d = 0; d < dim; ++d)
    derivatives.emplace_back(function.derivative(d));
}

Vec LevelSet::gradient(const Vec &x) const {
  Vec result;
  for (unsigned d = 0; d < derivatives.size(); ++d)
    result[d] = derivatives[d](x);
  return result;
}

Vec LevelSet::project(const Vec &x) const {
  const Vec direction = gradient(x);
  Vec point = x;
  double last_length = infinity;
  for (int iteration = 0; iteration < 20; ++iteration) {
    const Vec step = value(point) / dot(gradient(point), direction) * direction;
    if (!(norm(step) < last_length))
      break;
    point = point - step;
    last_length = norm(step);
    if (last_length <= 1e-15 * norm(point))
      break;
  }
  return point;
}

Interfaces find_interfaces(std::span<const Formula> formulas, const Triad &axes, const Box &box) {
  const auto is_fixed = [&](const Formula &function) {
    return !function.is_constant() && function.variables().back() < box.size();
  };
  std::vector<Formula> factors;
  for (const Formula &formula : formulas)
    for (const Switch &one : switching_functions(formula))
      add_factors(one.level_set(), factors);

  Finder finder(axes, box);
  const Tape distinct(factors);
  std::vector<bool> seen(distinct.steps.size());
  for (std::size_t i = 0; i < factors.size(); ++i)
    if (!seen[distinct.results[i]] && is_fixed(factors[i])) {
      seen[distinct.results[i]] = true;
      finder.add_switch(factors[i]);
    }
  const std::size_t n_curved_switches = finder.found.curves.size();
  finder.add_layers(formulas);
  finder.measure_curves(n_curved_switches);
  for (const auto &step : Tape(formulas).steps)
    if (is_root(step.formula) && is_fixed(step.formula.operands()[0]))
      finder.add_tip(step.formula.operands()[0]);
  return std::move(finder.found);
}

Triad axes_along(const std::vector<Plane> &planes, unsigned dim, const std::array<bool, 3> &kept) {
  std::vector<Vec> normals;
  const auto add = [&](const Vec &normal) {
    if (std::ranges::none_of(normals, [&](const Vec &n) { return are_parallel(n, normal); }))
      normals.push_back(normal);
  };
  for (unsigned d = 0; d < 3; ++d)
    if (d >= dim || kept[d])
      add(Vec::unit(d));
  const std::size_t n_kept = normals.size();
  for (const Plane &plane : planes)
    add(plane.normal);
  const auto is_axis = [](const Vec &n) { return std::ranges::count(n, 0.0) == 2; };
  if (normals.size() > 3 || std::ranges::all_of(normals, is_axis))
    return {};
  if (normals.size() == 1) {
    const auto least = std::ranges::min_element(normals[0], {}, [](double x) { return x * x; });
    normals.push_back(normalized(cross(normals[0], Vec::unit(least - normals[0].begin()))));
  }
  if (normals.size() == 2)
    normals.push_back(normalized(cross(normals[0], normals[1])));

  Triad axes;
  std::size_t next = n_kept;
  for (unsigned d = 0; d < dim; ++d)
    if (!kept[d])
      axes[d] = normals[next++];
  if (axes.determinant() < 0)
    for (unsigned d = 0; d < dim; ++d)
      if (!kept[d]) {
        axes[d] = -1 * axes[d];
        break;
      }
  return axes.determinant() > 0.3 ? axes : Triad();
}

std::optional<double> position_along(const Plane &plane, const Vec &axis) {
  if (!are_parallel(plane.normal, axis))
    return std::nullopt;
  return dot(plane.normal, axis) > 0 ? plane.offset : -plane.offset;
}

} // namespace rhoflow
