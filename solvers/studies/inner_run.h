#pragma once

#include "solvers/io/parameter_file.h"
#include "solvers/numerics/resource_limits.h"
#include "solvers/problem/observer.h"

#include <algorithm>
#include <ranges>
#include <system_error>

namespace rhoflow {

/// Each is "Section/Key=value".
using Assignments = std::vector<std::string>;

inline std::string assignment(const Key &key, std::string_view value) {
  return std::string(key.path).append("=").append(value);
}

/// The keys that differ from their defaults, which a later release with more keys finds the same.
inline std::string identity_of(const ParameterFile &file) {
  Assignments lines;
  for (const Key &key : keys::all())
    if (const std::string text = file.recorded_text(key); text != key.default_value)
      lines.push_back(assignment(key, text) + '\n');
  std::ranges::sort(lines);
  return {std::from_range, lines | std::views::join};
}

inline ParameterFile with(ParameterFile file, const Assignments &assignments) {
  for (const std::string &one : assignments)
    file.override_with(one, "converge");
  return file;
}

inline std::string first_line(const std::string &text) {
  return text.substr(0, text.find('\n'));
}

/// Watches one run of a study: its progress goes to the screen, and its notes to the log alone.
class InnerRunObserver : public Observer {
public:
  explicit InnerRunObserver(Observer &study) : study(study) {}

  void progress(std::string_view task, double fraction) override { study.progress(task, fraction); }
  void note(const std::string &line) override { study.detail("  " + line); }

  Journal *journal() override { return study.journal(); }

private:
  Observer &study;
};

/// Returns why `action` failed, if it did, so that a study can go on with its other runs.
template <class Action>
std::optional<std::string> failure_of(const ParameterFile &file, const Action &action) {
  try {
    action();
    return std::nullopt;
  } catch (const InputError &error) {
    return file.located(error);
  } catch (const std::system_error &) {
    throw; // A full disk is no fault of one run.
  } catch (const LimitReached &limit) {
    return limit.what();
  } catch (const std::runtime_error &error) {
    return error.what();
  } catch (const std::bad_alloc &) {
    return "out of memory";
  }
}

} // namespace rhoflow
