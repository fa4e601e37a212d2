#include "solvers/numerics/located_density.h"

#include "solvers/analysis/completed_squares.h"
#include "solvers/analysis/features.h"
#include "solvers/analysis/weighted_cover.h"
#include "solvers/numerics/parallel.h"

#include <format>
#include <numbers>
#include <ranges>

namespace rhoflow {
namespace {

/// An equation between smooth formulas holds on a set without volume. That can stand for a value
/// that all the mass shares, but gives no weight beside other mass.
void require_no_atoms(const Formula &density, const Box &hull) {
  for (const auto &step : Tape(density).steps)
    if (step.formula.operation() == Operation::equal && switching_functions(step.formula).empty())
      for (const unsigned axis : step.formula.variables())
        if (hull[axis].width() > 1e-12 * magnitude(hull[axis]).upper + 1e-20)
          throw FormulaError("an equation (==) holds only on a set without volume, which has no "
                             "mass; type point masses as narrow peaks");
}

/// The density's cover, with more pieces wherever a moment reaches further.
DensityCover cover_with(const Formula &density, const Box &domain, double tail,
                        const std::vector<LocatedDensity::Moment> &moments) {
  const DensityCover plain = cover_density(density, domain, tail);
  require_no_atoms(density, plain.hull);
  std::vector<std::vector<DensityCover::Piece>> beyond(moments.size());
  std::vector<std::uint8_t> is_infinite(moments.size());
  parallel_for(moments.size(), [&](std::size_t k) {
    try {
      if (auto own = weighted_cover(density, plain, moments[k].formula, domain, tail))
        beyond[k] = std::move(own->pieces);
    } catch (const NotIntegrable &) {
      is_infinite[k] = 1;
    }
    std::erase_if(beyond[k], [&](const auto &piece) { return encloses(plain.hull, piece.box); });
  });

  DensityCover cover = plain;
  const Tape tape(with_completed_squares(density));
  for (std::size_t k = 0; k < moments.size(); ++k) {
    if (is_infinite[k])
      throw FormulaError(std::format("its tails are too heavy: the mean of {} is infinite, or "
                                     "beyond double precision",
                                     moments[k].name));
    const Box before = cover.hull;
    for (const DensityCover::Piece &piece : beyond[k])
      if (!encloses(before, piece.box)) {
        include(cover.hull, piece.box);
        // However loose its bounds, a piece out here holds no more than the tail.
        const double ceiling =
            std::min(bounds(tape, piece.box).upper, tail * plain.mass / piece.volume());
        cover.pieces.push_back({piece.box, ceiling, 0});
      }
  }
  return cover;
}

/// The stretches between the features' positions along `axis` that are narrow beside `spread`.
std::vector<Interval> narrow_stretches(const Features &features, const std::vector<Box> &hulls,
                                       unsigned axis, double spread) {
  // A lattice needs no help with what is wider than this share, nor could it help this many.
  constexpr double narrow_share = 0.125;
  constexpr std::size_t most_foci = 64;
  std::vector<Interval> stretches;
  const std::vector<double> positions = features.positions(axis);
  for (const auto &[lower, upper] : positions | std::views::pairwise)
    stretches.push_back({lower, upper});
  for (const Box &hull : hulls)
    stretches.push_back({hull[axis].at(0.375), hull[axis].at(0.625)});
  std::erase_if(stretches, [&](Interval one) {
    return !(one.width() > 1e-13 * magnitude(one).upper && one.width() < narrow_share * spread);
  });
  return stretches.size() <= most_foci ? stretches : std::vector<Interval>();
}

double quartile_range(const LineLaw &law) {
  return law.quantile(0.75).position - law.quantile(0.25).position;
}

/// A rough marginal that is positive wherever the true one is: the cover's ceilings.
struct Envelope {
  std::vector<double> edges;
  std::vector<double> heights; ///< Between the edges.

  Envelope(const DensityCover &cover, unsigned axis) {
    for (const auto &piece : cover.pieces)
      edges.insert(edges.end(), {piece.box[axis].lower, piece.box[axis].upper});
    std::ranges::sort(edges);
    edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
    heights.resize(edges.size());
    for (const auto &piece : cover.pieces) {
      const Interval side = piece.box[axis];
      const double height = std::min(piece.ceiling * piece.volume(), cover.mass) / side.width();
      for (std::size_t i = gap(side.lower); edges[i] < side.upper; ++i)
        heights[i] += height;
    }
  }

  std::size_t gap(double position) const {
    return std::ranges::upper_bound(edges, position) - edges.begin() - 1;
  }

