#include "meshes/fitted_mesh.h"
#include "solvers/fokker_planck/space.h"
#include "solvers/io/gmsh_reader.h"
#include "solvers/io/text.h"
#include "solvers/particles/mesh_boundary.h"
#include "solvers/problem/input_error.h"
#include "tests/fokker_planck/problems.h"

#include <gmsh.h>
#include <gtest/gtest.h>

#include <numeric>
#include <regex>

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

/// Saves a unit ball of tetrahedra, or a unit cylinder of hexahedra, whose curved wall is a group.
/// Returns the volume of the elements by Gmsh's own shape functions.
double write_round_body(const std::filesystem::path &path, const Flavour &flavour,
                        bool is_complete) {
  namespace model = gmsh::model;
  gmsh::initialize(0, nullptr, false);
  gmsh::option::setNumber("General.Terminal", 0);
  if (flavour.is_recombined) {
    gmsh::vectorpair made;
    model::occ::extrude({{2, model::occ::addDisk(0, 0, 0, 1, 1)}}, 0, 0, 1, made, {1}, {}, true);
  } else
    model::occ::addSphere(0, 0, 0, 1);
  model::occ::synchronize();
  model::addPhysicalGroup(2, {flavour.is_recombined ? 2 : 1});
  model::addPhysicalGroup(3, {1});
  gmsh::option::setNumber("Mesh.RecombineAll", flavour.is_recombined ? 1 : 0);
  gmsh::option::setNumber("Mesh.MeshSizeMin", 0.8);
  gmsh::option::setNumber("Mesh.MeshSizeMax", 0.8);
  gmsh::option::setNumber("Mesh.ElementOrder", flavour.order);
  gmsh::option::setNumber("Mesh.SecondOrderIncomplete", is_complete ? 0 : 1);
  gmsh::option::setNumber("Mesh.MshFileVersion", flavour.version);
  gmsh::option::setNumber("Mesh.Binary", flavour.is_binary ? 1 : 0);
  model::mesh::generate(3);
  gmsh::write(path.string());

  std::vector<int> types;
  model::mesh::getElementTypes(types, 3);
  std::vector<double> places, weights, jacobians, determinants, points;
  model::mesh::getIntegrationPoints(types.at(0), "Gauss8", places, weights);
  model::mesh::getJacobians(types[0], places, jacobians, determinants, points);
  gmsh::finalize();
  double volume = 0;
  for (std::size_t i = 0; i < determinants.size(); ++i)
    volume += std::abs(determinants[i]) * weights[i % weights.size()];
  return volume;
}

double volume_of(const Mesh &mesh) {
  const conforming::Space space(mesh, 7);
  return std::reduce(space.weights.begin(), space.weights.end());
}

Formula oblique_kink() {
  return Formula::apply(Operation::abs, {Formula::variable(0) + 0.4 * Formula::variable(2) - 0.3});
}

TEST(GmshReader, CurvedCellsKeepTheirVolumeHoweverTheyAreCut) {
  const Scratch scratch;
  for (unsigned k = 0; k < 4; ++k) {
    SCOPED_TRACE(k);
    const double volume = write_round_body(
        scratch / "body.msh", {3, k % 2 == 1, 2, k < 2 ? 4.1 : 2.2, k % 3 == 0}, k < 2);
    const MeshedDomain domain = read_gmsh(scratch / "body.msh", 3);
    EXPECT_NEAR(volume_of(FittedMesh({}, domain).mesh()), volume, 1e-9);
    EXPECT_NEAR(volume_of(FittedMesh({oblique_kink()}, domain).mesh()), volume, 1e-9);
    double enclosed = 0;
    for (const WallPiece &piece : wall_pieces(domain))
      enclosed += piece.height_of({}) * piece.size / 3;
    EXPECT_NEAR(enclosed, volume, 0.01 * volume); // Flat cells would lack a tenth or more.
  }
}

TEST(GmshReader, TwistedAndBulgingFacesKeepTheirVolume) {
  MeshedDomain cube{
      {{0, 0, 0}, {1, 0, 0}, {1, 1, 0}, {0, 1, 0}, {0, 0, 1}, {1, 0, 1}, {1, 1, 1.4}, {0, 1, 1}},
      {{0, 1, 2, 3, 4, 5, 6, 7}},
      {},
      {}};
  EXPECT_NEAR(volume_of(FittedMesh({oblique_kink()}, cube).mesh()), 1.1, 1e-12);
  cube.midpoints[{0, 2}] = {0.5, 0.5, -0.09};
  for (const Formula &formula : {Formula(0), oblique_kink()})
    EXPECT_NEAR(volume_of(FittedMesh({formula}, cube).mesh()), 1.1 + 0.09 * 4 / 9, 1e-12);
  cube.midpoints[{0, 2}] = {0.5, 0.5, 2};
  EXPECT_THROW(FittedMesh({}, cube), MeshError);
}

