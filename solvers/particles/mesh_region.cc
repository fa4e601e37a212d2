#include "solvers/particles/mesh_boundary.h"
#include "solvers/particles/region.h"

#include <deque>

namespace rhoflow {
namespace {

using Bounds = std::array<Interval, 3>;
using Index = std::array<int, 3>;

Bounds bounds_of(const Triple &a, const Triple &b) {
  Bounds bounds;
  for (unsigned axis = 0; axis < 3; ++axis)
    bounds[axis] = {std::min(a[axis], b[axis]), std::max(a[axis], b[axis])};
  return bounds;
}

/// False only if the piece is sure to miss the box.
bool may_touch(const WallPiece &piece, const Bounds &box) {
  double reach = 0;
  for (unsigned axis = 0; axis < 3; ++axis) {
    if (piece.bounds[axis].upper < box[axis].lower || piece.bounds[axis].lower > box[axis].upper)
      return false;
    reach += std::abs(piece.inward[axis]) * box[axis].width() / 2;
  }
  return std::abs(piece.height_of({box[0].centre(), box[1].centre(), box[2].centre()})) <= reach;
}

/// Cubic bins that say which pieces of wall are near a point.
class WallGrid {
public:
  /// The nearest of some pieces, and a distance that it is sure to exceed.
  struct Nearest {
    const WallPiece *piece = nullptr;
    double distance = infinity;
  };
  struct Bin {
    std::vector<const WallPiece *> pieces;
    Nearest wall, exit;
  };