  LineLaw law() const {
    std::vector<double> nodes;
    std::vector<double> values;
    for (std::size_t i = 0; i + 1 < edges.size(); ++i) {
      nodes.insert(nodes.end(), {edges[i], edges[i + 1]});
      values.insert(values.end(), 2, heights[i]);
    }
    return {nodes, values};
  }
};

/// Samples a function, halving the gaps where its square root is least linear.
LineLaw tabulated(const std::function<Vector(const Vector &)> &function, const Vector &first_nodes,
                  std::size_t max_nodes) {
  struct Gap {
    Interval range;
    std::array<double, 3> values; ///< At the lower end, the centre and the upper end.
    double defect() const {
      return range.width() *
             std::abs(std::sqrt(values[0]) - 2 * std::sqrt(values[1]) + std::sqrt(values[2]));
    }
  };
  const Vector first_values = function(first_nodes);
  std::vector<Gap> gaps;
  for (Index i = 0; i + 1 < first_nodes.size(); ++i)
    gaps.push_back(
        {{first_nodes[i], first_nodes[i + 1]}, {first_values[i], 0, first_values[i + 1]}});

  for (std::size_t n_known = 0, round = 0; n_known < gaps.size(); ++round) {
    const auto fresh = std::span(gaps).subspan(n_known);
    Vector centres(fresh.size());
    std::ranges::transform(fresh, centres.begin(),
                           [](const Gap &gap) { return gap.range.centre(); });
    const Vector centre_values = function(centres);
    for (std::size_t i = 0; i < fresh.size(); ++i)
      fresh[i].values[1] = centre_values[i];
    if (2 * gaps.size() >= max_nodes || round == 100)
      break;

    const double worst = std::ranges::max(gaps, {}, &Gap::defect).defect();
    const auto bad = std::ranges::partition(gaps, [&](const Gap &gap) {
      return gap.defect() <= worst / 16 || gap.range.width() < 1e-13 * std::abs(gap.range.lower);
    });
    const std::vector<Gap> halved(bad.begin(), bad.end());
    gaps.erase(bad.begin(), bad.end());
    n_known = gaps.size();
    for (const auto &[range, values] : halved) {
      gaps.push_back({{range.lower, range.centre()}, {values[0], 0, values[1]}});
      gaps.push_back({{range.centre(), range.upper}, {values[1], 0, values[2]}});
    }
  }

  std::ranges::sort(gaps, {}, [](const Gap &gap) { return gap.range.lower; });
  std::vector nodes{gaps.front().range.lower};
  std::vector values{gaps.front().values[0]};
  for (const Gap &gap : gaps) {
    nodes.insert(nodes.end(), {gap.range.centre(), gap.range.upper});
    values.insert(values.end(), {gap.values[1], gap.values[2]});
  }
  return {nodes, values};
}

/// Maps column `axis` of the rule through `law`, and divides the weights by its density.
void map_through(const LineLaw &law, Index axis, WeightedPoints &rule) {
  for (Index i = 0; i < rule.points.rows(); ++i) {
    const auto [position, density] = law.quantile(rule.points(i, axis));
    rule.points(i, axis) = position;
    rule.weights[i] = density > 0 ? rule.weights[i] / density : 0;
  }
}

/// A fixed rule over the other axes makes this as smooth along `axis` as the density is.
LineLaw marginal_of(const LocatedDensity &density, const std::vector<Envelope> &envelopes,
                    unsigned axis) {
  const unsigned dimension = envelopes.size();
  WeightedPoints across{Matrix::Zero(1, 1), Vector::Ones(1)};
  if (dimension > 1) {
    const Index n = dimension == 2 ? 64 : 256;
    const Matrix unit_points = Lattice(n, dimension - 1).points(0);
    across = {Matrix(n, dimension), Vector::Ones(n)};
    for (unsigned other = 0; other < dimension; ++other)
      if (other != axis) {
        across.points.col(other) = unit_points.col(other - (other > axis ? 1 : 0));
        map_through(envelopes[other].law().tempered(0.5), other, across);
      }
    across.weights /= across.weights.size();
  }
  const Envelope &envelope = envelopes[axis];
  const auto integrate_across = [&](const Vector &positions) {
    Vector sums(positions.size());
    for (Index i = 0; i < sums.size(); ++i) {
      across.points.col(axis).setConstant(positions[i]);
      sums[i] = density.values(across.points).dot(across.weights);
      // The rule may miss a thin part of the support, which must still get points.
      if (sums[i] == 0)
        sums[i] = 1e-3 * envelope.heights[envelope.gap(positions[i])];
    }
    return sums;
  };
  // The formula need not be defined on the edge of its domain.
  Vector nodes = as_vector(envelope.edges);
  const Index last = nodes.size() - 1;
  nodes[0] += 1e-13 * (nodes[1] - nodes[0]);
  nodes[last] -= 1e-13 * (nodes[last] - nodes[last - 1]);
  return tabulated(integrate_across, nodes, dimension == 2 ? 1024 : 512);
}

bool decays_at_both_ends(const LineLaw &law) {
  const double body = law.quantile(0.25).density + law.quantile(0.75).density;
  return law.quantile(1e-4).density + law.quantile(1 - 1e-4).density < 0.05 * body;
}

} // namespace

LocatedDensity::LocatedDensity(const Formula &formula, const Box &domain, double tail,
                               const std::vector<Moment> &moments, bool bounded_is_periodic)
    : evaluator(formula) {
  const DensityCover cover = cover_with(formula, domain, tail, moments);
  hull = cover.hull;
  std::vector<Envelope> envelopes;
  envelopes.reserve(dimension());
  for (unsigned axis = 0; axis < dimension(); ++axis)
    envelopes.emplace_back(cover, axis);
  std::vector<double> spreads;
  for (unsigned axis = 0; axis < dimension(); ++axis) {
    marginals.push_back(marginal_of(*this, envelopes, axis));
    spreads.push_back(quartile_range(marginals.back().tempered(0.5)));
  }
  // In more variables, a search for layers would cost too much and seldom be complete.
  constexpr unsigned most_searched_variables = 3;
  std::optional<Features> features;
  if (dimension() <= most_searched_variables)
    features.emplace(formula, hull, as_span(Vector(as_vector(spreads) / 2)));
  is_rough = features && !features->is_empty();
  const std::vector<Box> hulls = features ? features->hulls() : std::vector<Box>();
  for (unsigned axis = 0; axis < dimension(); ++axis) {
    const LineLaw law = marginals[axis].tempered(0.5);
    const auto foci = features ? narrow_stretches(*features, hulls, axis, spreads[axis])
                               : std::vector<Interval>();
    proposals.push_back(law.focused(foci));
    const bool wraps = bounded_is_periodic &&
                       hull[axis].width() > (1 - 1e-9) * domain[axis].width() &&
                       std::abs(law.quantile(0).density / law.quantile(1).density - 1) < 1e-9;
    joins_up.push_back((wraps && foci.empty()) || decays_at_both_ends(law));
  }
}

Vector LocatedDensity::values(const PointsView &points) const {
  Vector values = evaluate(evaluator, points);
  for (Index i = 0; i < values.size(); ++i)
    if (!(values[i] >= 0 && values[i] < infinity))
      throw FormulaError(std::format("the formula is {} at ({:n:.6g}), but a density is a finite "
                                     "number that is not negative",
                                     values[i], Vector(points.row(i))));
  return values;
}

WeightedPoints LocatedDensity::rule(WeightedPoints unit_rule, double *mass) const {
  WeightedPoints rule = std::move(unit_rule);
  for (unsigned axis = 0; axis < dimension(); ++axis) {
    // Sidi's factors multiply, and along many axes would leave all the weight on a few points.
    if (!joins_up[axis] && dimension() > 8)
      rule.points.col(axis) = 1 - (2 * rule.points.col(axis).array() - 1).abs();
    else if (!joins_up[axis]) {
      // Sidi's substitution supplies the decay that the density lacks.
      const Eigen::ArrayXd angle = 2 * std::numbers::pi * rule.points.col(axis);
      rule.points.col(axis) = ((angle - angle.sin()) / (2 * std::numbers::pi)).max(0).min(1);
      rule.weights.array() *= 1 - angle.cos();
    }
    map_through(proposals[axis], axis, rule);
  }
  rule.weights.array() *= values(rule.points).array();
  if (!(rule.weights.sum() > 0))
    throw FormulaError("its mass lies in too thin a set to be sampled");
  if (mass)
    *mass = rule.weights.sum();
  rule.weights /= rule.weights.sum();
  return rule;
}

Box bounding_box(const PointsView &points) {
  Box box;
  for (const auto &column : points.colwise())
    box.push_back({column.minCoeff(), column.maxCoeff()});
  return box;
}

Vector mean_deviations(const WeightedPoints &sample) {
  const Matrix centred = sample.points.rowwise() - sample.weights.transpose() * sample.points;
  return centred.cwiseAbs().transpose() * sample.weights;
}

} // namespace rhoflow
