#include "meshes/polytopes.h"

#include "meshes/periodic_walls.h"

#include <algorithm>
#include <set>

namespace rhoflow {
namespace {

/// Vertices this close to a plane, relative to their coordinates, count as on it.
constexpr double snap_distance = 1e-12;

std::vector<Edge> edges_of(const Facet &facet) {
  const auto &loop = facet.vertices;
  std::vector<Edge> edges;
  edges.reserve(loop.size());
  for (std::size_t i = 0; i < (loop.size() == 2 ? 1 : loop.size()); ++i)
    edges.emplace_back(loop[i], loop[(i + 1) % loop.size()]);
  return edges;
}

bool holds(const Facet &facet, unsigned vertex) {
  return std::ranges::contains(facet.vertices, vertex);
}

class Cutter {
public:
  Cutter(std::vector<Vec> &vertices, const Plane &plane) : vertices(vertices) {
    double extent = 0;
    for (const Vec &vertex : vertices)
      extent = std::max(extent, norm(vertex));
    for (const Vec &vertex : vertices) {
      const double distance = plane.distance(vertex);
      const bool is_on = std::abs(distance) <= snap_distance * (norm(vertex) + 0.01 * extent);
      distances.push_back(is_on ? 0 : distance);
    }
  }

  bool reaches(const std::vector<unsigned> &some, double side) const {
    return std::ranges::any_of(some, [&](unsigned v) { return side * distances[v] > 0; });
  }

  /// The part of a cell on the side of the plane where the distance has the sign of `side`.
  Polytope part(const Polytope &cell, double side) {
    Polytope kept;
    std::set<unsigned> cap_vertices;
    std::vector<Edge> cap_edges;
    for (const Facet &facet : cell) {
      if (!reaches(facet.vertices, side))
        continue;
      const Facet &clipped = kept.emplace_back(clip(facet, side));
      for (const unsigned vertex : clipped.vertices)
        if (distances[vertex] == 0)
          cap_vertices.insert(vertex);
      for (const Edge &edge : edges_of(clipped))
        if (distances[edge.first] == 0 && distances[edge.second] == 0)
          cap_edges.push_back(edge);
    }
    kept.push_back({cap_edges.empty() ? std::vector(cap_vertices.begin(), cap_vertices.end())
                                      : chain_into_loop(cap_edges)});
    return kept;
  }

private:
  std::vector<Vec> &vertices;
  std::vector<double> distances;
  std::map<Edge, unsigned> crossings;

  unsigned crossing(const Edge &edge) {
    const auto [entry, is_new] = crossings.try_emplace(edge, vertices.size());
    if (is_new) {
      auto [a, b] = edge;
      if (std::abs(distances[a]) > std::abs(distances[b]))
        std::swap(a, b);
      const double fraction = distances[a] / (distances[a] - distances[b]);
      vertices.push_back(between(vertices[a], vertices[b], fraction));
      distances.push_back(0);
    }
    return entry->second;
  }

  Facet clip(const Facet &facet, double side) {
    Facet clipped{{}, facet.wall};
    for (const auto &[a, b] : edges_of(facet)) {
      if (side * distances[a] >= 0)
        clipped.vertices.push_back(a);
      if (distances[a] * distances[b] < 0)
        clipped.vertices.push_back(crossing(edge_between(a, b)));
      if (facet.vertices.size() == 2 && side * distances[b] >= 0)
        clipped.vertices.push_back(b);
    }
    return clipped;
  }
};

/// Triangles that fan out from the facet's least vertex, on which its two cells agree.
std::vector<Facet> simplices_of(const Facet &facet, const auto &rank) {
  auto loop = facet.vertices;
  if (loop.size() == 2)
    return {facet};
  std::ranges::rotate(loop, std::ranges::min_element(loop, {}, rank));
  std::vector<Facet> triangles;
  for (std::size_t i = 2; i < loop.size(); ++i)
    triangles.push_back({{loop[0], loop[i - 1], loop[i]}, facet.wall});
  return triangles;
}

Polytope cone(const Polytope &cell, unsigned apex, const Facet &base) {
  Polytope simplex{base};
  for (std::size_t left_out = 0; left_out < base.vertices.size(); ++left_out) {
    Facet side{base.vertices};
    side.vertices[left_out] = apex;
    for (const Facet &outer : cell)
      if (std::ranges::all_of(side.vertices, [&](unsigned v) { return holds(outer, v); }))
        side.wall = outer.wall;
    simplex.push_back(side);
  }
  return simplex;
}

/// Builds the cell at a corner from the centres of the edges, facets and polytope that meet there.
class CornerCells {
public:
  explicit CornerCells(const Polytopes &polytopes) : polytopes(polytopes) {
    mesh.dim = polytopes.dim;
    mesh.fuzz = 4 * snap_distance;
    mesh.has_corner_patches = true;
  }

