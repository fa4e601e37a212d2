#include "solvers/numerics/team.h"

#include "solvers/numerics/modules.h"

#include <cstdlib>

namespace rhoflow {
namespace {

const Team *current_team = nullptr;

} // namespace

const Team &Team::alone() {
  static const Team team;
  return team;
}

const Team &Team::current() {
  return current_team ? *current_team : alone();
}

Team::Scope::Scope(const Team &team) : earlier(current()) {
  current_team = &team;
}

Team::Scope::~Scope() {
  current_team = &earlier;
}

std::unique_ptr<Team> join_launched_ranks() {
  // Open MPI's launcher, MPICH's and Slurm's each set one of these.
  for (const char *variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"})
    if (std::getenv(variable))
      return deal_ii_module().join_ranks();
  return std::make_unique<Team>();
}

} // namespace rhoflow
