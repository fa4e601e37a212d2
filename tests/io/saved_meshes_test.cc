#include "meshes/fitted_mesh.h"
#include "solvers/fokker_planck/space.h"
#include "solvers/io/text_table.h"
#include "solvers/particles/langevin_check.h"
#include "tests/fokker_planck/problems.h"

#include <boost/algorithm/string/replace.hpp>
#include <boost/property_tree/xml_parser.hpp>
#include <gmsh.h>

#include <format>
#include <numbers>
#include <numeric>
#include <random>

namespace rhoflow::testing {
namespace {

using std::numbers::pi;
using Texts = std::vector<std::string>;

/// Its sides 1 to 4 are the bottom, the right, the top and the left. The right lies `slant` higher.
std::string parallelogram(double slant = 0) {
  return std::format("Point(1)={{0,0,0,0.6}}; Point(2)={{1,{0},0,0.6}};"
                     "Point(3)={{1,1+{0},0,0.6}}; Point(4)={{0,1,0,0.6}};"
                     "Line(1)={{1,2}}; Line(2)={{2,3}}; Line(3)={{4,3}}; Line(4)={{1,4}};"
                     "Curve Loop(1)={{1,2,-3,-4}}; Plane Surface(1)={{1}};"
                     "Physical Surface(\"all\",1)={{1}}; Physical Curve(\"left\",1)={{4}};",
                     slant);
}

/// Its faces 1 to 6 are x = 0, x = 1, y = 0 and so on.
const std::string unit_cube = "SetFactory(\"OpenCASCADE\"); Box(1)={0,0,0,1,1,1};"
                              "Mesh.MeshSizeMin=2; Physical Volume(\"all\",1)={1};"
                              "Physical Surface(\"left\",1)={1};";
const std::string top_is_bottom = "Periodic Curve{3}={1} Translate{0,1,0};"
                                  "Physical Curve(\"ends\")={1,3};";

class SavedMeshes : public ::testing::Test {
protected:
  /// Has Gmsh mesh a script and save it.
  void save(const std::string &script, int dim = 2, int n_partitions = 0) {
    variables = dim == 2 ? "Variables=x, y" : "Variables=x, y, z";
    gmsh::initialize(0, nullptr, false);
    gmsh::option::setNumber("General.Terminal", 0);
    gmsh::open(scratch.write("shape.geo", script + '\n').string());
    gmsh::model::mesh::generate(dim);
    if (n_partitions > 0)
      gmsh::model::mesh::partition(n_partitions);
    gmsh::write(path.string());
    gmsh::finalize();
  }

  Texts with_mesh(Texts assignments) const {
    assignments.insert(assignments.begin(), {variables, "Mesh file=" + path.string(), "Formula=1",
                                             "Temperature=1", "Tolerance=1e-4"});
    return assignments;
  }
  Results solve(const Texts &assignments) const { return solve_with(with_mesh(assignments)); }
  std::string refusal(const Texts &assignments = {}) const {
    try {
      solve(assignments);
    } catch (const InputError &error) {
      return error.what();
    }
    return "no refusal";
  }
  /// Only x = 0 absorbs, so the mean of x - x^2/2.
  void expect_exit_on_the_left() const {
    EXPECT_TRUE(is_right(solve({"Absorbing=left"}), "mean_exit_time", infinity, 1.0 / 3));
  }

