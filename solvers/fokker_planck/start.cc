#include "solvers/fokker_planck/start.h"

#include "solvers/fokker_planck/load.h"
#include "solvers/problem/input_error.h"

namespace rhoflow::conforming {
namespace {

using Piece = DensityCover::Piece;

double likely_mass(const Piece &piece) {
  return piece.box[0].width() == 0 ? 1 : piece.centre_value * piece.volume();
}

Interval projected(const Box &box, const Vec &axis) {
  Interval range{0, 0};
  for (std::size_t d = 0; d < box.size(); ++d) {
    range.lower += axis[d] * (axis[d] > 0 ? box[d].lower : box[d].upper);
    range.upper += axis[d] * (axis[d] > 0 ? box[d].upper : box[d].lower);
  }
  return range;
}

} // namespace

Start::Start(const Model &model)
    : model(model), negligible_share(std::max(1e-3 * model.problem.tolerance.value, 1e-15)) {
  if (const auto *formula = std::get_if<Formula>(&model.problem.start)) {
    cover = blaming(keys::initial_formula, [&] {
      return cover_density(model.problem.mesh ? positive_part(*formula) : *formula, model.domain,
                           10 * negligible_share);
    });
    return;
  }
  const auto &point = std::get<Point>(model.problem.start);
  for (unsigned d = 0; d < model.dim; ++d) {
    if (!model.domain[d].contains(point[d]) || !std::isfinite(point[d]))
      throw InputError(keys::initial_point, "the point lies outside the domain");
    cover.hull.push_back({point[d], point[d]});
  }
  cover.pieces.push_back({cover.hull, 1, 1});
  cover.mass = 1;
}

std::pair<double, double> Start::moments(const Vec &axis) const {
  const double origin = projected(cover.hull, axis).centre();
  std::array<double, 3> sums{};
  for (const Piece &piece : cover.pieces) {
    const Interval range = projected(piece.box, axis);
    const double x = range.centre() - origin;
    sums[0] += likely_mass(piece);
    sums[1] += likely_mass(piece) * x;
    sums[2] += likely_mass(piece) * (x * x + range.width() * range.width() / 12);
  }
  const double mean = sums[1] / sums[0];
  return {origin + mean, std::sqrt(std::max(0.0, sums[2] / sums[0] - mean * mean))};
}

Interval Start::hull(const Vec &axis) const {
  Interval range = Interval::empty();
  for (const Piece &piece : cover.pieces) {
    range.include(projected(piece.box, axis).lower);
    range.include(projected(piece.box, axis).upper);
  }
  return range;
}

Vec Start::centre() const {
  Vec mean;
  for (unsigned d = 0; d < model.dim; ++d)
    mean[d] = moments(Vec::unit(d)).first;
  return mean;
}

double Start::peak() const {
  return std::ranges::max(cover.pieces, {}, &Piece::centre_value).centre_value;
}

Vector Start::state(const Generator &generator) const {
  const Space &space = *generator.space;
  std::vector<double> load(space.n_points());
  if (const auto *point = std::get_if<Point>(&model.problem.start)) {
    const auto location = locate(space, {point, 1})[0];
    if (!space.team->any(location.has_value()))
      throw InputError(keys::initial_point, "the point lies outside the mesh");
    if (location)
      std::ranges::copy(shape_values(space, location->reference),
                        &load[location->cell * space.n_local]);
  } else {
    // Tails that hold next to no mass may still decide an average.
    const double share = negligible_share / generator.level.importance.greatest_worth;
    LoadSettings settings{share * cover.mass};
    for (const Piece &piece : cover.pieces)
      for (unsigned d = 0; d < space.dim && likely_mass(piece) > settings.negligible; ++d)
        settings.feature_size[d] = std::min(settings.feature_size[d], 4 * piece.box[d].width());
    if (generator.is_symmetric())
      settings.factor = [&](const Columns &points) {
        auto factors = generator.density_factors(points);
        std::ranges::transform(factors, factors.begin(),
                               [](double x) { return 1 / std::max(x, 1e-150); });
        return factors;
      };
    load = integrate_against_shapes(space, std::get<Formula>(model.problem.start),
                                    keys::initial_formula, settings);
  }
  Vector u = Vector::Zero(generator.mass.size());
  for (std::size_t point = 0; point < load.size(); ++point)
    u[space.node_of[point]] += load[point];
  space.assemble(u.data());
  if (total_size(space, u) == 0)
    throw InputError(keys::initial_formula, "the formula has no mass within the mesh");
  u.array() /= generator.mass.array();
  return u / generator.mass_of(u);
}

} // namespace rhoflow::conforming
