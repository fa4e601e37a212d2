#include "meshes/curve_fitting.h"

#include <algorithm>
#include <memory>
#include <set>

namespace rhoflow {
namespace {

using Triangle = std::array<unsigned, 3>;

constexpr std::size_t max_triangles = 40'000;

/// A wall or an interface that edges must stay on.
struct Track {
  int wall = no_wall;
  std::shared_ptr<Polytopes::Projection> onto_curve; ///< None if it is straight.

  bool operator==(const Track &) const = default;
};

/// A place where an earlier attempt gave an invalid cell, and the size to refine to there.
struct Trouble {
  Vec place;
  double size;
};

class Triangulation {
public:
  Triangulation(const Polytopes &triangles, double smallest_loop) : vertices(triangles.vertices) {
    for (const Polytope &cell : triangles.cells) {
      const auto corners = vertices_of(cell);
      add({corners[0], corners[1], corners[2]});
      for (const Facet &side : cell)
        if (side.wall != no_wall)
          tracks[edge_between(side.vertices[0], side.vertices[1])].wall = side.wall;
    }
    for (const auto &[edge, projection] : triangles.curved_edges)
      tracks[edge].onto_curve = std::make_shared<Polytopes::Projection>(projection);
    for (const Vec &vertex : vertices)
      extent = std::max(extent, norm(vertex));
    shortest_edge = std::min(1e-6 * extent, smallest_loop / 16);
  }

  /// Splits the edges that the zeros of `level_set` cross, and makes a track of those zeros.
  void fit(const LevelSet &level_set, bool is_curved) {
    if (is_curved)
      refine([&](const Triangle &triangle) { return bends_in(level_set, triangle); });
    std::vector<double> values;
    for (const Vec &vertex : vertices) {
      const double value = level_set(vertex);
      const double slope = norm(level_set.gradient(vertex));
      values.push_back(std::abs(value) <= 1e-13 * (norm(vertex) + 0.01 * extent) * slope ? 0
                                                                                         : value);
    }
    snap(level_set, values);
    for (const Edge &edge : crossed_edges(values)) {
      split(edge, along(edge, root(level_set, edge)));
      values.push_back(0);
    }
    Track track;
    if (is_curved)
      track.onto_curve = std::make_shared<Polytopes::Projection>(
          [level_set](const Vec &x) { return level_set.project(x); });
    for (const auto &[edge, apexes] : opposite)
      if (values[edge.first] == 0 && values[edge.second] == 0 && apexes.size() == 2 &&
          values[apexes[0]] * values[apexes[1]] < 0)
        tracks.try_emplace(edge, track);
  }

  void pin(const Vec &point) { pinned.push_back(point); }

  void refine_near(const std::vector<Trouble> &troubles) {
    refine([&](const Triangle &triangle) {
      const double size = length(longest_edge(triangle));
      return std::ranges::any_of(troubles, [&](const Trouble &trouble) {
        return size > trouble.size && norm(at(triangle, 1. / 3, 1. / 3) - trouble.place) < size;
      });
    });
  }

  /// Gives each vertex on a periodic wall a twin on the other.
  void copy_vertices(int wall, int twin, const Vec &shift) {
    const double close = 1e-11 * extent;
    for (const Edge &source : edges_on(wall))
      for (const unsigned vertex : {source.first, source.second})
        for (const Edge &target : edges_on(twin)) {
          const Vec x = vertices[vertex] + shift;
          const Vec &start = vertices[target.first];
          const Vec chord = vertices[target.second] - start;
          const double way = dot(x - start, normalized(chord));
          if (way <= close || way >= norm(chord) - close)
            continue;
          const auto &onto_curve = tracks.at(target).onto_curve;
          const Vec on_wall = onto_curve ? (*onto_curve)(x) : start + way * normalized(chord);
          if (norm(on_wall - x) <= twin_tolerance * extent)
            split(target, on_wall);
        }
  }

