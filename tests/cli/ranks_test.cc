#include "tests/support/program_cases.h"

namespace rhoflow::testing {
namespace {

namespace fs = std::filesystem;

class SharedRun : public ::testing::TestWithParam<ProgramCase> {};

TEST_P(SharedRun, AgreeWithOneProcess) {
  const Scratch scratch;
  const ProgramRun alone = scratch.run(GetParam().arguments("alone"));
  ASSERT_TRUE(alone.status == 0 || alone.status == 3) << alone.output;
  const auto expected = numbers_in(scratch / "alone");
  for (const unsigned n_ranks : {2, 3}) {
    const std::string folder = std::to_string(n_ranks);
    const ProgramRun run = scratch.run(GetParam().arguments(folder), on_ranks(n_ranks));
    ASSERT_EQ(run.status, alone.status) << run.output;
    const auto found = numbers_in(scratch / folder);
    ASSERT_EQ(found.size(), expected.size());
    for (const auto &[name, numbers] : expected) {
      const std::vector<double> &own = found.at(name);
      ASSERT_EQ(own.size(), numbers.size()) << name;
      // On a fixed mesh the error estimates are wide, and only round-off may differ.
      const double slack = GetParam().name.ends_with("FixedMesh") ? 1e-9 : numbers[1] + own[1];
      EXPECT_NEAR(own[0], numbers[0], slack + 1e-13) << name << " on " << n_ranks;
      if (numbers.size() > 2) {
        EXPECT_EQ(own[2], numbers[2]) << name << " on " << n_ranks;
      }
    }
  }
}

const std::string no_particles = "Particles/Count=0";

INSTANTIATE_TEST_SUITE_P(
    , SharedRun,
    ::testing::Values(
        ProgramCase{"GradientFlow", "lasso_2d", {"Particles/Count=2000"}},
        ProgramCase{"ExitsFixedMesh",
                    "two_rooms",
                    {no_particles, "Discretization/Cells=1", "Discretization/Degree=2"}},
        ProgramCase{"JumpingDiffusion",
                    "lasso_2d",
                    {no_particles, "Dynamics/Temperature=", "Tolerance=1e-4",
                     "Observables/Eigenvalues=0",
                     "Dynamics/Diffusion=0.5 + (x > 0); 0.5 + (x > 0)"}},
        ProgramCase{"DrivenIn3DFixedMesh",
                    "lasso_3d",
                    {no_particles, "Dynamics/Force=sin(t); 0; 0", "Observables/Eigenvalues=0",
                     "Output times=0.2", "Tolerance=1e-8", "Discretization/Cells=3",
                     "Discretization/Degree=2"}},
        ProgramCase{"Characteristics",
                    "tanh_3d",
                    {"Tolerance=1e-3", "Particles/Count=5", "Particles/Width=32"}},
        ProgramCase{"NoisyFixedMesh",
                    "noisy_bumps",
                    {no_particles, "Output times=1", "Discretization/Cells=7"}},
        ProgramCase{"VariancesFixedMesh",
                    "sine_bumps_variance",
                    {no_particles, "Output times=0.5, 1", "Discretization/Cells=7"}},
        ProgramCase{"ChainsFixedMesh",
                    "langevin_double_well",
                    {"Particles/Count=100", "Particles/Steps=2000", "Particles/Burn in=100"}}),
    [](const auto &one) { return one.param.name; });

TEST(Ranks, OneIsLikeNone) {
  const Scratch scratch;
  const ProgramCase one{"", "oblique_2d", {no_particles}};
  ASSERT_EQ(scratch.run(one.arguments("none")).status, 0);
  ASSERT_EQ(scratch.run(one.arguments("one"), on_ranks(1)).status, 0);
  EXPECT_EQ(numbers_in(scratch / "one"), numbers_in(scratch / "none"));
}

TEST(Ranks, WriteTheirOwnPieces) {
  const Scratch scratch;
  ASSERT_EQ(scratch.run(ProgramCase{"", "oblique_2d", {no_particles}}.arguments("out"), on_ranks(2))
                .status,
            0);
  EXPECT_NE(read_text_file(scratch / "out/solution.pvd").find("solution-0000.pvtu"),
            std::string::npos);
  const std::string index = read_text_file(scratch / "out/solution/solution-0000.pvtu");
  for (const std::string piece : {"solution-0000.0.vtu", "solution-0000.1.vtu"}) {
    EXPECT_NE(index.find(piece), std::string::npos);
    EXPECT_GT(fs::file_size(scratch / "out/solution" / piece), 1000);
  }
}

TEST(Ranks, AnErrorOnOneEndsAllWithOneMessage) {
  const Scratch scratch;
  // Only the rank that has the far corner meets the fault.
  const ProgramCase faulty{
      "", "lasso_2d", {no_particles, "Observables/Averages=a: sqrt(13 - x - y)"}};
  const ProgramRun run = scratch.run(faulty.arguments("out"), on_ranks(3));
  EXPECT_EQ(run.status, 2);
  EXPECT_NE(run.output.find("rhoflow: "), std::string::npos) << run.output;
  EXPECT_EQ(run.output.find("rhoflow: "), run.output.rfind("rhoflow: ")) << run.output;
  EXPECT_FALSE(fs::exists(scratch / "out"));
}

} // namespace
} // namespace rhoflow::testing