  const Scratch scratch;
  std::filesystem::path path = scratch / "mesh.msh";
  std::string variables = "Variables=x, y";
};

const Texts formats{"Mesh.MshFileVersion=2.2;", "Mesh.MshFileVersion=2.2; Mesh.Binary=1;",
                    "Mesh.MshFileVersion=4.1;", "Mesh.MshFileVersion=4.1; Mesh.Binary=1;"};

TEST_F(SavedMeshes, TakeGroupsFromEachElementOfAConvertedFile) {
  const std::string text = "$Comments\nconverted\n$EndComments\n$MeshFormat\n2.2 0 8\n"
                           "$EndMeshFormat\n$PhysicalNames\n2\n1 1 \"left\"\n1 2 \"rest\"\n"
                           "$EndPhysicalNames\n$Nodes\n4\n1 0 0 0\n2 1 0 0\n3 1 1 0\n4 0 1 0\n"
                           "$EndNodes\n$Elements\n5\n1 1 2 2 E 1 2\n2 1 2 1 E 4 1\n3 1 2 0 E 2 3\n"
                           "4 2 4 0 E 1 2 1 2 3\n5 2 4 1 E 1 5 1 4 3\n$EndElements";
  for (const auto &[entity, line_end] : {std::pair{" 0 ", "\n"}, {" 1 ", "\r"}}) {
    scratch.write("mesh.msh", boost::replace_all_copy(boost::replace_all_copy(text, " E ", entity),
                                                      "\n", line_end));
    expect_exit_on_the_left();
  }
}

TEST_F(SavedMeshes, AreWholeInPartitionsAndRefusedInPieces) {
  for (const std::string &format : formats) {
    SCOPED_TRACE(format);
    const std::string script = parallelogram() + format + "Mesh.PartitionCreateGhostCells=1;";
    path = scratch / "mesh.msh";
    save(script, 2, 3);
    expect_exit_on_the_left();
    save(script + "Mesh.PartitionSplitMeshFiles=1;", 2, 2);
    for (const char *piece : {"mesh_1.msh", "mesh_2.msh"}) {
      path = scratch / piece;
      EXPECT_TRUE(refusal().contains("a piece of a split mesh")) << refusal();
    }
  }
}

TEST_F(SavedMeshes, MayListCellsAndFacesBothWaysRound) {
  for (const std::string &format : {formats[0], formats[2]}) {
    save(parallelogram() + format +
         "Physical Surface(\"back\")={-1}; Physical Curve(\"left\")+={-4}; Mesh.ElementOrder=2;");
    expect_exit_on_the_left();
    save(unit_cube + format + "Physical Volume(\"back\")={-1};", 3);
    expect_exit_on_the_left();
  }
}

TEST_F(SavedMeshes, KeepGroupsApart) {
  save(parallelogram() + "Physical Curve(\"Left\")={2}; Physical Curve(\"walls\")={1:4};"
                         "Physical Curve(\"a b\")={1}; Physical Curve(\"a_b\")={3};"
                         "Physical Curve(\"rate_a_b\")={2};");
  const Results right = solve({"Absorbing=Left", "Output times=1", "Formula=x < 0.5"});
  EXPECT_TRUE(right.find("exit_Left", 1));
  EXPECT_TRUE(refusal({"Absorbing=LEFT"}).contains("could be 'left' or 'Left'"));
  EXPECT_TRUE(refusal({"Absorbing=left, walls"}).contains("'left' and 'walls' overlap"));
  // From a start of 2y, the chance of leaving at the top is the mean of y.
  const Results both = solve({"Absorbing=a b, a_b", "Formula=y"});
  EXPECT_TRUE(is_right(both, "exit_a_b", infinity, 2.0 / 3));
  EXPECT_TRUE(is_right(both, "exit_a_b_2", infinity, 1.0 / 3));
  EXPECT_EQ(problem_with(with_mesh({"Absorbing=rate_a_b, a_b"})).mesh->boundaries.back().name,
            "rate_a_b 2");
}

TEST_F(SavedMeshes, KeepNamesAsText) {
  save(parallelogram() +
       "Physical Curve(\"in & <out>\")={1}; Physical Curve(\"=1), `T\xFCr\")={3};");
  scratch.write("case.prm", "set Problem = fokker-planck\nset Tolerance = 1e-2\n"
                            "set Output times = 0.1, 0.2, inf\nset Domain/Variables = x, y\n"
                            "set Domain/Mesh file = mesh.msh\nset Dynamics/Temperature = 1\n"
                            "set Domain/Absorbing = in & <out>, =1), `T\xFCr\n"
                            "set Initial density/Formula = 1\nset Particles/Count = 0\n");
  const ProgramRun run = scratch.run({"case.prm", "--output", "out", "--threads", "1"});
  ASSERT_EQ(run.status, 0) << run.output;
  const std::string results = read_text_file(scratch / "out/results.csv");
  EXPECT_TRUE(results.contains("\nexit_in_&_<out>,inf,0.")) << results;
  EXPECT_TRUE(results.contains("\n\"exit_=1),_`Tr\",inf,0.")) << results;
  EXPECT_FALSE(read_text_file(scratch / "out/report.html").contains("&_<out>"));

  boost::property_tree::ptree tree;
  read_xml((scratch / "out/solution/solution-0002.vtu").string(), tree);
  Texts arrays;
  for (const auto &array : tree.get_child("VTKFile.UnstructuredGrid.Piece.PointData"))
    arrays.push_back(array.second.get("<xmlattr>.Name", ""));
  EXPECT_TRUE(std::ranges::contains(arrays, "committor_in_&_<out>"));

  EXPECT_EQ(csv_cell("=A1,\"b\""), "\"'=A1,\"\"b\"\"\"");
  EXPECT_TRUE(latex_tabular({{"[a]<&"}}).contains("{[}a]\\texttt{\\symbol{60}}\\&"));
}

TEST_F(SavedMeshes, ArePeriodicInEveryFormat) {
  // The force only turns the density around the cylinder, so it stays uniform in y.
  for (const std::string &script :
       {formats[0], formats[1] + "Mesh.ElementOrder=2;", formats[2], formats[3],
        std::string("Transfinite Curve{1:4}=2; Transfinite Surface{1}; Recombine Surface{1};")}) {
    SCOPED_TRACE(script);
    save(parallelogram() + top_is_bottom + script, 2, script == formats[2] ? 2 : 0);
    const Results results = solve({"Force=0; 1", "Averages=my: y", "Eigenvalues=1"});
    EXPECT_TRUE(is_right(results, "my", infinity, 0.5));
    EXPECT_TRUE(is_right(results, "velocity_y", infinity, 1));
    EXPECT_TRUE(is_right(results, "eigenvalue_1", infinity, pi * pi));
  }
}

TEST_F(SavedMeshes, ArePeriodicAlongAnyShift) {
  save(parallelogram(0.3) + "Periodic Curve{2}={4} Translate{1,0.3,0};");
  // Along the channel, a tilt drives a current; it is no Gibbs state.
  const Results tilted = solve({"Potential=-x - 0.3*y", "Averages=mx: x"});
  EXPECT_TRUE(is_right(tilted, "mx", infinity, 0.5));
  EXPECT_TRUE(is_right(tilted, "velocity_x", infinity, 1));

  // A wave of the lattice is carried along, and decays at the rate |k|^2. The kinks in the other
  // averages cut the twin walls in different places.
  save(parallelogram(0.3) + top_is_bottom + "Periodic Curve{2}={4} Translate{1,0.3,0};");
  const Texts wave =
      with_mesh({"Formula=1 + cos(2*pi*(y - 0.3*x))", "Force=0; 5", "Output times=0.03",
                 "Averages=wave: sin(2*pi*(y - 0.3*x)); a: abs(x + y - 0.7); b: x^2 + y^2 < 1.3"});
  const double exact = std::exp(-4 * pi * pi * 1.09 * 0.03) * std::sin(2 * pi * 5 * 0.03) / 2;
  EXPECT_TRUE(is_right(solve_with(wave), "wave", 0.03, exact));
  Observer silent;
  const Results paths = langevin_check(problem_with(wave), silent, 4e8);
  const Estimate *const sampled = paths.find("wave", 0.03);
  ASSERT_TRUE(sampled);
  EXPECT_NEAR(sampled->value, exact, 4 * sampled->error);
  EXPECT_LT(sampled->error, 0.015);
}

TEST_F(SavedMeshes, KeepTheirAreaWhereverCurvedWallsAreCut) {
  // Both sides are the same arc, so the area is 1.
  save(boost::replace_all_copy(
           boost::replace_all_copy(parallelogram(), "Line(2)={2,3};",
                                   "Point(5)={-1,0.5,0}; Point(6)={0,0.5,0}; Circle(2)={2,6,3};"),
           "Line(4)={1,4};", "Circle(4)={1,5,4};") +
       "Periodic Curve{2}={4} Translate{1,0,0}; Mesh.ElementOrder=2;");
  MeshedDomain domain = *problem_with(with_mesh({})).mesh;
  const MeshedDomain walled{domain.vertices, domain.cells, {}, domain.midpoints};
  std::mt19937 random(3);
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (int trial = 0; trial < 60; ++trial) {
    const double slope = 3 * std::pow(uniform(random), 3);
    const Formula line =
        Formula::variable(1) + slope * Formula::variable(0) - 0.5 * (1 + uniform(random));
    const conforming::Space space(
        FittedMesh({Formula::apply(Operation::abs, {line})}, trial % 2 == 0 ? domain : walled)
            .mesh(),
        8);
    EXPECT_NEAR(std::reduce(space.weights.begin(), space.weights.end()), 1, 1e-8) << trial;
  }
}

TEST_F(SavedMeshes, ArePeriodicInThreeDimensions) {
  save(unit_cube + "Periodic Surface{4}={3} Translate{0,1,0};"
                   "Periodic Surface{6}={5} Translate{0,0,1};",
       3);
  const Results results = solve({"Force=0; 1; 2", "Averages=mz: z", "Degree=1", "Tolerance=1e-2"});
  EXPECT_TRUE(is_right(results, "mz", infinity, 0.5));

  EXPECT_TRUE(is_right(results, "velocity_z", infinity, 2));

  // However the cells are cut and triangulated, only the walls x = 0 and x = 1 are left.
  const Formula x = Formula::variable(0);
  const Formula y = Formula::variable(1);
  std::vector<Formula> kinks;
  for (const Formula &plane : {x - 0.5, x + y - 0.25, x + y - 1.25})
    kinks.push_back(Formula::apply(Operation::abs, {plane}));
  const conforming::Space space(FittedMesh(kinks, *problem_with(with_mesh({})).mesh).mesh(), 1);
  double area = 0;
  space.for_each_wall_face([&](std::size_t cell, unsigned face, int) {
    for (const auto &point : space.face_points(cell, face))
      area += norm(point.area);
  });
  EXPECT_NEAR(area, 2, 1e-9);
}

TEST_F(SavedMeshes, ArePeriodicWhereGmshListsNoTwins) {
  for (const std::string &format : formats) {
    save(unit_cube + format +
             "Transfinite Curve{:}=2; Transfinite Surface{:}; Recombine Surface{:};"
             "Transfinite Volume{1}; Periodic Surface{6}={5} Translate{0,0,1};"
             "Physical Surface(\"ends\")={5,6};",
         3);
    EXPECT_TRUE(
        is_right(solve({"Force=0; 0; 2", "Degree=1", "Tolerance=1e-2"}), "velocity_z", infinity, 2))
        << format;
  }
}

TEST_F(SavedMeshes, RefusePeriodicWallsThatCannotBeJoined) {
  save(parallelogram() + "Periodic Curve{4}={1} Rotate{{0,0,1},{0,0,0},Pi/2};");
  EXPECT_TRUE(refusal().contains("$Periodic pairs the curves 4 and 1 by a rotation")) << refusal();
  save(parallelogram() + "Periodic Curve{2}={4} Translate{1,0,0}; Physical Curve(\"right\")={2};");
  EXPECT_TRUE(refusal({"Absorbing=left"}).contains("$Periodic joins 'left'"));
  EXPECT_TRUE(is_right(solve({"Absorbing=left, right"}), "mean_exit_time", infinity, 1.0 / 12));
}

} // namespace
} // namespace rhoflow::testing
