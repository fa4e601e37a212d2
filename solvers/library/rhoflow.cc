#include "solvers/library/rhoflow.h"

#include "solvers/formula/phrases.h"
#include "solvers/numerics/open_blas.h"
#include "solvers/numerics/parallel.h"
#include "solvers/studies/run.h"

#include <tbb/task_arena.h>

#include <clocale>
#include <format>

namespace rhoflow {
namespace {

/// Names and numbers are read in the "C" locale on this thread, whatever the host has set.
class PlainLocale {
public:
  PlainLocale() = default;
  PlainLocale(const PlainLocale &) = delete;
  PlainLocale &operator=(const PlainLocale &) = delete;
  ~PlainLocale() { freelocale(uselocale(earlier)); }

private:
  locale_t earlier = uselocale(newlocale(LC_ALL_MASK, "C", nullptr));
};

template <class Action>
auto refusing_bad_input(const ParameterFile &file, const Action &action) {
  const PlainLocale locale;
  try {
    return action();
  } catch (const InputError &error) {
    throw BadProblem(file.located(error));
  }
}

/// An arena of its own leaves the host's limits on threads as they are.
template <class Action>
auto on_threads(unsigned n, const ParameterFile &file, const Action &action) {
  const SerialBlas serial;
  const unsigned most = n_threads();
  tbb::task_arena arena(static_cast<int>(reserve_blas_buffers(n == 0 ? most : std::min(n, most))));
  return arena.execute([&] { return refusing_bad_input(file, action); });
}

Answer answer_of(const std::vector<Comparison> &rows, const Verdict &verdict) {
  Answer answer{{}, verdict.trusted, verdict.line};
  for (const auto &[solver, particles] : rows)
    answer.results.push_back({solver.quantity, solver.time, solver.value, solver.error,
                              particles ? std::optional(particles->value) : std::nullopt,
                              particles ? std::optional(particles->error) : std::nullopt});
  return answer;
}

} // namespace

const Result &Answer::at(std::string_view quantity, double time) const {
  for (const Result &result : results)
    if (result.quantity == quantity && result.time == time)
      return result;
  throw std::out_of_range(std::format("there is no result for {} at t = {}", quantity, time));
}

Problem::Problem() : file(std::make_shared<ParameterFile>()) {}

Problem::Problem(const std::filesystem::path &path)
    : file(refusing_bad_input({}, [&] { return std::make_shared<ParameterFile>(path); })) {}

Problem &Problem::set(std::string_view key, std::string_view value) {
  auto changed = std::make_shared<ParameterFile>(*file);
  refusing_bad_input(*file,
                     [&] { changed->override_with(std::format("{}={}", key, value), "set()"); });
  file = std::move(changed);
  return *this;
}

Problem &Problem::set(std::string_view key, double value) {
  return set(key, decimal(value));
}

Problem &Problem::set_threads(unsigned n) {
  thread_count = n;
  return *this;
}

std::string Problem::describe() const {
  return on_threads(thread_count, *file,
                    [&] { return description_text(read_study(*file)->describe()); });
}

Answer Problem::solve() const {
  Observer silent;
  const Findings findings =
      on_threads(thread_count, *file, [&] { return solve_and_check(*read_study(*file), silent); });
  return answer_of(findings.rows, findings.verdict);
}

Answer Problem::run(const std::filesystem::path &folder, bool may_overwrite) const {
  Observer silent;
  const Outcome outcome = on_threads(
      thread_count, *file, [&] { return rhoflow::run(*file, {folder, may_overwrite}, silent); });
  return answer_of(outcome.rows, outcome.verdict);
}

} // namespace rhoflow
