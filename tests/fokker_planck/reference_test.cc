#include "tests/support/reference_case.h"

#include <gtest/gtest.h>

namespace rhoflow {
namespace {

class FokkerPlanckCase : public ::testing::TestWithParam<const char *> {};

TEST_P(FokkerPlanckCase, MeetsItsToleranceWithHonestErrors) {
  EXPECT_EQ(testing::reference_case_faults(GetParam(), {"Particles/Count=0"}),
            std::vector<std::string>());
}

INSTANTIATE_TEST_SUITE_P(Reference, FokkerPlanckCase,
                         ::testing::Values("cold_well", "collapsing_walls", "cusp_escape",
                                           "decision", "double_well", "dry_friction",
                                           "flashing_ratchet", "geometric", "kramers", "lasso_2d",
                                           "lasso_3d", "moving_trap", "oblique_2d", "oblique_3d",
                                           "ratchet", "relu_posterior_2d", "ring_2d", "two_media"),
                         [](const auto &info) { return info.param; });

TEST(FokkerPlanckCrossCheck, AgreesAtAbsorbingWalls) {
  EXPECT_EQ(testing::reference_case_faults("decision", {"Particles/Count=4000"}),
            std::vector<std::string>());
}

} // namespace
} // namespace rhoflow
