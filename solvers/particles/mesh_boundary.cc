#include "solvers/particles/mesh_boundary.h"

namespace rhoflow {
namespace {

using Vertices = MeshedDomain::Vertices;

Triple cross_product(const Triple &a, const Triple &b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

Triple as_triple(const Point &point) {
  Triple triple{};
  std::ranges::copy(point, triple.begin());
  return triple;
}

Vertices sorted(Vertices vertices) {
  std::ranges::sort(vertices);
  return vertices;
}

/// Each with its corners in cyclic order.
std::vector<Vertices> faces_of(const Vertices &v, std::size_t dimension) {
  std::vector<Vertices> faces;
  if (dimension == 3 && v.size() == 8)
    faces = {{v[0], v[1], v[2], v[3]}, {v[4], v[5], v[6], v[7]}};
  for (std::size_t n = dimension == 2 ? v.size() : 4, i = 0; i < n; ++i) {
    const std::size_t j = (i + 1) % n;
    if (dimension == 2)
      faces.push_back({v[i], v[j]});
    else if (v.size() == 4)
      faces.push_back({v[i], v[j], v[(i + 2) % 4]});
    else
      faces.push_back({v[i], v[j], v[j + 4], v[i + 4]});
  }
  return faces;
}

/// A segment in the plane is given as a, b, a.
WallPiece flat_piece(const std::array<Triple, 3> &corners, bool is_segment, const Triple &inward,
                     std::optional<unsigned> exit) {
  const Triple first = shifted(corners[1], -1, corners[0]);
  const Triple second = is_segment ? Triple{0, 0, 1} : shifted(corners[2], -1, corners[0]);
  const Triple normal = cross_product(first, second);
  const double square = inner(normal, normal);
  WallPiece piece{corners[0],
                  shifted({}, std::copysign(1 / std::sqrt(square), inner(normal, inward)), normal),
                  {shifted({}, 1 / square, cross_product(second, normal)),
                   shifted({}, 1 / square, cross_product(normal, first))},
                  {Interval::empty(), Interval::empty(), Interval::empty()},
                  std::sqrt(square) / (is_segment ? 1 : 2),
                  exit};
  for (const Triple &corner : corners)
    for (unsigned axis = 0; axis < 3; ++axis)
      piece.bounds[axis].include(corner[axis]);
  return piece;
}

/// A face as a map from the unit segment, triangle or square, which may be quadratic or twisted.
class Face {
public:
  Face(const MeshedDomain &mesh, const Vertices &vertices) {
    const std::size_t n = vertices.size();
    for (const unsigned vertex : vertices)
      corners.push_back(as_triple(mesh.vertices[vertex]));
    const auto rise_between = [&](std::size_t a, std::size_t b, const Triple &otherwise) {
      const auto midpoint = mesh.midpoints.find(std::minmax(vertices[a], vertices[b]));
      return midpoint == mesh.midpoints.end() ? Triple{}
                                              : shifted(as_triple(midpoint->second), -1, otherwise);
    };
    for (std::size_t i = 0; i < (n == 2 ? 1 : n); ++i)
      rises[i] = rise_between(i, (i + 1) % n,
                              shifted(shifted({}, 0.5, corners[i]), 0.5, corners[(i + 1) % n]));
    for (std::size_t i = 0; i < 2 && n == 4; ++i)
      rises[4] = shifted(rises[4], 1, rise_between(i, i + 2, at(0.5, 0.5)));

    const double twist =
        n < 4
            ? 0
            : flat_piece({corners[0], corners[1], corners[2]}, false, {}, {}).height_of(corners[3]);
    double departure = twist * twist;
    for (const Triple &rise : rises)
      departure += inner(rise, rise);
    const Triple edge = shifted(corners[1], -1, corners[0]);
    is_curved = departure > 1e-12 * inner(edge, edge);
  }

  /// `centre` is that of the face's cell.
  void cut(const Triple &centre, std::optional<unsigned> exit,
           std::vector<WallPiece> &pieces) const {
    const bool is_segment = corners.size() == 2;
    const Triple inward = flat_piece({corners[0], corners[1], corners.back()}, is_segment,
                                     shifted(centre, -1, corners[0]), exit)
                              .inward;
    const int n = is_curved ? (is_segment ? 16 : 6) : 1;
    const auto node = [&](int i, int j) { return at(1.0 * i / n, 1.0 * j / n); };
    for (int i = 0; i < n && is_segment; ++i)
      pieces.push_back(flat_piece({node(i, 0), node(i + 1, 0), node(i, 0)}, true, inward, exit));
    for (int i = 0; i < n && !is_segment; ++i)
      for (int j = 0; j < (corners.size() == 4 ? n : n - i); ++j) {
        pieces.push_back(
            flat_piece({node(i, j), node(i + 1, j), node(i, j + 1)}, false, inward, exit));
        if (corners.size() == 4 || i + j + 1 < n)
          pieces.push_back(flat_piece({node(i + 1, j + 1), node(i + 1, j), node(i, j + 1)}, false,
                                      inward, exit));
      }
  }

private:
  Triple at(double u, double v) const {
    const std::array<double, 4> shares =
        corners.size() == 4 ? std::array{(1 - u) * (1 - v), u * (1 - v), u * v, (1 - u) * v}
                            : std::array{1 - u - v, u, v, 0.0};
    const double arch_u = 4 * u * (1 - u);
    const double arch_v = 4 * v * (1 - v);
    const std::array<double, 5> arches =
        corners.size() == 4 ? std::array{arch_u * (1 - v), arch_v * u, arch_u * v, arch_v * (1 - u),
                                         arch_u * arch_v}
                            : std::array{4 * shares[0] * u, 4 * u * v, 4 * v * shares[0], 0.0, 0.0};
    Triple point{};
    for (std::size_t i = 0; i < rises.size(); ++i)
      point = shifted(point, arches[i], rises[i]);
    for (std::size_t i = 0; i < corners.size(); ++i)
      point = shifted(point, shares[i], corners[i]);
    return point;
  }

  std::vector<Triple> corners;
  std::array<Triple, 5> rises{}; ///< Of each edge's middle from its chord's, then of a square's.
  bool is_curved = false;
};

} // namespace

bool WallPiece::covers(const Triple &point) const {
  constexpr double margin = 1e-8;
  const Triple offset = shifted(point, -1, corner);
  const double u = inner(offset, duals[0]);
  const double v = inner(offset, duals[1]);
  return u >= -margin && v >= -margin && u + v <= 1 + margin;
}

std::vector<WallPiece> wall_pieces(const MeshedDomain &mesh) {
  std::map<Vertices, std::pair<Vertices, const Vertices *>> lone_faces;
  for (const Vertices &cell : mesh.cells)
    for (const Vertices &face : faces_of(cell, mesh.vertices[0].size()))
      if (const auto [entry, is_new] = lone_faces.try_emplace(sorted(face), face, &cell); !is_new)
        lone_faces.erase(entry);

  std::map<Vertices, unsigned> exits;
  for (unsigned n_exits = 0; const MeshedDomain::Boundary &boundary : mesh.boundaries) {
    for (std::size_t k = 0; k < boundary.facets.size() && boundary.absorbs; ++k)
      exits[sorted(boundary.facets[k])] = n_exits;
    n_exits += boundary.absorbs;
  }

  std::map<Vertices, Triple> jumps;
  for (const MeshedDomain::Seam &seam : mesh.seams)
    for (const auto &[facet, image] : seam.facets) {
      jumps[sorted(facet)] = as_triple(seam.shift);
      jumps[sorted(image)] = shifted({}, -1, as_triple(seam.shift));
      // Curved twins are cut into the same flat pieces, so that no gap opens between them.
      lone_faces.at(sorted(facet)).first = facet;
      lone_faces.at(sorted(image)).first = image;
    }

  std::vector<WallPiece> pieces;
  for (const auto &[key, lone] : lone_faces) {
    Triple centre{};
    for (const unsigned vertex : *lone.second)
      centre = shifted(centre, 1.0 / lone.second->size(), as_triple(mesh.vertices[vertex]));
    const auto exit = exits.find(key);
    const std::size_t first = pieces.size();
    Face(mesh, lone.first)
        .cut(centre, exit == exits.end() ? std::nullopt : std::optional(exit->second), pieces);
    if (const auto jump = jumps.find(key); jump != jumps.end())
      for (WallPiece &piece : std::span(pieces).subspan(first))
        piece.jump = jump->second;
  }
  return pieces;
}

} // namespace rhoflow
