#include "solvers/fokker_planck/truncation.h"

#include "solvers/analysis/bounds.h"
#include "solvers/fokker_planck/regions.h"
#include "solvers/fokker_planck/working_box.h"

namespace rhoflow::conforming {

Truncation::Truncation(const Generator &generator, const Vector &u) : level(generator.level) {
  const Space &space = *generator.space;
  const unsigned degree = space.basis->degree;
  const auto &jumps = generator.coefficients.jump_factors;
  space.for_each_wall_face([&](std::size_t cell, unsigned face, int wall) {
    // The cuts of interface control are no sides of the box.
    if (!is_truncation(wall) || wall == cut_wall)
      return;
    const std::size_t first = cell * space.n_local;
    const auto unknown = [&](std::size_t point) {
      return u[space.node_of[point]] * (jumps.empty() ? 1 : jumps[point]);
    };
    const auto ground = [&](std::size_t point) {
      return generator.is_symmetric() ? generator.ground[space.node_of[point]] : 1;
    };
    // Wiggles are not mass. They show by turning the density negative.
    double wiggle = 0;
    for (std::size_t point = first; point < first + space.n_local; ++point)
      wiggle = std::max(wiggle, -6 * unknown(point));
    const auto on_face = space.face_points(cell, face);
    for (unsigned index = 0; index < on_face.size(); ++index) {
      const auto &[point, area] = on_face[index];
      const Line line = space.line(face / 2, index);
      const auto inward = [&](unsigned steps) {
        steps = std::min(steps, degree);
        return first + line[face % 2 == 0 ? steps : degree - steps];
      };
      const auto distance = [&](std::size_t at) {
        return dot(space.position(at) - level.origin, normalized(area));
      };
      double mass = 0;
      for (unsigned steps = 0; steps <= degree; ++steps)
        mass += space.weights[inward(steps)] * unknown(inward(steps)) * ground(inward(steps));
      const std::size_t inner = inward(degree);
      crossings.push_back({truncated_side(wall),
                           norm(area),
                           {point, inward(1), inward(2), inner},
                           std::max(std::abs(unknown(point)) - wiggle, 0.0) * ground(point),
                           std::abs(unknown(inner)) * ground(inner),
                           std::abs(distance(point)),
                           std::abs(distance(inner)),
                           mass});
    }
  });
}

BySide Truncation::beyond(const Factor &factor) const {
  enum Sum { on_cut, inside, distance, inner_distance, piled, n_sums };
  std::array<double, 6 * n_sums> sums{};
  for (const Crossing &crossing : crossings) {
    double size = 0;
    for (const std::size_t point : std::span(crossing.points).first(3))
      size = std::max(size, factor(point, crossing.side));
    const double term = crossing.area * crossing.density * size;
    const auto own = std::span(sums).subspan(std::size_t{crossing.side} * n_sums);
    own[on_cut] += term;
    own[inside] +=
        crossing.area * crossing.inner_density * factor(crossing.points[3], crossing.side);
    own[distance] += term * crossing.distance;
    own[inner_distance] += term * crossing.inner_distance;
    own[piled] += crossing.mass * size;
  }
  sums = level.space->team->sums(sums);

  BySide tails{};
  for (unsigned side = 0; side < 6; ++side) {
    const auto own = std::span(sums).subspan(std::size_t{side} * n_sums);
    // What would have gone to infinity lies at the cut, in a pile that no mesh resolves.
    if (level.escapes[side])
      tails[side] = std::abs(own[piled]);
    else if (own[on_cut] > 0) {
      // A cut also reflects what comes to it, which lasts for about this share of its distance.
      constexpr double shortest_tail = 0.2;
      const double power =
          std::log(own[inside] / own[on_cut]) / std::log(own[distance] / own[inner_distance]);
      const double decay = std::fmax(power - level.model.dim, slowest_decay);
      tails[side] = own[distance] * std::max(shortest_tail, 1 / decay);
    }
  }
  return tails;
}

BySide sizes_beyond(const Formula &formula, const Level &level) {
  const Model &model = level.model;
  BySide sizes{};
  const Tape tape(along_axes(formula, level.axes, model.dim));
  for (unsigned side = 0; side < 2 * level.box.size(); ++side) {
    const unsigned d = side / 2;
    const double sign = side % 2 == 0 ? -1 : 1;
    const double cut = sign > 0 ? level.box[d].upper : level.box[d].lower;
    const auto size_within = [&](double distance) {
      Box slab = level.box;
      slab[d] = {cut, cut};
      slab[d].include(
          std::clamp(cut + sign * distance, model.domain[d].lower, model.domain[d].upper));
      return magnitude(bounds(tape, slab)).upper;
    };
    if (const double size = size_within(infinity); size < infinity)
      sizes[side] = size;
    else if (size_within(0) == 0)
      for (double far = level.box[d].width(); sizes[side] == 0 && far < infinity; far *= 2)
        sizes[side] = size_within(far);
  }
  return sizes;
}

} // namespace rhoflow::conforming
