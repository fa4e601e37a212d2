#include "meshes/curved_cells.h"

#include "meshes/polytopes.h"

namespace rhoflow {
namespace {

/// Departures below this share of a cell's size are the mesh generator's round-off.
constexpr double least_departure = 1e-9;

std::optional<Vec> midpoint_of(const MeshedDomain &domain, unsigned a, unsigned b) {
  const auto found = domain.midpoints.find(std::minmax(a, b));
  return found == domain.midpoints.end() ? std::nullopt : std::optional(Vec(found->second));
}

/// The weight of the node at `other` in the blend that fills an edge, a face or the cube from its
/// boundary. Both are places of the 3 × 3 × 3 lattice.
double blending_weight(const std::array<unsigned, 3> &place, const std::array<unsigned, 3> &other) {
  double weight = place == other ? 0 : -1;
  for (unsigned d = 0; d < 3; ++d)
    if (other[d] != place[d])
      weight *= place[d] == 1 ? -0.5 : 0;
  return weight;
}

void attach(const Triquadratic &shape, const std::array<Vec, 8> &reference_corners, Patch &patch) {
  patch.bend = std::make_shared<const Patch::Bend>(Patch::Bend{reference_corners, shape});
  for (unsigned corner = 0; corner < 8; ++corner)
    patch.corners[corner] = shape.map(reference_corners[corner]).position;
}

} // namespace

bool is_curved_edge(const MeshedDomain &domain, unsigned a, unsigned b) {
  const auto midpoint = midpoint_of(domain, a, b);
  const Vec start(domain.vertices[a]);
  const Vec chord = Vec(domain.vertices[b]) - start;
  return midpoint && norm(cross(chord, *midpoint - start)) > least_departure * dot(chord, chord);
}

bool is_folded(const MeshedDomain &domain, const MeshedDomain::Vertices &corners) {
  if (domain.vertices[0].size() == 3) {
    const CurvedCell cell(domain, corners);
    return cell.is_curved() && cell.jacobians().contains(0);
  }
  // A plane cell is the base of a solid one.
  const unsigned n = corners.size();
  MeshedDomain solid;
  MeshedDomain::Vertices solid_corners;
  for (unsigned k = 0; k < (n == 3 ? 4 : 8); ++k) {
    const Point &below = domain.vertices[corners[k % n]];
    solid.vertices.push_back({below[0], below[1], k < n ? 0.0 : 1.0});
    solid_corners.push_back(k);
    if (k < n && is_curved_edge(domain, corners[k], corners[(k + 1) % n]))
      solid.midpoints[edge_between(k, (k + 1) % n)] =
          domain.midpoints.at(edge_between(corners[k], corners[(k + 1) % n]));
  }
  if (solid.midpoints.empty())
    return false;
  // Where two sides continue one smooth wall, the Jacobian is nearly zero, with either sign.
  const Interval range = CurvedCell(solid, solid_corners).jacobians(true);
  return std::min(-range.lower, range.upper) > 0.05 * range.width();
}

bool strays_from(const Mesh &mesh, const std::vector<Plane> &planes) {
  for (const Patch &patch : mesh.patches)
    for (std::size_t k = 0; patch.bend && k < planes.size(); ++k) {
      Interval distances = Interval::empty();
      for (unsigned node = 0; node < 27; ++node) {
        const auto [x, y, z] = lattice_place(node, 3);
        distances.include(planes[k].distance(patch.map(3, 0.5 * Vec(x, y, z)).position));
      }
      if (std::min(-distances.lower, distances.upper) > mesh.fuzz * distances.width())
        return true;
    }
  return false;
}

CurvedCell::CurvedCell(const MeshedDomain &domain, const MeshedDomain::Vertices &corners)
    : corners(corners) {
  if (corners.size() == 4)
    shape_tetrahedron(domain);
  else
    shape_hexahedron(domain);
}

void CurvedCell::shape_tetrahedron(const MeshedDomain &domain) {
  for (unsigned node = 0; node < shape.nodes.size(); ++node) {
    const auto [i, j, k] = lattice_place(node, 3);
    const std::array shares{1 - (i + j + k) / 2.0, i / 2.0, j / 2.0, k / 2.0};
    for (unsigned a = 0; a < 4; ++a) {
      const Vec start(domain.vertices[corners[a]]);
      shape.nodes[node] += shares[a] * start;
      for (unsigned b = 0; b < a; ++b)
        if (is_curved_edge(domain, corners[a], corners[b])) {
          const Vec rise = *midpoint_of(domain, corners[a], corners[b]) -
                           between(start, Vec(domain.vertices[corners[b]]), 0.5);
          shape.nodes[node] += 4 * shares[a] * shares[b] * rise;
          has_departure = true;
        }
    }
  }
}

void CurvedCell::shape_hexahedron(const MeshedDomain &domain) {
  Cell cube;
  for (unsigned corner = 0; corner < 8; ++corner)
    cube.vertices[corner] = corners[gmsh_corner[corner]];
  for (int n_spanned = 0; n_spanned <= 3; ++n_spanned)
    for (unsigned node = 0; node < shape.nodes.size(); ++node) {
      const auto place = lattice_place(node, 3);
      if (std::ranges::count(place, 1) != n_spanned)
        continue;
      const EntityKey ends = entity_key(3, cube, place);
      Vec blend = n_spanned == 0 ? Vec(domain.vertices[ends[0]]) : Vec();
      for (unsigned other = 0; other < shape.nodes.size(); ++other)
        blend += blending_weight(place, lattice_place(other, 3)) * shape.nodes[other];

      std::optional<Vec> given;
      if (n_spanned == 1 && is_curved_edge(domain, ends[0], ends[1]))
        given = midpoint_of(domain, ends[0], ends[1]);
      for (unsigned pair = 0; pair < 16 && n_spanned == 2; ++pair) {
        const unsigned a = ends[pair / 4];
        const unsigned b = ends[pair % 4];
        const Vec span = reference_of(a) - reference_of(b);
        const auto centre = dot(span, span) == 2 ? midpoint_of(domain, a, b) : std::nullopt;
        if (centre &&
            norm(*centre - blend) > least_departure * norm(blend - Vec(domain.vertices[a])))
          given = centre;
      }
      shape.nodes[node] = given.value_or(blend);
      has_departure = has_departure || given;
    }
}

Vec CurvedCell::reference_of(unsigned vertex) const {
  const unsigned index = std::ranges::find(corners, vertex) - corners.begin();
  if (corners.size() == 4)
    return index == 0 ? Vec() : Vec::unit(index - 1);
  const auto [i, j, k] = lattice_place(gmsh_corner[index], 2);
  return Vec(i, j, k);
}

Interval CurvedCell::jacobians(bool on_base_only) const {
  constexpr unsigned n = 7;
  Interval volumes = Interval::empty();
  for (unsigned index = 0; index < n * n * (on_base_only ? 1 : n); ++index)
    if (const auto [i, j, k] = lattice_place(index, n); corners.size() == 8 || i + j + k < n)
      volumes.include(shape.map(1.0 / (n - 1) * Vec(i, j, k)).tangents.determinant());
  return volumes;
}

void CurvedCell::bend_whole(Patch &patch, const std::array<unsigned, 8> &vertices) const {
  std::array<Vec, 8> reference_corners;
  std::ranges::transform(vertices, reference_corners.begin(),
                         [&](unsigned vertex) { return reference_of(vertex); });
  attach(shape, reference_corners, patch);
}

std::function<void(Patch &)>
CurvedCell::bending_within(const MeshedDomain &domain,
                           const MeshedDomain::Vertices &tetrahedron) const {
  const Vec apex(domain.vertices[tetrahedron[0]]);
  const Vec reference_apex = reference_of(tetrahedron[0]);
  Triad edges;
  Triad reference_edges;
  for (unsigned d = 0; d < 3; ++d) {
    edges[d] = Vec(domain.vertices[tetrahedron[d + 1]]) - apex;
    reference_edges[d] = reference_of(tetrahedron[d + 1]) - reference_apex;
  }
  return [=, shape = shape, dual = edges.dual()](Patch &patch) {
    std::array<Vec, 8> reference_corners;
    std::ranges::transform(patch.corners, reference_corners.begin(), [&](const Vec &x) {
      return reference_apex + reference_edges.combine(dual.project(x - apex));
    });
    attach(shape, reference_corners, patch);
  };
}

} // namespace rhoflow
