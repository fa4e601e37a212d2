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

void for_each_with(const Team &team, std::size_t n, const std::function<void(std::size_t)> &task) {
  if (team.is_alone())
    return parallel_for(n, task);
  for (std::size_t i = 0; i < n; ++i)
    task(i);
}

void for_own_turns(std::size_t n, const std::function<void(std::size_t)> &task) {
  const Team &team = Team::current();
  parallel_for((n + team.size - 1 - team.rank) / team.size,
               [&](std::size_t k) { task(team.rank + k * team.size); });
}

std::unique_ptr<Team> join_launched_ranks() {
  // Open MPI's launcher, MPICH's and Slurm's each set one of these.
  for (const char *variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"})
    if (std::getenv(variable))
      return deal_ii_module().join_ranks();
  return std::make_unique<Team>();
}

} // namespace rhoflow
