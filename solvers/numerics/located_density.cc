#include "solvers/numerics/located_density.h"

#include "solvers/analysis/density_cover.h"

#include <format>
#include <numbers>

namespace rhoflow {
namespace {

/// The cover of the density times (1 + the integrands, each relative to its mean size).
DensityCover cover_with(const Formula &density, const Box &domain, double tail,
                        const std::vector<Formula> &integrands) {
  DensityCover plain = cover_density(density, domain, tail);
  Matrix centres(plain.pieces.size(), domain.size());
  Vector shares(centres.rows());
  for (Index i = 0; i < centres.rows(); ++i) {
    const auto &piece = plain.pieces[i];
    for (Index axis = 0; axis < centres.cols(); ++axis)
      centres(i, axis) = piece.box[axis].centre();
    shares[i] = piece.centre_value * piece.volume() / plain.mass;
  }
  Formula factor = 1;
  for (const Formula &integrand : integrands) {
    const double size = evaluate(Evaluator(integrand), centres).cwiseAbs().dot(shares);
    if (std::isnormal(size) && !integrand.is_constant())
      factor = factor + Formula::apply(Operation::abs, {integrand}) / size;
  }
  try {
    return factor.is_constant() ? plain : cover_density(density * factor, domain, tail);
  } catch (const NotIntegrable &) {
    throw FormulaError("its tails are too heavy: a mean that the results need is infinite");
  } catch (const FormulaError &) {
    return plain; // An integrand is undefined somewhere, which its own evaluation will report.
  }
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
                               const std::vector<Formula> &integrands, bool bounded_is_periodic)
    : evaluator(formula) {
  const DensityCover cover = cover_with(formula, domain, tail, integrands);
  hull = cover.hull;
  std::vector<Envelope> envelopes;
  envelopes.reserve(dimension());
  for (unsigned axis = 0; axis < dimension(); ++axis)
    envelopes.emplace_back(cover, axis);
  for (unsigned axis = 0; axis < dimension(); ++axis) {
    marginals.push_back(marginal_of(*this, envelopes, axis));
    const LineLaw &law = proposals.emplace_back(marginals.back().tempered(0.5));
    const bool wraps = bounded_is_periodic &&
                       hull[axis].width() > (1 - 1e-9) * domain[axis].width() &&
                       std::abs(law.quantile(0).density / law.quantile(1).density - 1) < 1e-9;
    joins_up.push_back(wraps || decays_at_both_ends(law));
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

WeightedPoints LocatedDensity::rule(WeightedPoints unit_rule) const {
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
  rule.weights /= rule.weights.sum();
  return rule;
}

} // namespace rhoflow
