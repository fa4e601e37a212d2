#include "solvers/numerics/bookmark.h"
#include "solvers/numerics/resource_limits.h"

namespace rhoflow {
namespace {

/// Passed from `is_asked` to the `answer` that follows it.
thread_local std::optional<std::string> reason_to_stop_work;

} // namespace

Journal::Journal(Entries latest, Entries earlier, double grace)
    : entries(std::move(latest)), earlier(std::move(earlier)),
      end_of_grace(std::chrono::steady_clock::now() +
                   std::chrono::microseconds(std::llround(1e6 * grace))) {}

Journal::EntryPointer Journal::find(const std::string &key, const Team &team) {
  std::array<EntryPointer, 2> known;
  {
    const std::scoped_lock lock(mutex);
    if (const auto entry = entries.find(key); entry != entries.end())
      known[0] = entry->second;
    if (auto entry = earlier.extract(key))
      known[1] = entry.mapped();
  }
  const auto step_of = [](const EntryPointer &entry) { return entry ? entry->step : -1; };
  const double common = team.min(std::max(step_of(known[0]), step_of(known[1])));
  const EntryPointer &own = known[step_of(known[0]) == common ? 0 : 1];
  if (team.any(!own || own->step != common))
    return nullptr;
  const std::scoped_lock lock(mutex);
  return entries[key] = own;
}

void Journal::keep(const std::string &key, Entry entry) {
  if (std::isinf(entry.step) && n_cuts() > 0)
    return;
  auto kept = std::make_shared<const Entry>(std::move(entry));
  const std::scoped_lock lock(mutex);
  entries[key] = std::move(kept);
  has_changed = true;
}

void Journal::collect_states(double patience) {
  std::unique_lock lock(mutex);
  ++n_requests;
  n_owing = n_under_way;
  answered.wait_for(lock, std::chrono::duration<double>(patience), [&] { return n_owing == 0; });
}

std::optional<Journal::Entries> Journal::changed_entries() {
  const std::scoped_lock lock(mutex);
  return std::exchange(has_changed, false) ? std::optional(entries) : std::nullopt;
}

Journal::Chapter::Chapter(Journal *journal, const std::string &name) : journal(journal) {
  if (journal) {
    journal->chapter = name + ": ";
    journal->n_numbered = 0;
  }
}

Journal::Chapter::~Chapter() {
  if (!journal)
    return;
  const std::scoped_lock lock(journal->mutex);
  // A run that a limit has cut short has not ended.
  if (n_cuts() == 0)
    std::erase_if(journal->entries,
                  [&](const auto &entry) { return entry.first.starts_with(journal->chapter); });
  journal->chapter.clear();
}

Bookmark::Bookmark(Journal *journal, const std::string &any_key, const Team &team)
    : journal(journal), team(team) {
  if (!journal)
    return;
  key = journal->chapter + any_key +
        (team.is_alone() ? "" : ", on " + std::to_string(team.size) + " ranks");
  found = journal->find(key, team);
  const std::scoped_lock lock(journal->mutex);
  n_requests_seen = journal->n_requests;
  ++journal->n_under_way;
}

Bookmark::~Bookmark() {
  if (!journal)
    return;
  const std::scoped_lock lock(journal->mutex);
  --journal->n_under_way;
  settle_debt();
}

/// The ranks' clocks differ, so the leader's counts. Work that must stop keeps its state first.
bool Bookmark::is_asked() const {
  if (!journal) {
    check_limits(team);
    return false;
  }
  reason_to_stop_work = limit_reached(team);
  return reason_to_stop_work ||
         team.any(team.is_leader() && journal->n_requests != n_requests_seen);
}

void Bookmark::answer(std::string state) {
  journal->keep(key, {step, std::move(state)});
  if (reason_to_stop_work)
    throw LimitReached(*reason_to_stop_work);
  if (!team.is_alone())
    journal->write_now();
  const std::scoped_lock lock(journal->mutex);
  settle_debt();
}

void Bookmark::settle_debt() {
  if (std::exchange(n_requests_seen, journal->n_requests) != journal->n_requests &&
      --journal->n_owing == 0)
    journal->answered.notify_all();
}

} // namespace rhoflow
