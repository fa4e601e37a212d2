#include "solvers/io/output_folder.h"
#include "tests/support/folders.h"

#include <cmath>
#include <fstream>
#include <thread>

namespace rhoflow::testing {
namespace {

namespace fs = std::filesystem;

class Folders : public ::testing::Test {
protected:
  Folders() { scratch.write("a.prm", quick_problem); }

  int status_of(const Words &words, const Words &launcher = {}) {
    const ProgramRun run = scratch.run(words + Words{"--threads", "1"}, launcher);
    output = run.output;
    return run.status;
  }
  /// Fails at its first large file, and so leaves a stopped run at a known moment.
  void stop(const Words &words) {
    EXPECT_EQ(status_of(words, {"prlimit", "--fsize=4000"}), 1) << output;
    EXPECT_TRUE(output.contains("cannot write")) << output;
  }
  double mean_in(const std::string &folder) const {
    return numbers_in(scratch / folder).at("mean at 1")[0];
  }
  void append_to(const std::string &name) const {
    std::ofstream(scratch / name, std::ios::app) << "# mine\n";
  }
  bool is_mine(const std::string &name) const {
    return read_file(scratch / name).ends_with("# mine\n");
  }
  std::size_t n_kept(const std::string &folder) const {
    return std::ranges::count_if(contents_of(scratch / folder),
                                 [](const auto &file) { return file.first.contains(".kept"); });
  }
  /// Writes the files of a folder again, in the order and with the manifest of release 0.1.0.
  void copy_as_first_release(const std::string &from, const std::string &to) const {
    std::string listing;
    auto files = contents_of(scratch / from);
    std::erase_if(files, [](const auto &file) { return file.first.starts_with('.'); });
    for (const auto &[name, bytes] : files) {
      scratch.write("draft/" + name, bytes);
      listing += name + '\n';
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
    scratch.write(to + "/.rhoflow-files", listing + '\n');
    for (const auto &[name, bytes] : files) {
      fs::create_directories((scratch / to / name).parent_path());
      fs::rename(scratch / "draft" / name, scratch / to / name);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
  }

  Scratch scratch;
  std::string output;
  const Words out{"a.prm", "--output", "out"};
  const Words other{"--set", "Constants=a = 2"};
  const Words resume{"--resume"};
  const Words overwrite{"--overwrite"};
};

TEST_F(Folders, ResumeFindsTheStoppedRunOfItsOwnCommand) {
  ASSERT_EQ(status_of({"a.prm"}), 0) << output;
  const auto first = contents_of(scratch / "output/a");
  stop(Words{"a.prm"} + other);
  stop({"a.prm", "--set", "Constants=a = 3"});
  ASSERT_EQ(status_of(Words{"a.prm"} + other + resume), 0) << output;
  EXPECT_NEAR(mean_in("output/a-2"), 2 / std::exp(1), 1e-5);
  EXPECT_FALSE(fs::exists(scratch / "output/a-3/results.csv"));
  EXPECT_EQ(status_of({"a.prm", "--resume"}), 0);
  EXPECT_TRUE(output.contains("finished already")) << output;
  EXPECT_EQ(contents_of(scratch / "output/a"), first);
}

TEST_F(Folders, ResumeLeavesASweepToItsOwnCommand) {
  const Words sweep{"sweep", "a.prm", "--vary"};
  ASSERT_EQ(status_of(sweep + Words{"a=1|2|3"}), 0) << output;
  const auto swept = contents_of(scratch / "output/a");
  for (const Words &command :
       {Words{"a.prm"}, sweep + Words{"a=1|2"}, Words{"converge", "a.prm"}}) {
    EXPECT_EQ(status_of(command + resume + Words{"--output", "output/a"}), 2);
    EXPECT_TRUE(output.contains("sweep --vary a=1|2|3")) << output;
    EXPECT_EQ(status_of(command + resume), 0) << output;
    EXPECT_EQ(contents_of(scratch / "output/a"), swept);
  }
}

TEST_F(Folders, ResumeWithLaterTimesKeepsTheFinishedResults) {
  ASSERT_EQ(status_of(out), 0);
  const std::string results = read_file(scratch / "out/results.csv");
  ASSERT_EQ(status_of(out + resume + Words{"--set", "Output times=1, 2"}), 0) << output;
  EXPECT_NEAR(numbers_in(scratch / "out").at("mean at 2")[0], std::exp(-2), 1e-5);
  EXPECT_EQ(read_file(scratch / "out/earlier/results.csv"), results);
}

TEST_F(Folders, AStoppedSweepGoesOnOverwriting) {
  ASSERT_EQ(status_of(Words{"sweep", "--vary", "a=1|2|3"} + out), 0);
  const Words second = Words{"sweep", "--vary", "a=4|5"} + out;
  stop(second + overwrite);
  EXPECT_NEAR(mean_in("out/run-1"), 1 / std::exp(1), 1e-5);
  ASSERT_EQ(status_of(second + resume), 0) << output;
  EXPECT_NEAR(mean_in("out/run-2"), 5 / std::exp(1), 1e-5);
  EXPECT_FALSE(fs::exists(scratch / "out/run-3"));
}

TEST_F(Folders, ASecondRunIsRefusedWhileTheFirstHasTheFolder) {
  {
    OutputFolder first(scratch / "out", false);
    write_text_file(first.file("mine.txt"), "first");
    for (const Words &option : {overwrite, resume}) {
      EXPECT_EQ(status_of(out + option), 2);
      EXPECT_TRUE(output.contains("in use by another run")) << output;
    }
    first.commit();
  }
  EXPECT_EQ(read_file(scratch / "out/mine.txt"), "first");
  EXPECT_EQ(status_of(out + overwrite), 0);
}

TEST_F(Folders, RunsThatStartTogetherGetAFolderEach) {
  status_of({"a.prm"},
            in_shell(R"(for a in 1 2 3 4; do "$@" --set "Constants=a = $a" & done; wait)"));
  double sum = 0;
  for (const std::string name : {"a", "a-2", "a-3", "a-4"})
    sum += mean_in("output/" + name);
  EXPECT_NEAR(sum, 10 / std::exp(1), 1e-4);
}

TEST_F(Folders, OverwriteKeepsEditedFilesAndNoOthers) {
  ASSERT_EQ(status_of(out), 0);
  copy_as_first_release("out", "old");
  for (const std::string folder : {"out", "old"}) {
    const Words edited{"/parameters.prm", "/view.py", "/plots/plots.gp"};
    for (const std::string &name : edited)
      append_to(folder + name);
    ASSERT_EQ(status_of(Words{folder + "/parameters.prm", "--output", folder} + other + overwrite),
              0)
        << output;
    for (const std::string &name : edited)
      EXPECT_TRUE(is_mine(folder + name + ".kept")) << folder << name;
    EXPECT_EQ(n_kept(folder), edited.size()) << folder;
    EXPECT_NEAR(mean_in(folder), 2 / std::exp(1), 1e-5);
  }
}

TEST_F(Folders, AnEditSurvivesWhateverTheTimesOfTheFilesSay) {
  ASSERT_EQ(status_of(out), 0);
  copy_as_first_release("out", "old");
  append_to("old/view.py");
  fs::copy(scratch / "old", scratch / "copy", fs::copy_options::recursive);
  scratch.write("copy/.rhoflow-files", read_file(scratch / "old/.rhoflow-files"));
  ASSERT_EQ(status_of({"a.prm", "--output", "copy", "--overwrite"}), 0);
  EXPECT_TRUE(is_mine("copy/view.py.kept"));

  const auto written = fs::last_write_time(scratch / "out/results.csv");
  std::fstream(scratch / "out/results.csv") << 'Q';
  fs::last_write_time(scratch / "out/results.csv", written);
  ASSERT_EQ(status_of(Words{"sweep", "--vary", "a=1"} + out + overwrite), 0);
  EXPECT_TRUE(read_file(scratch / "out/results.csv").starts_with("Quantity"));
}

TEST_F(Folders, ACommitThatWasBrokenOffIsFinished) {
  ASSERT_EQ(status_of(out), 0);
  ASSERT_EQ(status_of(Words{"a.prm", "--output", "new"} + other), 0);
  const auto wanted = contents_of(scratch / "new");
  fs::rename(scratch / "new/.rhoflow-files", scratch / "new/.ready");
  fs::rename(scratch / "new/log.txt", scratch / "out/log.txt");
  fs::rename(scratch / "new", scratch / "out/.rhoflow-draft");
  EXPECT_EQ(status_of(out + other + resume), 0) << output;
  EXPECT_EQ(contents_of(scratch / "out"), wanted);
}

} // namespace
} // namespace rhoflow::testing
