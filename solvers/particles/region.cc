#include "solvers/particles/region.h"

#include "solvers/formula/simd.h"

namespace rhoflow {
namespace {

/// Steps begin and end on the times at which formulas switch, so walls are read just inside them.
constexpr double just_inside = 1e-6;

class BoxRegion : public Region {
public:
  explicit BoxRegion(const FokkerPlanckProblem &problem) : walls(problem.walls) {
    for (unsigned axis = 0; axis < walls.size(); ++axis)
      for (const bool is_upper : {false, true}) {
        const Wall &wall = is_upper ? walls[axis].upper : walls[axis].lower;
        positions.emplace_back(wall.position);
        if (wall.kind == WallKind::absorbing) {
          absorbing.push_back({axis, is_upper});
          names.push_back(problem.variables[axis] + (is_upper ? "_upper" : "_lower"));
        }
      }
  }

  std::vector<std::string> exits() const override { return names; }

  Box bounding_box(double time) const override {
    const Sides sides = sides_at(time);
    return {sides.begin(), sides.begin() + walls.size()};
  }

  bool contains(const Point &point, double time) const override {
    const Sides sides = sides_at(time);
    for (unsigned axis = 0; axis < walls.size(); ++axis)
      if (!sides[axis].contains(point[axis]))
        return false;
    return true;
  }

  double volume_inside(const Box &box, double time) const override {
    const Sides sides = sides_at(time);
    double volume = 1;
    for (unsigned axis = 0; axis < walls.size(); ++axis) {
      const Interval overlap{std::max(box[axis].lower, sides[axis].lower),
                             std::min(box[axis].upper, sides[axis].upper)};
      volume *= is_periodic(axis) ? std::min(box[axis].width(), sides[axis].width())
                                  : std::max(overlap.width(), 0.0);
    }
    return volume;
  }

  bool reflects_along(unsigned axis) const override {
    return walls[axis].lower.kind == WallKind::reflecting ||
           walls[axis].upper.kind == WallKind::reflecting;
  }

  Point clearance(double time) const override {
    Point widths;
    for (const Interval &side : bounding_box(time))
      widths.push_back(side.width());
    return widths;
  }

  double cost() const override {
    double total = 16.0 * absorbing.size();
    for (unsigned axis = 0; axis < walls.size(); ++axis)
      total += is_periodic(axis) ? 2 : (reflects_along(axis) ? 4 : 0);
    return total;
  }

  void confine(const Move &move) const override {
    const Sides after = sides_at(move.start + (1 - just_inside) * move.length);
    if (!absorbing.empty())
      absorb(move, sides_at(move.start + just_inside * move.length), after);
    for (unsigned axis = 0; axis < walls.size(); ++axis)
      if (reflects_along(axis)) {
        const Interval side = after[axis];
        const double *const from = move.from[axis].data();
        double *const x = move.to[axis].data();
        for (std::size_t path = 0; path < move.weight.size(); ++path)
          if (x[path] < side.lower || x[path] > side.upper) {
            // A wall that passes a path sweeps it along. A mirror would throw it far ahead.
            x[path] += std::max(side.lower, std::min(from[path], side.upper)) - from[path];
            reflect(move, path, after);
          }
      }
    for (unsigned axis = 0; axis < walls.size(); ++axis)
      if (is_periodic(axis))
        simd::dispatch([&, side = after[axis]](auto) {
          const double frequency = 1 / side.width();
          for (double &x : move.to[axis])
            x -= side.width() * std::floor((x - side.lower) * frequency);
        });
  }

private:
  using Sides = std::array<Interval, 3>;
  struct Exit {
    unsigned axis;
    bool is_upper;
  };

  bool is_periodic(unsigned axis) const { return walls[axis].lower.kind == WallKind::periodic; }

  Sides sides_at(double time) const {
    const auto position = [&](const Tape &tape) {
      const Formula &first = tape.steps.front().formula;
      return tape.steps.size() == 1 && first.is_constant() ? first.constant_value()
                                                           : tape(std::array{0.0, time});
    };
    Sides sides;
    for (std::size_t axis = 0; axis < walls.size(); ++axis)
      sides[axis] = {position(positions[2 * axis]), position(positions[2 * axis + 1])};
    return sides;
  }

  void absorb(const Move &move, const Sides &before, const Sides &after) const {
    for (std::size_t exit = 0; exit < absorbing.size(); ++exit) {
      const auto [axis, is_upper] = absorbing[exit];
      const auto end = is_upper ? &Interval::upper : &Interval::lower;
      const double inward = is_upper ? -1 : 1;
      const double wall_before = before[axis].*end;
      const double wall_after = after[axis].*end;
      const double *const from = move.from[axis].data();
      double *const to = move.to[axis].data();
      for (std::size_t path = 0; path < move.weight.size(); ++path) {
        const double distance = inward * (to[path] - wall_after);
        move.absorb(path, exit, inward * (from[path] - wall_before), distance,
                    move.diffusion_at(path, axis, axis));
        // Formulas need not be defined beyond the wall, where a dead path would wander.
        if (distance < 0)
          to[path] = from[path];
      }
    }
  }

  /// An oblique reflection may push the path through another wall, hence the repeats.
  void reflect(const Move &move, std::size_t path, const Sides &sides) const {
    constexpr unsigned max_bounces = 16;
    const unsigned dimension = walls.size();
    for (unsigned turn = 0, end = dimension; turn < std::min(end, max_bounces * dimension);
         ++turn) {
      const unsigned axis = turn % dimension;
      const double x = move.to[axis][path];
      if (is_periodic(axis) || !(x < sides[axis].lower || x > sides[axis].upper))
        continue;
      end = turn + 1 + dimension;
      const double wall = x < sides[axis].lower ? sides[axis].lower : sides[axis].upper;
      const double across = move.diffusion_at(path, axis, axis);
      for (unsigned other = 0; other < dimension && across > 0; ++other)
        move.to[other][path] += 2 * (wall - x) * move.diffusion_at(path, other, axis) / across;
      move.to[axis][path] = turn / dimension + 1 < max_bounces ? 2 * wall - x : wall;
    }
  }

  const std::vector<AxisWalls> &walls;
  std::vector<Tape> positions;
  std::vector<Exit> absorbing;
  std::vector<std::string> names;
};

} // namespace

std::unique_ptr<Region> box_region(const FokkerPlanckProblem &problem) {
  return std::make_unique<BoxRegion>(problem);
}

} // namespace rhoflow
