#include "meshes/imported_mesh.h"

#include "meshes/curved_cells.h"

#include <boost/pending/disjoint_sets.hpp>

#include <format>
#include <ranges>

namespace rhoflow {
namespace {

using Vertices = MeshedDomain::Vertices;

Vertices sorted(Vertices vertices) {
  std::ranges::sort(vertices);
  return vertices;
}

/// The facets of a Gmsh element. For quadrilaterals and hexahedra they are in the order of a cell's
/// faces.
const std::vector<Vertices> &facet_table(unsigned dim, std::size_t n_corners) {
  static const std::vector<Vertices> triangle{{0, 1}, {1, 2}, {2, 0}};
  static const std::vector<Vertices> quadrilateral{{0, 3}, {1, 2}, {0, 1}, {3, 2}};
  static const std::vector<Vertices> tetrahedron{{0, 1, 2}, {0, 1, 3}, {0, 2, 3}, {1, 2, 3}};
  static const std::vector<Vertices> hexahedron{{0, 3, 7, 4}, {1, 2, 6, 5}, {0, 1, 5, 4},
                                                {3, 2, 6, 7}, {0, 1, 2, 3}, {4, 5, 6, 7}};
  if (dim == 2)
    return n_corners == 3 ? triangle : quadrilateral;
  return n_corners == 4 ? tetrahedron : hexahedron;
}

Polytope facets_of(unsigned dim, const Vertices &corners) {
  Polytope facets;
  for (Vertices facet : facet_table(dim, corners.size())) {
    for (unsigned &vertex : facet)
      vertex = corners[vertex];
    facets.push_back({std::move(facet)});
  }
  return facets;
}

/// Moves points onto the parabola through an edge's ends and its midpoint, along its axis.
Polytopes::Projection onto_parabola(const Vec &start, const Vec &end, const Vec &midpoint) {
  const Vec chord = end - start;
  const Vec rise = midpoint - between(start, end, 0.5);
  return [=](const Vec &x) {
    const double fraction = cross(x - start, rise)[2] / cross(chord, rise)[2];
    return between(start, end, fraction) + 4 * fraction * (1 - fraction) * rise;
  };
}

void mark_walls(const MeshedDomain &domain, Polytopes &polytopes) {
  std::map<Vertices, std::vector<Facet *>> users;
  for (Polytope &cell : polytopes.cells)
    for (Facet &facet : cell)
      users[sorted(facet.vertices)].push_back(&facet);
  for (const auto &[vertices, facets] : users) {
    if (facets.size() > 2)
      throw MeshError("more than two cells share a face");
    if (facets.size() == 1)
      facets[0]->wall = domain.boundaries.size();
  }
  for (std::size_t k = 0; k < domain.boundaries.size(); ++k)
    for (const Vertices &vertices : domain.boundaries[k].facets) {
      const auto found = users.find(sorted(vertices));
      if (!domain.boundaries[k].absorbs)
        continue;
      if (found == users.end() || found->second.size() != 1)
        throw MeshError(std::format("'{}' is not on the boundary of the mesh, so it cannot absorb",
                                    domain.boundaries[k].name));
      found->second[0]->wall = k;
    }
  for (const auto &[seam, walls] : std::views::zip(domain.seams, periodic_walls(domain)))
    for (const auto &[facet, image] : seam.facets) {
      users.at(sorted(facet))[0]->wall = walls.wall;
      users.at(sorted(image))[0]->wall = walls.twin;
    }
}

/// The cell on a quadrilateral or hexahedron's corners, turned right way round.
std::pair<Cell, Patch> tensor_product_cell(const Polytopes &polytopes, const Vertices &corners,
                                           const Polytope &facets) {
  std::pair<Cell, Patch> result;
  auto &[cell, patch] = result;
  for (const unsigned mirror : {0, 1}) {
    for (unsigned corner = 0; corner < corners.size(); ++corner) {
      cell.vertices[corner] = corners[gmsh_corner[corner ^ mirror]];
      patch.corners[corner] = polytopes.vertices[cell.vertices[corner]];
    }
    for (unsigned face = 0; face < facets.size(); ++face)
      cell.walls[face] = facets[face < 2 ? face ^ mirror : face].wall;
    if (patch.map(polytopes.dim, {0.5, 0.5, 0.5}).tangents.determinant() > 0)
      break;
  }
  return result;
}

/// Cells may all run either way round, but one that runs against its neighbour overlaps it.
void require_valid_cells(const MeshedDomain &domain, const Polytopes &polytopes) {
  const unsigned dim = polytopes.dim;
  std::map<Vertices, double> side_of_first_user;
  for (std::size_t c = 0; c < domain.cells.size(); ++c) {
    const Vertices &corners = domain.cells[c];
    const Vec centre = polytopes.centre(corners);
    bool is_valid =
        corners.size() == dim + 1 ||
        tensor_product_cell(polytopes, corners, polytopes.cells[c]).second.quality(dim) > 0;
    for (const Facet &facet : polytopes.cells[c]) {
      const Vertices key = sorted(facet.vertices);
      Triad edges;
      edges[0] = centre - polytopes.centre(key);
      for (unsigned d = 1; d < dim; ++d)
        edges[d] = polytopes.vertices[key[d]] - polytopes.vertices[key[0]];
      const double side = edges.determinant() / (norm(edges[0]) * norm(edges[1]) * norm(edges[2]));
      const auto [first, is_new] = side_of_first_user.try_emplace(key, side);
      is_valid = is_valid && std::abs(side) > 1e-12 && (is_new || first->second * side < 0);
    }
    if (!is_valid)
      throw MeshError(std::format("the cell at ({:n:.6g}) is flat, inverted or not convex",
                                  std::span(centre).first(dim)));
    if (!domain.midpoints.empty() && is_folded(domain, corners))
      throw MeshError(std::format("the curved cell at ({:n:.6g}) is inverted; use smaller cells "
                                  "there, or Gmsh's option Mesh.HighOrderOptimize",
                                  std::span(centre).first(dim)));
  }
}

/// Shapes that touch but were meshed apart would have a wall between them that nobody meant.
void require_one_piece(const Polytopes &polytopes) {
  boost::disjoint_sets_with_storage<> pieces(polytopes.cells.size());
  std::map<Vertices, std::size_t> first_user;
  for (std::size_t c = 0; c < polytopes.cells.size(); ++c)
    for (const Facet &facet : polytopes.cells[c])
      pieces.union_set(first_user.try_emplace(sorted(facet.vertices), c).first->second, c);
  for (std::size_t c = 1; c < polytopes.cells.size(); ++c)
    if (pieces.find_set(c) != pieces.find_set(std::size_t{0})) {
      const Vec centre = polytopes.centre(vertices_of(polytopes.cells[c]));
      throw MeshError(
          std::format("the part around ({:n:.6g}) shares no face with the rest of the mesh; "
                      "join shapes that touch with Gmsh's BooleanFragments or Coherence",
                      std::span(centre).first(polytopes.dim)));
    }
}

/// The cells with straight edges, whatever their midpoints.
Polytopes straight_cells(const MeshedDomain &domain) {
  Polytopes result{static_cast<unsigned>(domain.vertices[0].size()), {}, {}, {}};
  result.vertices = std::vector<Vec>(domain.vertices.begin(), domain.vertices.end());
  result.is_periodic = !domain.seams.empty();
  for (const Vertices &corners : domain.cells)
    result.cells.push_back(facets_of(result.dim, corners));
  mark_walls(domain, result);
  require_valid_cells(domain, result);
  require_one_piece(result);
  return result;
}

/// One for each cell in 3D, if any is curved or they `are_needed` anyway. Otherwise none.
std::vector<CurvedCell> curved_cells(const MeshedDomain &domain, const Polytopes &straight,
                                     bool are_needed) {
  std::vector<CurvedCell> shapes;
  if (straight.dim == 2 || (domain.midpoints.empty() && !are_needed))
    return shapes;
  for (const Vertices &corners : domain.cells)
    shapes.emplace_back(domain, corners);
  if (!are_needed && std::ranges::none_of(shapes, &CurvedCell::is_curved))
    shapes.clear();
  return shapes;
}

/// Cutting takes a facet to be flat, and would move a wall that is not.
bool has_twisted_wall(const Polytopes &polytopes) {
  for (const Polytope &cell : polytopes.cells)
    for (const Facet &facet : cell)
      if (facet.wall != no_wall && facet.vertices.size() == 4) {
        Triad edges;
        for (unsigned d = 0; d < 3; ++d)
          edges[d] = normalized(polytopes.vertices[facet.vertices[d + 1]] -
                                polytopes.vertices[facet.vertices[0]]);
        if (std::abs(edges.determinant()) > 1e-9)
          return true;
      }
  return false;
}

} // namespace

Box box_around(const MeshedDomain &domain) {
  Box box(domain.vertices[0].size(), Interval::empty());
  const auto include = [&](const Point &point) {
    for (std::size_t d = 0; d < box.size(); ++d)
      box[d].include(point[d]);
  };
  std::ranges::for_each(domain.vertices, include);
  // A parabola lies within the triangle of its ends and its control point.
  for (const auto &[edge, midpoint] : domain.midpoints) {
    Point control = midpoint;
    for (std::size_t d = 0; d < box.size(); ++d)
      control[d] +=
          midpoint[d] - (domain.vertices[edge.first][d] + domain.vertices[edge.second][d]) / 2;
    include(control);
  }
  return box;
}

std::vector<Vertices> outer_facets(const MeshedDomain &domain) {
  std::map<Vertices, Vertices> lone;
  for (const Vertices &corners : domain.cells)
    for (const Facet &facet : facets_of(domain.vertices[0].size(), corners))
      if (const auto [entry, is_new] = lone.try_emplace(sorted(facet.vertices), facet.vertices);
          !is_new)
        lone.erase(entry);
  return {std::from_range, std::views::values(lone)};
}

std::vector<PeriodicWalls> periodic_walls(const MeshedDomain &domain) {
  std::vector<PeriodicWalls> all;
  for (const MeshedDomain::Seam &seam : domain.seams) {
    const int wall = domain.boundaries.size() + 1 + 2 * all.size();
    all.push_back({wall, wall + 1, Vec(seam.shift)});
  }
  return all;
}

Polytopes polytopes_of(const MeshedDomain &domain) {
  Polytopes result = straight_cells(domain);
  for (const auto &[edge, midpoint] : domain.midpoints)
    if (result.dim == 2 && is_curved_edge(domain, edge.first, edge.second))
      result.curved_edges[edge] =
          onto_parabola(result.vertices[edge.first], result.vertices[edge.second], Vec(midpoint));

  const auto shapes = curved_cells(domain, result, has_twisted_wall(result));
  if (shapes.empty())
    return result;
  std::vector<Polytope> tetrahedra;
  Polytopes parts{3, result.vertices, {}, {}, {}, result.is_periodic};
  for (std::size_t c = 0; c < shapes.size(); ++c) {
    parts.cells = {result.cells[c]};
    parts.triangulate();
    for (const Polytope &part : parts.cells) {
      if (shapes[c].is_curved() || parts.cells.size() > 1)
        result.bendings[tetrahedra.size()] = shapes[c].bending_within(domain, vertices_of(part));
      tetrahedra.push_back(part);
    }
  }
  result.cells = std::move(tetrahedra);
  return result;
}

std::optional<Mesh> tensor_product_mesh(const MeshedDomain &domain) {
  const std::size_t dim = domain.vertices[0].size();
  const auto is_simplex = [&](const Vertices &cell) { return cell.size() == dim + 1; };
  const auto is_curved = [&](const auto &entry) {
    return is_curved_edge(domain, entry.first.first, entry.first.second);
  };
  if (std::ranges::any_of(domain.cells, is_simplex) ||
      (dim == 2 && std::ranges::any_of(domain.midpoints, is_curved)))
    return std::nullopt;
  const Polytopes polytopes = straight_cells(domain);
  const auto shapes = curved_cells(domain, polytopes, false);
  Mesh mesh{polytopes.dim, {}, {}, static_cast<unsigned>(domain.vertices.size()), 1e-12};
  for (std::size_t c = 0; c < domain.cells.size(); ++c) {
    auto [cell, patch] = tensor_product_cell(polytopes, domain.cells[c], polytopes.cells[c]);
    if (!shapes.empty() && shapes[c].is_curved())
      shapes[c].bend_whole(patch, cell.vertices);
    cell.patch = c;
    mesh.cells.push_back(cell);
    mesh.patches.push_back(std::move(patch));
  }
  return mesh;
}

} // namespace rhoflow
