#include "meshes/periodic_walls.h"

#include <boost/pending/disjoint_sets.hpp>

#include <algorithm>
#include <ranges>
#include <set>

namespace rhoflow {
namespace {

std::vector<Vec> vertex_positions(const Mesh &mesh) {
  std::vector<Vec> positions(mesh.n_vertices);
  for (const Cell &cell : mesh.cells)
    for (unsigned corner = 0; corner < 1U << mesh.dim; ++corner)
      positions[cell.vertices[corner]] =
          mesh.map(cell, Vec(corner & 1, corner >> 1 & 1, corner >> 2)).position;
  return positions;
}

std::set<EntityKey> faces_on(const Mesh &mesh, int wall) {
  std::set<EntityKey> faces;
  for (const Cell &cell : mesh.cells)
    for (unsigned face = 0; face < 2 * mesh.dim; ++face)
      if (cell.walls[face] == wall)
        faces.insert(face_key(mesh.dim, cell, face));
  return faces;
}

/// For each vertex on a wall, its twin on the other.
std::map<unsigned, unsigned> twin_vertices(const Mesh &mesh, const std::vector<Vec> &positions,
                                           const PeriodicWalls &walls, double tolerance) {
  const unsigned n_corners = 1U << (mesh.dim - 1);
  const auto images = faces_on(mesh, walls.twin);
  PointFinder finder(tolerance);
  for (const EntityKey &face : images)
    for (const unsigned vertex : face | std::views::take(n_corners))
      finder.add(vertex, positions[vertex]);

  std::map<unsigned, unsigned> twins;
  std::set<EntityKey> moved;
  for (EntityKey face : faces_on(mesh, walls.wall)) {
    for (unsigned &vertex : face | std::views::take(n_corners))
      vertex = twins.try_emplace(vertex, finder.find(positions[vertex] + walls.shift).value_or(-1U))
                   .first->second;
    std::ranges::sort(face);
    moved.insert(face);
  }
  if (moved != images)
    throw MeshError("oblique interfaces meet two periodic walls in different places; in three "
                    "dimensions they must be periodic themselves");
  return twins;
}

/// Whether any two names that share a cell are always the same vector apart. Then edges and faces
/// with the same names are twins.
bool tells_entities_apart(const Mesh &mesh, const std::vector<Vec> &positions,
                          const std::vector<unsigned> &names, const std::vector<bool> &has_twin,
                          double tolerance) {
  std::map<std::pair<unsigned, unsigned>, Vec> spans;
  for (const Cell &cell : mesh.cells) {
    const auto corners = std::span(cell.vertices).first(1U << mesh.dim);
    for (const unsigned a : corners)
      for (const unsigned b : corners) {
        if (!has_twin[a])
          continue;
        const Vec span = positions[b] - positions[a];
        if (norm(spans.try_emplace({names[a], names[b]}, span).first->second - span) >
            8 * tolerance) // Each end may be up to three shifts away from its twin.
          return false;
      }
  }
  return true;
}

} // namespace

void PointFinder::add(unsigned number, const Vec &point) {
  points.emplace(dot(skew_direction, point), std::pair(number, point));
}

std::optional<unsigned> PointFinder::find(const Vec &place) const {
  const double height = dot(skew_direction, place);
  const double reach = tolerance * norm(skew_direction);
  std::optional<unsigned> nearest;
  double least = tolerance;
  for (const auto &[number, point] : std::ranges::subrange(points.lower_bound(height - reach),
                                                           points.upper_bound(height + reach)) |
                                         std::views::values)
    if (norm(point - place) <= least)
      std::tie(nearest, least) = std::pair(number, norm(point - place));
  return nearest;
}

std::vector<PeriodicWalls> periodic_sides(const Box &box, const std::array<bool, 3> &is_periodic) {
  std::vector<PeriodicWalls> sides;
  for (int axis = 0; axis < std::ssize(box); ++axis)
    if (is_periodic[axis])
      sides.push_back({2 * axis, 2 * axis + 1, box[axis].width() * Vec::unit(axis)});
  return sides;
}

void join_periodic_walls(Mesh &mesh, std::span<const PeriodicWalls> periodic) {
  // Three cells around a period are enough, and two halvings make four out of one.
  for (int n_halvings = 0; !periodic.empty(); ++n_halvings) {
    const std::vector<Vec> positions = vertex_positions(mesh);
    boost::disjoint_sets_with_storage<> classes(mesh.n_vertices);
    std::vector<bool> has_twin(mesh.n_vertices);
    const double tolerance =
        twin_tolerance * std::ranges::max(positions | std::views::transform(norm));
    for (const PeriodicWalls &walls : periodic)
      for (const auto &[vertex, twin] : twin_vertices(mesh, positions, walls, tolerance)) {
        classes.union_set(twin, vertex);
        has_twin[vertex] = has_twin[twin] = true;
      }
    std::vector<unsigned> names(mesh.n_vertices);
    for (unsigned vertex = 0; vertex < mesh.n_vertices; ++vertex)
      names[vertex] = classes.find_set(vertex);
    if (!tells_entities_apart(mesh, positions, names, has_twin, tolerance)) {
      if (n_halvings == 2)
        throw MeshError("the periodic walls lie too close to each other for the size of the cells");
      mesh = split_all_cells(mesh);
      continue;
    }
    for (Cell &cell : mesh.cells) {
      for (unsigned &vertex : cell.vertices)
        vertex = names[vertex];
      for (int &wall : cell.walls)
        if (std::ranges::contains(periodic, wall, &PeriodicWalls::wall) ||
            std::ranges::contains(periodic, wall, &PeriodicWalls::twin))
          wall = no_wall;
    }
    return;
  }
}

} // namespace rhoflow