  Polytopes polytopes() const {
    Polytopes result{2, vertices, {}, {}};
    for (const Triangle &triangle : triangles()) {
      Polytope &cell = result.cells.emplace_back();
      for (unsigned i = 0; i < 3; ++i) {
        const Edge edge = edge_between(triangle[i], triangle[(i + 1) % 3]);
        const Track track = tracks.contains(edge) ? tracks.at(edge) : Track{};
        cell.push_back({{edge.first, edge.second}, track.wall});
        if (track.onto_curve)
          result.curved_edges[edge] = *track.onto_curve;
      }
    }
    return result;
  }

private:
  std::vector<Vec> vertices;
  std::map<Edge, std::vector<unsigned>> opposite; ///< The third vertex of each edge's triangles.
  std::map<Edge, Track> tracks;
  std::vector<Vec> pinned;
  double extent = 0;
  double shortest_edge; ///< Where refining ends, as it must at a corner of a curve.

  void add(const Triangle &t) {
    for (unsigned i = 0; i < 3; ++i)
      opposite[edge_between(t[i], t[(i + 1) % 3])].push_back(t[(i + 2) % 3]);
  }

  std::vector<Triangle> triangles() const {
    std::vector<Triangle> all;
    for (const auto &[edge, apexes] : opposite)
      for (const unsigned apex : apexes)
        if (apex > edge.second)
          all.push_back({edge.first, edge.second, apex});
    return all;
  }

  std::vector<Edge> edges_on(int wall) const {
    std::vector<Edge> edges;
    for (const auto &[edge, track] : tracks)
      if (track.wall == wall)
        edges.push_back(edge);
    return edges;
  }

  double length(const Edge &edge) const {
    return norm(vertices[edge.first] - vertices[edge.second]);
  }

  Edge longest_edge(const Triangle &t) const {
    return std::ranges::max(
        {edge_between(t[0], t[1]), edge_between(t[1], t[2]), edge_between(t[0], t[2])}, {},
        [&](const Edge &edge) { return std::pair(length(edge), edge); });
  }

  Vec at(const Triangle &t, double u, double v) const {
    return (1 - u - v) * vertices[t[0]] + u * vertices[t[1]] + v * vertices[t[2]];
  }

  Vec along(const Edge &edge, double fraction) const {
    const Vec on_chord = between(vertices[edge.first], vertices[edge.second], fraction);
    const auto track = tracks.find(edge);
    const bool is_curved = track != tracks.end() && track->second.onto_curve;
    return is_curved ? (*track->second.onto_curve)(on_chord) : on_chord;
  }

  void split(const Edge &edge, const Vec &point) {
    const unsigned middle = vertices.size();
    vertices.push_back(point);
    const auto [a, b] = edge;
    const auto entry = opposite.extract(edge);
    for (const unsigned apex : entry.mapped()) {
      std::erase(opposite[edge_between(a, apex)], b);
      std::erase(opposite[edge_between(b, apex)], a);
      add({a, middle, apex});
      add({b, middle, apex});
    }
    if (const auto track = tracks.extract(edge))
      tracks[edge_between(a, middle)] = tracks[edge_between(b, middle)] = track.mapped();
  }

  /// Longest-edge bisection, which keeps angles away from zero.
  void bisect(const Edge &edge) {
    for (std::size_t side = 0; side < opposite.at(edge).size();) {
      const Edge longest = longest_edge({edge.first, edge.second, opposite.at(edge)[side]});
      if (longest == edge)
        ++side;
      else {
        bisect(longest);
        side = 0;
      }
    }
    split(edge, along(edge, 0.5));
  }

  void refine(const std::function<bool(const Triangle &)> &is_too_large) {
    std::set<Triangle> accepted;
    for (bool changed = true; changed;) {
      changed = false;
      for (const Triangle &triangle : triangles()) {
        const Edge edge = longest_edge(triangle);
        if (!opposite.contains(edge) || !accepted.insert(triangle).second ||
            length(edge) < shortest_edge || !is_too_large(triangle))
          continue;
        bisect(edge);
        changed = true;
      }
      if (opposite.size() > 3 * max_triangles / 2)
        throw MeshError("the curved interfaces are too intricate to mesh");
    }
  }

