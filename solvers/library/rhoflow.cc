#include "solvers/library/rhoflow.h"

#include "solvers/formula/phrases.h"
#include "solvers/numerics/parallel.h"
#include "solvers/studies/run.h"

#include <format>

namespace rhoflow {
namespace {

template <class Action>
auto refusing_bad_input(const ParameterFile &file, const Action &action) {
  try {
    return action();
  } catch (const InputError &error) {
    throw BadProblem(file.located(error));
  }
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
  return refusing_bad_input(*file, [&] { return description_text(read_study(*file)->describe()); });
}

Answer Problem::solve() const {
  set_n_threads(thread_count);
  Observer silent;
  const Findings findings =
      refusing_bad_input(*file, [&] { return solve_and_check(*read_study(*file), silent); });
  return answer_of(findings.rows, findings.verdict);
}

Answer Problem::run(const std::filesystem::path &folder, bool may_overwrite) const {
  set_n_threads(thread_count);
  Observer silent;
  const RunOutcome outcome = refusing_bad_input(
      *file, [&] { return rhoflow::run(*file, {folder, may_overwrite}, silent); });
  return answer_of(outcome.rows, outcome.verdict);
}

} // namespace rhoflow
