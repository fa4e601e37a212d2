#include "meshes/fitted_mesh.h"
#include "solvers/fokker_planck/space.h"
#include "solvers/io/gmsh_reader.h"
#include "solvers/io/text.h"
#include "solvers/problem/input_error.h"
#include "tests/support/files.h"

#include <gmsh.h>
#include <gtest/gtest.h>

#include <numeric>

namespace rhoflow::testing {
namespace {

struct Flavour {
  unsigned dim;
  bool is_recombined;
  int order;
  double version;
  bool is_binary;
};

/// A box of 2 by 1 (by 1), whose side x = 0 is a physical group with no name.
void write_box(const std::filesystem::path &path, const Flavour &flavour) {
  gmsh::initialize(0, nullptr, false);
  gmsh::option::setNumber("General.Terminal", 0);
  const int dim = flavour.dim;
  const int body = dim == 2 ? gmsh::model::occ::addRectangle(0, 0, 0, 2, 1)
                            : gmsh::model::occ::addBox(0, 0, 0, 2, 1, 1);
  gmsh::model::occ::synchronize();
  gmsh::vectorpair side;
  gmsh::model::getEntitiesInBoundingBox(-0.1, -0.1, -0.1, 0.1, 1.1, 1.1, side, dim - 1);
  gmsh::model::addPhysicalGroup(dim - 1, {side[0].second}, 7);
  gmsh::model::addPhysicalGroup(dim, {body});
  gmsh::option::setNumber("Mesh.MeshSizeMin", 0.6);
  gmsh::option::setNumber("Mesh.SubdivisionAlgorithm", flavour.is_recombined ? dim - 1 : 0);
  gmsh::option::setNumber("Mesh.ElementOrder", flavour.order);
  gmsh::option::setNumber("Mesh.MshFileVersion", flavour.version);
  gmsh::option::setNumber("Mesh.Binary", flavour.is_binary ? 1 : 0);
  gmsh::model::mesh::generate(dim);
  gmsh::write(path.string());
  gmsh::finalize();
}

TEST(GmshReader, ReadsEveryFormatShapeAndOrder) {
  const Scratch scratch;
  for (unsigned k = 0; k < 16; ++k) {
    SCOPED_TRACE(k);
    const Flavour flavour{2 + k % 2, (k & 2) != 0, (k & 4) != 0 ? 2 : 1, (k & 8) != 0 ? 4.1 : 2.2,
                          k % 3 == 0};
    write_box(scratch / "box.msh", flavour);
    MeshedDomain domain = read_gmsh(scratch / "box.msh", flavour.dim);
    ASSERT_EQ(domain.boundaries.size(), 1U);
    EXPECT_EQ(domain.boundaries[0].name, "7");
    domain.boundaries[0].absorbs = true;
    const Formula kink =
        Formula::apply(Operation::abs, {Formula::variable(0) + Formula::variable(1) - 0.77});
    const conforming::Space space(FittedMesh({k % 5 == 0 ? kink : 0}, domain).mesh(), 3);
    EXPECT_NEAR(std::reduce(space.weights.begin(), space.weights.end()), 2, 1e-8);
    double area = 0;
    space.for_each_wall_face([&](std::size_t cell, unsigned face, int wall) {
      for (const auto &point : space.face_points(cell, face))
        area += wall == 0 ? norm(point.area) : 0;
    });
    EXPECT_NEAR(area, 1, 1e-8);
  }
}

TEST(GmshReader, RefusesBrokenFiles) {
  const Scratch scratch;
  const std::string whole = read_text_file(source_path("meshes/samples/two_rooms.msh"));
  EXPECT_THROW(read_gmsh(scratch.write("short.msh", whole.substr(0, whole.size() / 2)), 2),
               InputError);
  EXPECT_THROW(read_gmsh(source_path("meshes/samples/disc.geo"), 2), InputError);
  EXPECT_THROW(read_gmsh(source_path("meshes/samples/wedge.msh"), 2), InputError);
  MeshedDomain folded = read_gmsh(source_path("meshes/samples/disc.msh"), 2);
  folded.vertices[folded.cells[0][0]][0] += 3;
  EXPECT_THROW(FittedMesh({}, folded), MeshError);
}

} // namespace
} // namespace rhoflow::testing
