#include "solvers/io/checkpoint_file.h"
#include "solvers/numerics/bookmark.h"
#include "tests/support/program_cases.h"

#include <fstream>

namespace rhoflow::testing {
namespace {

namespace fs = std::filesystem;

Journal::EntryPointer entry_with(double step, int value) {
  return std::make_shared<const Journal::Entry>(Journal::Entry{step, packed(value)});
}

TEST(Checkpoint, IsReadWholeOrNotAtAll) {
  const Scratch scratch;
  write_checkpoint(scratch / "whole",
                   {"problem", {{"a", entry_with(3, 7)}, {"b", entry_with(HUGE_VAL, 8)}}});
  const Checkpoint whole = read_checkpoint(scratch / "whole").value();
  EXPECT_EQ(whole.problem, "problem");
  EXPECT_EQ(whole.entries.at("a")->step, 3);
  EXPECT_EQ(whole.entries.at("b")->bytes, packed(8));

  std::ifstream file(scratch / "whole", std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  // The first ten bytes are gzip's own header, which has no checksum and none of our data.
  for (std::size_t k = 10; k < bytes.size(); ++k) {
    EXPECT_FALSE(read_checkpoint(scratch.write("cut", bytes.substr(0, k)))) << k;
    std::string changed = bytes;
    changed[k] ^= 1;
    const auto read = read_checkpoint(scratch.write("changed", changed));
    EXPECT_TRUE(!read ||
                (read->problem == whole.problem && read->entries.at("b")->bytes == packed(8)))
        << k;
  }
}

TEST(Bookmark, GoesOnFromTheFurthestEntry) {
  Journal journal({{"under way", entry_with(5, 50)}},
                  {{"under way", entry_with(2, 20)}, {"done", entry_with(HUGE_VAL, 9)}}, 0);
  int state = 0;
  Bookmark under_way(&journal, "under way");
  EXPECT_FALSE(under_way.recall(state));
  under_way.resume(state);
  EXPECT_EQ(state, 50);
  EXPECT_TRUE(Bookmark(&journal, "done").recall(state));
  EXPECT_EQ(state, 9);

  under_way.offer(60);
  EXPECT_FALSE(journal.changed_entries()) << "nothing is kept before it is asked for";
  journal.collect_states(0);
  under_way.offer(70);
  const Journal::EntryPointer kept = journal.changed_entries().value().at("under way");
  EXPECT_EQ(kept->step, 7);
  EXPECT_EQ(kept->bytes, packed(70));
}

TEST(Checkpoint, SamplesOfEveryFormatResume) {
  for (std::uint32_t format = 1; format <= checkpoint_format; ++format) {
    const fs::path sample = source_path("tests/io/checkpoints/format-" + std::to_string(format));
    EXPECT_GE(read_checkpoint(sample / "checkpoint-0.latest").value().entries.size(), 3);
    const Scratch scratch;
    fs::create_directories(scratch / "resumed");
    fs::copy(sample, scratch / "resumed/checkpoint");
    const ProgramRun resumed =
        scratch.run({sample / "checkpoint.prm", "--output", "resumed", "--resume"});
    ASSERT_EQ(resumed.status, 0) << resumed.output;
    EXPECT_NE(resumed.output.find("Resuming from a checkpoint"), std::string::npos)
        << resumed.output;

    ASSERT_EQ(scratch.run({sample / "checkpoint.prm", "--output", "fresh"}).status, 0);
    const auto found = numbers_in(scratch / "resumed");
    for (const auto &[name, fresh] : numbers_in(scratch / "fresh"))
      for (std::size_t k = 0; k < fresh.size(); k += 2)
        EXPECT_NEAR(found.at(name).at(k), fresh[k], fresh[k + 1]) << name;
  }
}

} // namespace
} // namespace rhoflow::testing