TEST(GmshReader, SolvesInRoundBodies) {
  const Scratch scratch;
  const std::string mesh = "Mesh file=" + (scratch / "body.msh").string();
  write_round_body(scratch / "body.msh", {3, true, 2, 4.1, true}, true);
  const Results escape = solve_with({"Variables=x, y, z", mesh, "Absorbing=1", "Formula=1",
                                     "Temperature=1", "Eigenvalues=1", "Tolerance=1e-3"});
  // The parabolas themselves enclose 0.1% less than the circle, and chords would enclose 10% less.
  EXPECT_NEAR(escape.find("eigenvalue_1", infinity)->value, 5.7832, 0.01);
  EXPECT_NEAR(escape.find("mean_exit_time", infinity)->value, 1.0 / 8, 2e-4);
}

TEST(GmshReader, CountsAKinkThatBendingMovesInTheError) {
  // The roof is z = 1 + 0.8 x (1 - x), and the kink at z = 0.5 does not follow it.
  FokkerPlanckProblem problem = problem_with(
      {"Variables=x, y, z", "Lower corner=0, 0, 0", "Upper corner=1, 1, 1.4", "Formula=1",
       "Temperature=1", "Potential=2*abs(z - 0.5)", "Averages=above: z > 0.5", "Tolerance=1e-3"});
  problem.mesh = {
      {{0, 0, 0}, {1, 0, 0}, {1, 1, 0}, {0, 1, 0}, {0, 0, 1}, {1, 0, 1}, {1, 1, 1}, {0, 1, 1}},
      {{0, 1, 2, 3, 4, 5, 6, 7}},
      {},
      {{{4, 5}, {0.5, 0, 1.2}}, {{6, 7}, {0.5, 1, 1.2}}}};
  Observer silent;
  // The mean over x of exp(-1.6 x (1 - x)).
  double roof = 0;
  for (int i = 0; i < 10'000; ++i)
    roof += std::exp(-1.6e-8 * (i + 0.5) * (9999.5 - i)) / 10'000;
  const double above = 1 - std::exp(-1) * roof;
  EXPECT_TRUE(is_right(solve_fokker_planck(problem, silent), "above", infinity,
                       above / (above + 1 - std::exp(-1))));
}

TEST(GmshReader, TakesAnyNameAndRunsNoScript) {
  const Scratch scratch;
  const std::string whole = read_text_file(source_path("meshes/samples/two_rooms.msh"));
  const MeshedDomain clean = read_gmsh(source_path("meshes/samples/two_rooms.msh"), 2);
  scratch.write("pièce 1.stl.opt", "Printf(\"ran\") > \"" + (scratch / "ran").string() + "\";\n");
  const std::string windows = "\xEF\xBB\xBF" + std::regex_replace(whole, std::regex("\n"), "\r\n");
  const MeshedDomain read = read_gmsh(scratch.write("pièce 1.stl", windows), 2);
  EXPECT_EQ(read.vertices, clean.vertices);
  EXPECT_EQ(read.cells, clean.cells);
  EXPECT_EQ(read.boundaries.at(0).name, "east door");
  EXPECT_FALSE(std::filesystem::exists(scratch / "ran"));
}

TEST(GmshReader, RefusesFoldedAndUnjoinedCells) {
  const MeshedDomain folded{{{0, 0}, {1, 0}, {0, 1}}, {{0, 1, 2}}, {}, {{{0, 1}, {0.5, 0.7}}}};
  EXPECT_THROW(FittedMesh({}, folded), MeshError);
  const MeshedDomain unjoined{
      {{0, 0}, {1, 0}, {0, 1}, {1, 0}, {1, 1}, {0, 1}}, {{0, 1, 2}, {3, 4, 5}}, {}, {}};
  EXPECT_THROW(FittedMesh({}, unjoined), MeshError);
}

TEST(GmshReader, RefusesBrokenFiles) {
  const Scratch scratch;
  const std::string whole = read_text_file(source_path("meshes/samples/two_rooms.msh"));
  EXPECT_THROW(read_gmsh(scratch.write("short.msh", whole.substr(0, whole.size() / 2)), 2),
               InputError);
  // Too low a count of nodes makes Gmsh write past the end of an array.
  const std::string miscounted =
      std::regex_replace(whole, std::regex(R"((\$Nodes\n\d+) \d+)"), "$1 20");
  EXPECT_THROW(read_gmsh(scratch.write("miscounted.msh", miscounted), 2), InputError);
  EXPECT_THROW(read_gmsh(source_path("meshes"), 2), InputError);
  EXPECT_THROW(read_gmsh(source_path("meshes/samples/disc.geo"), 2), InputError);
  EXPECT_THROW(read_gmsh(source_path("meshes/samples/wedge.msh"), 2), InputError);
  MeshedDomain folded = read_gmsh(source_path("meshes/samples/disc.msh"), 2);
  folded.vertices[folded.cells[0][0]][0] += 3;
  EXPECT_THROW(FittedMesh({}, folded), MeshError);
}

} // namespace
} // namespace rhoflow::testing