  /// Whether the curve comes near the triangle and is far from straight there.
  bool bends_in(const LevelSet &level_set, const Triangle &triangle) const {
    constexpr int n = 4;
    const double spacing = length(longest_edge(triangle)) / n;
    std::vector<Vec> normals;
    for (int i = 0; i <= n; ++i)
      for (int j = 0; i + j <= n; ++j) {
        // Slightly inside, because an inner switch may run along the edges.
        const Vec x = at(triangle, (i + 0.1) / (n + 0.3), (j + 0.1) / (n + 0.3));
        const Vec gradient = level_set.gradient(x);
        if (std::abs(level_set(x)) < 0.75 * spacing * norm(gradient))
          normals.push_back(normalized(gradient));
      }
    constexpr double least_cosine = 0.8;
    for (const Vec &a : normals)
      for (const Vec &b : normals)
        if (dot(a, b) < least_cosine)
          return true;
    return false;
  }

  std::vector<Edge> crossed_edges(const std::vector<double> &values) const {
    std::vector<Edge> crossed;
    for (const auto &[edge, apexes] : opposite)
      if (values[edge.first] * values[edge.second] < 0)
        crossed.push_back(edge);
    return crossed;
  }

  double root(const LevelSet &level_set, const Edge &edge) const {
    const bool starts_positive = level_set(vertices[edge.first]) > 0;
    Interval range{0, 1};
    for (int iteration = 0; iteration < 52; ++iteration)
      ((level_set(along(edge, range.centre())) > 0) == starts_positive ? range.lower
                                                                       : range.upper) =
          range.centre();
    return range.centre();
  }

  /// Moves vertices that are near the curve onto it, where cutting would leave slivers.
  void snap(const LevelSet &level_set, std::vector<double> &values) {
    std::vector<std::tuple<double, unsigned, Edge, Vec>> moves;
    for (const Edge &edge : crossed_edges(values)) {
      const double fraction = root(level_set, edge);
      if (std::abs(fraction - 0.5) > 0.15)
        moves.emplace_back(-std::abs(fraction - 0.5), fraction < 0.5 ? edge.first : edge.second,
                           edge, along(edge, fraction));
    }
    std::ranges::sort(moves, {}, [](const auto &move) { return std::get<0>(move); });
    for (const auto &[rank, vertex, edge, target] : moves)
      if (values[edge.first] * values[edge.second] < 0 && may_move(vertex, edge, target, values)) {
        vertices[vertex] = target;
        values[vertex] = 0;
      }
  }

