#include "solvers/modules/deal_ii/parts.h"

#include <deal.II/base/partitioner.h>

#include <numeric>
#include <optional>
#include <thread>
#include <utility>

namespace rhoflow::deal_ii {
namespace {

using dealii::ArrayView;
using dealii::MemorySpace::Host;

class PartitionedHalo : public Halo {
public:
  PartitionedHalo(const Team &team, std::size_t n_owned_blocks, std::span<const std::size_t> ghosts,
                  std::size_t block_size)
      : traffic(team.traffic), partitioner(n_owned_blocks * block_size, 0, MPI_COMM_WORLD) {
    dealii::IndexSet wanted(partitioner.size());
    for (const std::size_t block : ghosts)
      wanted.add_range(block * block_size, (block + 1) * block_size);
    partitioner = {partitioner.locally_owned_range(), wanted, MPI_COMM_WORLD};
    buffer.resize(partitioner.n_import_indices());
  }

  void update_ghosts(const double *owned, double *ghosts) override {
    const ArrayView<double> copies(ghosts, partitioner.n_ghost_indices());
    partitioner.export_to_ghosted_array_start<double, Host>(
        0, {owned, partitioner.locally_owned_size()}, buffer, copies, requests);
    partitioner.export_to_ghosted_array_finish(copies, requests);
    traffic.n_messages += partitioner.import_targets().size();
    traffic.n_sent_values += buffer.size();
  }

  void add_to_owners(double *owned, double *ghosts) override {
    const ArrayView<double> copies(ghosts, partitioner.n_ghost_indices());
    constexpr auto add = dealii::VectorOperation::add;
    partitioner.import_from_ghosted_array_start<double, Host>(add, 0, copies, buffer, requests);
    partitioner.import_from_ghosted_array_finish<double, Host>(
        add, buffer, {owned, partitioner.locally_owned_size()}, copies, requests);
    traffic.n_messages += partitioner.ghost_targets().size();
    traffic.n_sent_values += copies.size();
  }

private:
  Team::Traffic &traffic;
  dealii::Utilities::MPI::Partitioner partitioner;
  std::vector<double> buffer;
  std::vector<MPI_Request> requests;
};

/// deal.II's MPI_InitFinalize would also start PETSc and p4est, and cap the threads.
class LaunchedRanks : public Team {
public:
  LaunchedRanks() {
    int granted = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted);
    rank = dealii::Utilities::MPI::this_mpi_process(MPI_COMM_WORLD);
    size = dealii::Utilities::MPI::n_mpi_processes(MPI_COMM_WORLD);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    n_on_this_machine = dealii::Utilities::MPI::n_mpi_processes(machine);
    MPI_Comm_free(&machine);
    MPI_Comm_dup(MPI_COMM_WORLD, &failures);
  }
  LaunchedRanks(const LaunchedRanks &) = delete;
  LaunchedRanks &operator=(const LaunchedRanks &) = delete;
  ~LaunchedRanks() override {
    MPI_Comm_free(&failures);
    MPI_Finalize();
  }

  void reduce(std::span<double> values, Reduction reduction) const override {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), values.size(), MPI_DOUBLE,
                  reduction == Reduction::sum ? MPI_SUM : MPI_MAX, MPI_COMM_WORLD);
    ++traffic.n_reductions;
    traffic.n_reduced_values += values.size();
  }

  std::vector<std::string> gather(std::string own) const override {
    const int own_size = own.size();
    std::vector<int> sizes(size);
    MPI_Allgather(&own_size, 1, MPI_INT, sizes.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::vector<int> starts(size + 1);
    std::partial_sum(sizes.begin(), sizes.end(), starts.begin() + 1);
    std::string all(starts.back(), '\0');
    MPI_Allgatherv(own.data(), own_size, MPI_CHAR, all.data(), sizes.data(), starts.data(),
                   MPI_CHAR, MPI_COMM_WORLD);
    traffic.n_reductions += 2;
    traffic.n_reduced_values += all.size() / sizeof(double);
    std::vector<std::string> parts(size);
    for (unsigned other = 0; other < size; ++other)
      parts[other] = all.substr(starts[other], sizes[other]);
    return parts;
  }

  std::unique_ptr<Halo> halo(std::size_t n_owned_blocks, std::span<const std::size_t> ghosts,
                             std::size_t block_size) const override {
    return std::make_unique<PartitionedHalo>(*this, n_owned_blocks, ghosts, block_size);
  }

  std::unique_ptr<SharedFactors> factorize(std::span<const std::size_t> names,
                                           std::span<const double> matrix) const override {
    return factorize_on_all_ranks(names, matrix);
  }

  /// A failing rank that has heard of no other tells all. Of those that do so at once, the lowest
  /// counts. A shared counter would need one-sided calls, which Open MPI lacks over plain TCP.
  bool is_first_to_fail() const override {
    constexpr double delivery = 0.3; // Seconds for a notice to arrive, over a new connection too.
    if (is_first || is_alone())
      return is_first.value_or(true);
    // Most often all ranks fail together, and then only the leader need send anything.
    is_first = !hears_of_failure(size, is_leader() ? delivery / 10 : delivery);
    for (unsigned other = 0; other < size && *is_first; ++other)
      if (MPI_Request request = MPI_REQUEST_NULL; other != rank) {
        MPI_Isend(nullptr, 0, MPI_CHAR, other, 0, failures, &request);
        MPI_Request_free(&request);
      }
    is_first = *is_first && !hears_of_failure(rank, delivery);
    return *is_first;
  }

  void abort(int status) const override {
    if (!is_alone())
      MPI_Abort(MPI_COMM_WORLD, status);
  }

private:
  /// Listens for a notice from any of the first `n_ranks`.
  bool hears_of_failure(unsigned n_ranks, double seconds) const {
    for (const double end = MPI_Wtime() + seconds; MPI_Wtime() < end;) {
      int has_come = 0;
      MPI_Status notice;
      MPI_Iprobe(MPI_ANY_SOURCE, 0, failures, &has_come, &notice);
      if (has_come && std::cmp_less(notice.MPI_SOURCE, n_ranks))
        return true;
      if (has_come)
        MPI_Recv(nullptr, 0, MPI_CHAR, notice.MPI_SOURCE, 0, failures, MPI_STATUS_IGNORE);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return false;
  }

  MPI_Comm failures = MPI_COMM_NULL;
  mutable std::optional<bool> is_first; ///< To fail, once this rank has asked.
};

} // namespace

std::unique_ptr<Team> join_ranks() {
  return std::make_unique<LaunchedRanks>();
}

extern "C" const DealIIModule rhoflow_deal_ii_module{join_ranks, solve_iteratively};

} // namespace rhoflow::deal_ii