  WallGrid(const std::vector<WallPiece> &pieces, unsigned dimension) {
    extent.fill(Interval::empty());
    for (const WallPiece &piece : pieces)
      for (unsigned axis = 0; axis < 3; ++axis) {
        extent[axis].include(piece.bounds[axis].lower);
        extent[axis].include(piece.bounds[axis].upper);
      }
    const double volume =
        extent[0].width() * extent[1].width() * (dimension == 3 ? extent[2].width() : 1);
    spacing = std::pow(volume / (dimension == 3 ? 30'000 : 8000), 1.0 / dimension);
    for (unsigned axis = 0; axis < 3; ++axis)
      counts[axis] = 1 + static_cast<int>(extent[axis].width() / spacing);
    bins.resize(static_cast<std::size_t>(counts[0]) * counts[1] * counts[2]);
    for (const WallPiece &piece : pieces)
      for_each_index(piece.bounds, [&](const Index &index) {
        if (may_touch(piece, box_of(index, 0.5001)))
          bins[position(index)].pieces.push_back(&piece);
      });
    spread(&Bin::wall, [](const WallPiece *) { return true; });
    spread(&Bin::exit, [](const WallPiece *piece) { return piece->exit.has_value(); });
  }

  const Bin &bin_at(const Triple &point) const { return bins[position(index_of(point))]; }

  /// A piece may be visited more than once.
  template <class Visit>
  void for_each_piece(const Bounds &box, const Visit &visit) const {
    for_each_index(box, [&](const Index &index) {
      for (const WallPiece *piece : bins[position(index)].pieces)
        visit(*piece);
    });
  }

  Bounds extent;
  double spacing;

private:
  Index index_of(const Triple &point) const {
    Index index{};
    for (unsigned axis = 0; axis < 3; ++axis)
      if (const double offset = (point[axis] - extent[axis].lower) * (1 / spacing); offset > 0)
        index[axis] = static_cast<int>(std::min<double>(offset, counts[axis] - 1));
    return index;
  }

  std::size_t position(const Index &index) const {
    return (index[2] * counts[1] + index[1]) * counts[0] + index[0];
  }

  /// The box that reaches `reach` spacings from a bin's centre.
  Bounds box_of(const Index &index, double reach) const {
    Bounds box;
    for (unsigned axis = 0; axis < 3; ++axis)
      box[axis] = {extent[axis].lower + (index[axis] + 0.5 - reach) * spacing,
                   extent[axis].lower + (index[axis] + 0.5 + reach) * spacing};
    return box;
  }

  template <class Visit>
  void for_each_index(const Bounds &box, const Visit &visit) const {
    const Index first = index_of({box[0].lower, box[1].lower, box[2].lower});
    const Index last = index_of({box[0].upper, box[1].upper, box[2].upper});
    for (int k = first[2]; k <= last[2]; ++k)
      for (int j = first[1]; j <= last[1]; ++j)
        for (int i = first[0]; i <= last[0]; ++i)
          visit(Index{i, j, k});
  }

  /// A breadth-first search outwards from the bins that hold a piece that is wanted.
  template <class Predicate>
  void spread(Nearest Bin::*nearest, const Predicate &is_wanted) {
    std::deque<Index> front;
    for_each_index(extent, [&](const Index &index) {
      Bin &bin = bins[position(index)];
      if (const auto found = std::ranges::find_if(bin.pieces, is_wanted);
          found != bin.pieces.end()) {
        bin.*nearest = {*found, -spacing};
        front.push_back(index);
      }
    });
    for (; !front.empty(); front.pop_front()) {
      const Nearest known = bins[position(front.front())].*nearest;
      for_each_index(box_of(front.front(), 1), [&](const Index &index) {
        if (Nearest &other = bins[position(index)].*nearest; !other.piece) {
          other = {known.piece, known.distance + spacing};
          front.push_back(index);
        }
      });
    }
  }

  Index counts{};
  std::vector<Bin> bins;
};

class MeshRegion : public Region {
public:
  explicit MeshRegion(const FokkerPlanckProblem &problem)
      : dimension(problem.dimension()), pieces(wall_pieces(*problem.mesh)),
        grid(pieces, dimension) {
    for (const MeshedDomain::Boundary &boundary : problem.mesh->boundaries)
      if (boundary.absorbs)
        std::ranges::replace(names.emplace_back(boundary.name), ' ', '_');
    double volume = 0;
    double area = 0;
    std::vector<double> exit_areas(names.size());
    for (const WallPiece &piece : pieces) {
      volume += piece.height_of(pieces[0].corner) * piece.size / dimension;
      area += piece.size;
      if (piece.exit)
        exit_areas[*piece.exit] += piece.size;
    }
    room = 4 * volume / area;
    for (const double exit_area : exit_areas)
      if (exit_area > 0)
        room = std::min(room, 3 * std::pow(exit_area, 1.0 / (dimension - 1)));
  }

  std::vector<std::string> exits() const override { return names; }
  Box bounding_box(double /*time*/) const override {
    return {grid.extent.begin(), grid.extent.begin() + dimension};
  }
  bool reflects_along(unsigned axis) const override {
    constexpr double round_off = 1e-9;
    return std::ranges::any_of(pieces, [&](const WallPiece &piece) {
      return piece.reflects() && std::abs(piece.inward[axis]) > round_off;
    });
  }
  Point clearance(double /*time*/) const override { return Point(dimension, room); }
  double cost() const override { return 130 * (dimension - 1.0); }

  /// A ray from inside first meets a wall from its inner side.
  bool contains(const Point &point, double /*time*/) const override {
    const Triple direction{0.8137, 0.4712, dimension == 3 ? 0.3403 : 0};
    Triple from{};
    std::ranges::copy(point, from.begin());
    while (grid.extent[0].contains(from[0]) && grid.extent[1].contains(from[1]) &&
           grid.extent[2].contains(from[2])) {
      const double free = grid.bin_at(from).wall.distance;
      const Triple to = shifted(from, std::max(free, grid.spacing), direction);
      if (free < grid.spacing) {
        const auto leaving = first_hit(from, to);
        const auto entering = first_hit(from, to, -1);
        if (leaving || entering)
          return leaving && (!entering || leaving->fraction < entering->fraction);
      }
      from = to;
    }
    return false;
  }

  double volume_inside(const Box &box, double /*time*/) const override {
    Bounds bounds{{{0, 0}, {0, 0}, {0, 0}}};
    std::ranges::copy(box, bounds.begin());
    double volume = 1;
    for (const Interval &side : box)
      volume *= side.width();
    grid.for_each_piece(bounds,
                        [&](const WallPiece &piece) { volume *= !may_touch(piece, bounds); });
    return volume;
  }

  void confine(const Move &move) const override {
    for (std::size_t path = 0; path < move.weight.size(); ++path) {
      Triple from{};
      Triple to{};
      double stride = 0;
      double trace = 0;
      bool is_wrapped = false;
      for (unsigned axis = 0; axis < dimension; ++axis) {
        from[axis] = move.from[axis][path];
        to[axis] = move.to[axis][path];
        stride = std::max(stride, std::abs(to[axis] - from[axis]));
        trace += move.diffusion_at(path, axis, axis);
      }
      const WallGrid::Bin *bin = &grid.bin_at(from);
      if (stride >= bin->wall.distance) {
        const auto [end, jump] = bounced(move, path, from, to);
        for (unsigned axis = 0; axis < dimension; ++axis)
          move.to[axis][path] = end[axis];
        to = shifted(end, -1, jump);
        // A step through a periodic wall is seen whole, from the side that is nearer to an exit.
        if (jump != Triple{} && exit_height(end) < exit_height(from)) {
          to = shifted(from, 1, jump);
          from = end;
          bin = &grid.bin_at(from);
        }
        is_wrapped = jump != Triple{};
      }
      const double gap = std::max(0.0, bin->exit.distance - stride);
      if (gap * gap < Move::negligible_exponent * trace * move.length && move.weight[path] > 0)
        absorb_between(move, path, from, to, *bin->exit.piece, is_wrapped);
    }
  }

private:
  struct Hit {
    const WallPiece *piece;
    double fraction;
  };

  /// Where the segment first passes outwards through a wall, or inwards if `sign` is -1.
  std::optional<Hit> first_hit(const Triple &from, const Triple &to, double sign = 1) const {
    std::optional<Hit> first;
    grid.for_each_piece(bounds_of(from, to), [&](const WallPiece &piece) {
      const double after = sign * piece.height_of(to);
      if (!(after < 0))
        return;
      const double before = sign * piece.height_of(from);
      const double fraction = before > 0 ? before / (before - after) : 0;
      if (before >= -1e-9 * grid.spacing && (!first || fraction < first->fraction) &&
          piece.covers(shifted(from, fraction, shifted(to, -1, from))))
        first = {&piece, fraction};
    });
    return first;
  }

  Triple conormal(const Move &move, std::size_t path, const Triple &normal) const {
    Triple product{};
    for (unsigned row = 0; row < dimension; ++row)
      for (unsigned column = 0; column < dimension; ++column)
        product[row] += move.diffusion_at(path, row, column) * normal[column];
    return product;
  }

  /// Roughly how far a point is from the nearest exit.
  double exit_height(const Triple &point) const {
    const WallGrid::Nearest &exit = grid.bin_at(point).exit;
    return exit.piece ? std::max(exit.distance, exit.piece->height_of(point)) : infinity;
  }

  /// Where a step ends, and the sum of its jumps between periodic walls.
  std::pair<Triple, Triple> bounced(const Move &move, std::size_t path, const Triple &start,
                                    Triple to) const {
    constexpr unsigned max_bounces = 32;
    Triple from = start;
    Triple jump{};
    for (unsigned bounce = 0; bounce < max_bounces; ++bounce) {
      const auto hit = first_hit(from, to);
      if (!hit)
        return {to, jump};
      const WallPiece &piece = *hit->piece;
      if (piece.exit) {
        move.absorb(path, *piece.exit, 0, -1, 0);
        break;
      }
      from = shifted(from, hit->fraction, shifted(to, -1, from));
      if (piece.jump) {
        for (Triple *point : {&from, &to, &jump})
          *point = shifted(*point, 1, *piece.jump);
        continue;
      }
      const Triple push = conormal(move, path, piece.inward);
      const double across = inner(push, piece.inward);
      to = across > 0 ? shifted(to, -2 * piece.height_of(to) / across, push)
                      : shifted(to, -2 * piece.height_of(to), piece.inward);
    }
    return {start, {}};
  }

  /// The bridge counts if an absorbing wall is the first thing in the direction of `near`.
  /// If the step `is_wrapped`, only `from` lies inside the mesh.
  void absorb_between(const Move &move, std::size_t path, const Triple &from, const Triple &to,
                      const WallPiece &near, bool is_wrapped) const {
    const auto across = [&](const WallPiece &piece) {
      return inner(conormal(move, path, piece.inward), piece.inward);
    };
    const double square_reach = Move::negligible_exponent * across(near) * move.length;
    if (near.height_of(from) * near.height_of(to) > square_reach)
      return;
    const Triple &nearer = is_wrapped || near.height_of(from) < near.height_of(to) ? from : to;
    const WallPiece *piece = &near;
    if (!near.covers(shifted(nearer, -near.height_of(nearer), near.inward))) {
      const auto hit = first_hit(nearer, shifted(nearer, -std::sqrt(square_reach), near.inward));
      piece = hit ? hit->piece : nullptr;
    }
    if (piece && piece->exit && piece->height_of(from) >= 0 && piece->height_of(to) >= 0)
      move.absorb(path, *piece->exit, piece->height_of(from), piece->height_of(to), across(*piece));
  }

  unsigned dimension;
  std::vector<WallPiece> pieces;
  WallGrid grid;
  std::vector<std::string> names;
  double room;
};

} // namespace

std::unique_ptr<Region> mesh_region(const FokkerPlanckProblem &problem) {
  return std::make_unique<MeshRegion>(problem);
}

} // namespace rhoflow