  bool may_move(unsigned vertex, const Edge &way, const Vec &target,
                const std::vector<double> &values) const {
    const Vec &origin = vertices[vertex];
    if (std::ranges::any_of(pinned, [&](const Vec &p) { return norm(p - origin) < 1e-9 * extent; }))
      return false;
    std::vector<Edge> held;
    for (const auto &[edge, apexes] : opposite) {
      if (edge.first != vertex && edge.second != vertex)
        continue;
      if (tracks.contains(edge))
        held.push_back(edge);
      const unsigned other = edge.first + edge.second - vertex;
      for (const unsigned apex : apexes) {
        const Vec base = vertices[apex] - vertices[other];
        const double shrinkage =
            cross(base, target - vertices[other])[2] / cross(base, origin - vertices[other])[2];
        if (shrinkage < 0.3 || (values[other] == 0 && values[apex] == 0))
          return false;
      }
    }
    if (held.empty())
      return true;
    // A vertex on a track may slide along it, unless it is a corner.
    if (held.size() != 2 || !tracks.contains(way) || tracks.at(held[0]) != tracks.at(held[1]))
      return false;
    const auto direction = [&](const Edge &edge) {
      return normalized(vertices[edge.first + edge.second - vertex] - origin);
    };
    const double turn = norm(direction(held[0]) + direction(held[1]));
    return turn < (tracks.at(way).onto_curve ? 0.5 : 1e-10);
  }
};

LevelSet level_set_of(const Plane &plane) {
  return {plane.normal[0] * Formula::variable(0) + plane.normal[1] * Formula::variable(1) -
              plane.offset,
          2};
}

/// The triangles whose curved sides fold, or nearly fold, one of their three cells.
std::vector<Polytope> folded(const Polytopes &triangles, const Mesh &mesh) {
  const auto is_curved = [&](const Facet &side) {
    return triangles.curved_edges.contains({side.vertices[0], side.vertices[1]});
  };
  std::vector<Polytope> found;
  for (std::size_t t = 0; t < triangles.cells.size(); ++t)
    if (std::ranges::any_of(triangles.cells[t], is_curved) &&
        std::ranges::any_of(std::span(&mesh.patches[3 * t], 3),
                            [](const Patch &patch) { return patch.quality(2) < 0.03; }))
      found.push_back(triangles.cells[t]);
  return found;
}

/// Whether a curve runs through a cell, as one does that enters and leaves by the same edge.
bool is_crossed(const Patch &patch, const std::vector<LevelSet> &curves) {
  constexpr unsigned n = 5;
  return std::ranges::any_of(curves, [&](const LevelSet &curve) {
    Interval values = Interval::empty();
    for (unsigned index = 0; index < n * n; ++index) {
      const auto [i, j, k] = lattice_place(index, n);
      values.include(curve(patch.map(2, 1 / (n - 1 + 2e-6) * Vec(i + 1e-6, j + 1e-6)).position));
    }
    return std::min(-values.lower, values.upper) > 1e-9 * values.width();
  });
}

Mesh straighten_folded(Polytopes triangles) {
  while (true) {
    Mesh mesh = triangles.corner_cells();
    const auto invalid = folded(triangles, mesh);
    if (invalid.empty())
      return mesh;
    for (const Polytope &triangle : invalid)
      for (const Facet &side : triangle)
        triangles.curved_edges.erase({side.vertices[0], side.vertices[1]});
  }
}

} // namespace

Mesh fit_curves(Polytopes polygons, const Interfaces &interfaces,
                std::span<const PeriodicWalls> periodic) {
  polygons.triangulate();
  Triangulation straight(polygons, interfaces.smallest_loop);
  for (const Vec &tip : interfaces.tips)
    straight.pin(tip);
  const auto fit_planes = [&](Triangulation &triangulation) {
    for (const Plane &plane : interfaces.planes)
      triangulation.fit(level_set_of(plane), false);
  };
  // A cut beside a curved wall may leave a sliver that the wall passes through. Halving that does
  // not mend it, so such cells are refined first and cut afterwards.
  const bool has_curved_walls = !polygons.curved_edges.empty();
  if (!has_curved_walls)
    fit_planes(straight);

  std::vector<Trouble> troubles;
  for (int attempt = 0;; ++attempt) {
    Triangulation curved = straight;
    curved.refine_near(troubles);
    if (has_curved_walls)
      fit_planes(curved);
    for (const LevelSet &curve : interfaces.curves)
      curved.fit(curve, true);
    for (const auto &[wall, twin, shift] : periodic) {
      curved.copy_vertices(wall, twin, shift);
      curved.copy_vertices(twin, wall, -1 * shift);
    }

    const Polytopes triangles = curved.polytopes();
    Mesh mesh = triangles.corner_cells();
    auto invalid = folded(triangles, mesh);
    for (std::size_t c = 0; c < mesh.patches.size(); ++c)
      if (is_crossed(mesh.patches[c], interfaces.curves))
        invalid.push_back(triangles.cells[c / 3]);
    if (invalid.empty())
      return mesh;
    // Where two interfaces touch, a cusp stays. It is tiny by now, and gets straight sides.
    if (attempt == 10)
      return straighten_folded(triangles);
    for (const Polytope &triangle : invalid) {
      Trouble &trouble = troubles.emplace_back(Trouble{triangles.centre(vertices_of(triangle)), 0});
      for (const unsigned vertex : vertices_of(triangle))
        trouble.size = std::max(trouble.size, norm(triangles.vertices[vertex] - trouble.place));
    }
  }
}

} // namespace rhoflow
