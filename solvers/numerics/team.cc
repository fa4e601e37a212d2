#include "solvers/numerics/team.h"

#include "solvers/numerics/modules.h"
#include "solvers/numerics/resource_limits.h"
#include "solvers/problem/input_error.h"

#include <cstdlib>
#include <format>

namespace rhoflow {
namespace {

const Team *current_team = nullptr;

/// The variable by which a launcher says that it has started several processes, if it has.
std::optional<std::string> announced_processes() {
  // Each with its value for a lone process. The innermost launcher comes first, since mpirun may
  // run inside a step of Slurm. SLURM_NTASKS would not do: a batch script has it too.
  constexpr std::pair<const char *, int> variables[]{
      {"OMPI_COMM_WORLD_SIZE", 1}, {"PMI_SIZE", 1}, {"MV2_COMM_WORLD_SIZE", 1},
      {"SLURM_STEP_NUM_TASKS", 1}, {"PMI_RANK", 0}, {"SLURM_PROCID", 0}};
  for (const auto &[name, alone] : variables)
    if (const char *const value = std::getenv(name); value && std::atoi(value) > alone)
      return name;
    else if (value && alone == 1)
      break;
  return std::nullopt;
}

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
  work_apart([&] {
    parallel_for((n + team.size - 1 - team.rank) / team.size,
                 [&](std::size_t k) { task(team.rank + k * team.size); });
  });
}

std::unique_ptr<Team> join_launched_ranks() {
  const auto launched = announced_processes();
  const bool has_open_mpi_launcher =
      std::getenv("OMPI_COMM_WORLD_SIZE") || std::getenv("PMIX_RANK");
  auto team = std::make_unique<Team>();
  if (has_open_mpi_launcher || (launched && std::getenv("PMI_SIZE"))) {
    // Open MPI does not know that launcher, and would otherwise start a daemon of its own.
    if (!has_open_mpi_launcher)
      setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
    team = deal_ii_module().join_ranks();
  }
  if (launched && team->is_alone())
    throw InputError(std::format(
        "{}={} says that this is one of several processes, but they cannot be joined into one job. "
        "Start them with the mpirun of the MPI that deal.II was built with, or with 'srun "
        "--mpi=pmix'. If each is meant to run by itself, unset that variable",
        *launched, std::getenv(launched->c_str())));
  return team;
}

} // namespace rhoflow