  void add(std::size_t index) {
    const Polytope &polytope = polytopes.cells[index];
    const auto found = polytopes.bendings.find(index);
    bending = found == polytopes.bendings.end() ? nullptr : &found->second;
    middle = find_middle(polytope);
    for (const unsigned vertex : vertices_of(polytope))
      add(polytope, vertex);
  }

  Mesh mesh;

private:
  const Polytopes &polytopes;
  std::map<std::vector<unsigned>, unsigned> names;
  Vec middle; ///< Of the polytope in hand.
  const Polytopes::Bending *bending = nullptr;

  void add(const Polytope &polytope, unsigned vertex) {
    std::vector<const Facet *> around;
    for (const Facet &facet : polytope)
      if (holds(facet, vertex))
        around.push_back(&facet);
    auto [cell, patch] = corner_cell(polytope, around);
    if (patch.map(mesh.dim, {0.5, 0.5, 0.5}).tangents.determinant() < 0) {
      std::swap(around[0], around[1]);
      std::tie(cell, patch) = corner_cell(polytope, around);
    }
    cell.patch = mesh.patches.size();
    mesh.cells.push_back(cell);
    mesh.patches.push_back(patch);
    mesh.n_vertices = names.size();
  }

  const Polytopes::Projection *projection(const std::vector<unsigned> &entity) const {
    const auto &curved = polytopes.curved_edges;
    const auto found =
        entity.size() == 2 ? curved.find(edge_between(entity[0], entity[1])) : curved.end();
    return found == curved.end() ? nullptr : &found->second;
  }

  Vec centre(const Polytope &polytope, const std::vector<unsigned> &entity) const {
    const Vec straight = polytopes.centre(entity);
    if (const auto *onto_curve = projection(entity))
      return (*onto_curve)(straight);
    return entity.size() == vertices_of(polytope).size() ? middle : straight;
  }

  /// The centres of the facets around each vertex span a plane, which the middle must lie behind.
  Vec find_middle(const Polytope &polytope) const {
    Vec point;
    for (const Facet &facet : polytope)
      point += 1.0 / polytope.size() * centre(polytope, facet.vertices);
    if (mesh.dim == 2)
      return point;
    std::vector<std::pair<Plane, double>> limits; // With the vertex's distance, as a scale.
    for (const unsigned vertex : vertices_of(polytope)) {
      std::vector<Vec> centres;
      for (const Facet &facet : polytope)
        if (holds(facet, vertex))
          centres.push_back(polytopes.centre(facet.vertices));
      Vec normal = normalized(cross(centres[1] - centres[0], centres[2] - centres[0]));
      const double height = dot(normal, polytopes.vertices[vertex] - centres[0]);
      normal = std::copysign(1.0, height) * normal;
      limits.emplace_back(Plane{normal, dot(normal, centres[0])}, std::abs(height));
    }
    double margin = 0.1;
    for (int sweep = 0; sweep < 300; ++sweep, margin *= 0.985) {
      bool has_moved = false;
      for (const auto &[plane, height] : limits)
        if (const double lacking = plane.distance(point) + margin * height; lacking > 0) {
          point = point - lacking * plane.normal;
          has_moved = true;
        }
      if (!has_moved)
        break;
    }
    return point;
  }

