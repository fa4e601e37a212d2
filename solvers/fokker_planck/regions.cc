#include "solvers/fokker_planck/regions.h"

#include "solvers/analysis/switches.h"

#include <unordered_map>

namespace rhoflow::conforming {

std::vector<unsigned> region_numbers(const Model &model, const Space &space, double time) {
  std::vector<Formula> sides;
  for (const Formula &formula : model.dynamics())
    for (const Switch &one : switching_functions(formula))
      sides.push_back(
          Formula::apply(one.at_integers ? Operation::floor : Operation::sign, {one.function}));
  Columns centres(space.dim);
  for (const Cell &cell : space.whole_mesh().cells)
    for (unsigned d = 0; d < space.dim; ++d)
      centres[d].push_back(space.mesh.map(cell, {0.5, 0.5, 0.5}).position[d]);
  const auto samples = Sampler(sides, keys::potential)(centres, time);
  std::map<std::vector<double>, unsigned> numbers;
  std::vector<unsigned> regions;
  for (std::size_t c = 0; c < centres[0].size(); ++c) {
    std::vector<double> pattern;
    pattern.reserve(samples.size());
    for (const Samples &side : samples)
      pattern.push_back(side[c]);
    regions.push_back(numbers.try_emplace(pattern, numbers.size() + 1).first->second);
  }
  return regions;
}

std::vector<SharedFace> faces_between(const Mesh &mesh, const std::vector<unsigned> &regions) {
  std::unordered_map<EntityKey, CellFace, EntityHash> first_user;
  std::vector<SharedFace> faces;
  for (std::size_t c = 0; c < mesh.cells.size(); ++c)
    for (unsigned face = 0; face < 2 * mesh.dim; ++face) {
      const CellFace own{c, face};
      const CellFace other =
          first_user.try_emplace(face_key(mesh.dim, mesh.cells[c], face), own).first->second;
      if (regions[other.cell] != regions[c])
        faces.push_back({other, own});
    }
  return faces;
}

Mesh cut_apart(Mesh mesh, const std::vector<unsigned> &regions) {
  for (const SharedFace &sides : faces_between(mesh, regions))
    for (const auto &[cell, face] : sides)
      mesh.cells[cell].walls[face] = cut_wall;
  std::map<std::pair<unsigned, unsigned>, unsigned> names;
  for (std::size_t c = 0; c < mesh.cells.size(); ++c)
    for (unsigned &vertex : std::span(mesh.cells[c].vertices).first(1U << mesh.dim))
      vertex = names.try_emplace({regions[c], vertex}, names.size()).first->second;
  mesh.n_vertices = names.size();
  return mesh;
}

} // namespace rhoflow::conforming