  /// The face at the lower end of reference axis d lies in `around[d]`.
  std::pair<Cell, Patch> corner_cell(const Polytope &polytope,
                                     const std::vector<const Facet *> &around) {
    Cell cell;
    Patch patch;
    for (unsigned corner = 0; corner < 1U << mesh.dim; ++corner) {
      auto entity = vertices_of(polytope);
      for (unsigned d = 0; d < mesh.dim; ++d)
        if ((corner >> d & 1) == 0)
          std::erase_if(entity, [&](unsigned v) { return !holds(*around[d], v); });
      patch.corners[corner] = centre(polytope, entity);
      cell.vertices[corner] = names.try_emplace(entity, names.size()).first->second;
    }
    for (unsigned d = 0; d < mesh.dim; ++d) {
      cell.walls[2 * d] = around[d]->wall;
      if (const auto *onto_curve = projection(around[d]->vertices)) {
        const auto departure = [&](double fraction) {
          const Vec on_chord = between(patch.corners[0], patch.corners[2 - d], fraction);
          return (*onto_curve)(on_chord)-on_chord;
        };
        patch.curved_sides.emplace_back(2 * d, Bulge(departure));
      }
    }
    if (bending)
      (*bending)(patch);
    return {cell, patch};
  }
};

/// Whether exactly `dim` facets meet at every vertex.
bool is_simple(unsigned dim, const Polytope &polytope) {
  std::size_t n_incidences = 0;
  for (const Facet &facet : polytope)
    n_incidences += facet.vertices.size();
  return n_incidences == dim * vertices_of(polytope).size();
}

} // namespace

std::vector<unsigned> vertices_of(const Polytope &polytope) {
  std::vector<unsigned> all;
  for (const Facet &facet : polytope)
    all.append_range(facet.vertices);
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

std::vector<unsigned> chain_into_loop(std::vector<Edge> edges) {
  std::vector<unsigned> loop;
  for (unsigned at = edges.front().first; !edges.empty();) {
    const auto next = std::ranges::find_if(
        edges, [&](const Edge &edge) { return edge.first == at || edge.second == at; });
    if (next == edges.end())
      throw MeshError("two interfaces are too close to be told apart in double precision");
    loop.push_back(at);
    at = next->first == at ? next->second : next->first;
    edges.erase(next);
  }
  return loop;
}

Polytopes Polytopes::from(const Mesh &mesh) {
  Polytopes result{mesh.dim, std::vector<Vec>(mesh.n_vertices), {}, {}};
  for (const Cell &cell : mesh.cells) {
    for (unsigned corner = 0; corner < 1U << mesh.dim; ++corner)
      result.vertices[cell.vertices[corner]] = mesh.patches[cell.patch].corners[corner];
    Polytope &polytope = result.cells.emplace_back();
    for (unsigned face = 0; face < 2 * mesh.dim; ++face) {
      Facet &facet = polytope.emplace_back(Facet{{}, cell.walls[face]});
      for (unsigned corner = 0; corner < 1U << mesh.dim; ++corner)
        if ((corner >> face / 2 & 1) == face % 2)
          facet.vertices.push_back(cell.vertices[corner]);
      if (mesh.dim == 3)
        std::swap(facet.vertices[2], facet.vertices[3]);
    }
  }
  return result;
}

Vec Polytopes::centre(const std::vector<unsigned> &some_vertices) const {
  Vec sum;
  for (const unsigned vertex : some_vertices)
    sum += vertices[vertex];
  return 1.0 / some_vertices.size() * sum;
}

void Polytopes::cut(const Plane &plane) {
  Cutter cutter(vertices, plane);
  for (std::size_t c = 0, n_cells = cells.size(); c < n_cells; ++c) {
    const auto corners = vertices_of(cells[c]);
    if (cutter.reaches(corners, 1) && cutter.reaches(corners, -1)) {
      if (bendings.contains(c))
        bendings.emplace(cells.size(), bendings.at(c));
      cells.push_back(cutter.part(cells[c], 1));
      cells[c] = cutter.part(cells[c], -1);
    }
  }
}

void Polytopes::triangulate() {
  // A translation keeps the order along a direction.
  const auto rank = [&](unsigned v) {
    return std::pair(is_periodic && dim == 3 ? dot(skew_direction, vertices[v]) : 0, v);
  };
  std::vector<Polytope> simplices;
  std::map<std::size_t, Bending> inherited;
  for (std::size_t c = 0; c < cells.size(); ++c) {
    const Polytope &cell = cells[c];
    const unsigned apex = std::ranges::min(vertices_of(cell), {}, rank);
    for (const Facet &facet : cell)
      if (!holds(facet, apex))
        for (const Facet &base : simplices_of(facet, rank)) {
          if (bendings.contains(c))
            inherited.emplace(simplices.size(), bendings.at(c));
          simplices.push_back(cone(cell, apex, base));
        }
  }
  bendings = std::move(inherited);
  cells = std::move(simplices);
}

Mesh Polytopes::corner_cells() const {
  CornerCells builder(*this);
  for (std::size_t c = 0; c < cells.size(); ++c)
    builder.add(c);
  return std::move(builder.mesh);
}

Mesh Polytopes::mesh() const {
  if (std::ranges::all_of(cells, [&](const Polytope &cell) { return is_simple(dim, cell); })) {
    Mesh direct = corner_cells();
    if (std::ranges::all_of(direct.patches, [&](const Patch &p) { return p.quality(dim) > 0; }))
      return direct;
  }
  Polytopes simplices = *this;
  simplices.triangulate();
  return simplices.corner_cells();
}

} // namespace rhoflow
