#include "solvers/io/examples_reader.h"
#include "solvers/io/input_columns.h"
#include "solvers/io/name_lookup.h"
#include "solvers/problem/input_error.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

#include <format>
#include <random>

namespace rhoflow::testing {
namespace {

using Texts = std::vector<std::string>;

const Columns squares{{1, 2, 3, 4}, {1, 4, 9, 16}};

Columns x_and_y(const std::string &text, Notes *notes = nullptr) {
  const Scratch scratch;
  return CsvFile(scratch.write("data.csv", text), "y").read({"x", "y"}, notes);
}

void expect_squares(const Texts &texts) {
  for (const std::string &text : texts)
    try {
      EXPECT_EQ(x_and_y(text), squares) << text;
    } catch (const InputError &error) {
      ADD_FAILURE() << text << '\n' << error.what();
    }
}

std::string refusal_of(const auto &action) {
  try {
    action();
  } catch (const InputError &error) {
    return error.what();
  }
  return "no refusal";
}

void expect_refusal(const std::string &text, const std::string &words) {
  const std::string message = refusal_of([&] { x_and_y(text); });
  EXPECT_TRUE(message.contains(words)) << text << '\n' << message;
}

TEST(SavedTables, TellIdsFromComments) {
  expect_squares({"id,x,y\n#1,1,1\n#2,2,4\nA3,3,9\nA4,4,16\n",
                  "colour;x;y\n#ff0000;1;1\n# 7;7;7\n#00FF00;2;4\n#checked\n#123456;3;9\n#;4;16\n",
                  "#id x y\n#a 1 1\n#b 2 4\n#run 2 follows\n#c 3 9\n#d 4 16\n",
                  "#,x,y\n#1,1,1\n#2,2,4\n#3,3,9\n#4,4,16\n",
                  "x,y\n1,1\n#5,5\n2,4\n# a \"quote, 1\n#TODO check\n3,9\n####\n4,16\n# 12\"\n",
                  "step x y\n1 1 1\n#2 7 7\n3 2 4\n4 3 9\n5 4 16\n"});
  expect_refusal("id,x,y\n#1,1,\n#2,2,4\n", "line 2, column 'y': the value is missing");
  expect_refusal("x,y\n1,1\n#DIV/0!,4\n", "'#DIV/0!' is not a number");
  expect_refusal("x,y\n1,1\n#N/A,#N/A\n", "'#N/A' is not a number");
  expect_refusal("order,x,y\n1,1,1\n#2,2,4\n", "may be an id or a row that is commented out");
}

TEST(SavedTables, KeepRowsApartWhateverTheirQuotes) {
  expect_squares(
      {"x,y,note\n1,1,ok\n2,4,\"big\" one\n3,9,pipe 12\"\n4,16,ok\n",
       "x,y,note\n1,1,\"open\n2,4,ok\n3,9,pipe 12\"\n4,16,\"never closed\n",
       "x,y,note\n1,1,a\n2,4,\"\n3,9,\"\n4,16,\"\n",
       "note,x,y\n\"open,1,1\nok,2,4\n\"a, b\",3,9\n\"a \"\"b\"\", c\",4,16\n",
       "x,y,\"note\n1,1,a\n2,4,12\"\n3,9,c\n4,16,d\n",
       "\"n\" \"x\" \"y\"\n\"12\\\"\" 1 1\n\"a \\\"b\\\" c\" 2 4\n\"\" 3 9\n\"d\" 4 16\n",
       "x,y,\"note\r\n(free text)\"\r\n1,1,\"a\r\n\r\n# b\"\r\n2,4,b\r\n3,9,c\r\n4,16,d",
       "\"run\nnumber\";\"X\n\";y\n7;1;1\n8;2;4\n9;3;9\n10;4;16\n"});
  expect_refusal("x,y,\"a\nb\"\n1,1,\"c\nd\"\n2,?,e\n", "line 5, column 'y'");
}

TEST(SavedTables, TakeNoClosingSummaryForData) {
  const std::string rows = "name,x,y\na,1,1\nb,2,4\nc,3,9\nd,4,16\n";
  expect_squares(
      {rows + ",10,30\nSource: a survey,,\n", rows + "Total(n=4),10,30\nSource: a survey,,\n"});
  expect_refusal(rows + "Column total,2.5,30\n", "looks like a summary");
  expect_refusal(rows + "Min,1,1\nMax,4,16\nRange,3,15\n", "follows a summary");
}

TEST(SavedTables, RefuseColumnsThatCouldBeReadInTwoWays) {
  expect_refusal("x;y;share\n1;1;0,25\n2;1.250;0,5\n", "thousands separator");
  expect_refusal("# x y\n1 0.50 0.01\n2 0.70 0.01\n", "3 cells");
  expect_refusal("# x y\n1 1\n2 4\n# y x\n9 3\n", "change their order");
  const Scratch scratch;
  const CsvFile from_r(scratch.write("r.csv", "X,times,y\n1,0.5,1\n2,0.7,4\n3,1.5,9\n"), "y");
  EXPECT_EQ(feature_columns(from_r, "y"), Texts{"times"});
}

TEST(SavedTables, LineRowsUpWithTheirHeader) {
  expect_squares({"#x\t\ty\t\t+/-\n1\t1\t-nan\n2\t4\t-nan\n3\t9\t-nan\n4\t16\t-nan\n",
                  "name\t\tx\ty\nlong name\t1\t1\na\t\t2\t4\nb\t\t\t3\t9\nlonger name\t4\t\t16\n",
                  "x\ty\n1\t\t1\n2\t\t4\n3\t\t9\n4\t\t16\n",
                  "x\t\ty\tz\n1\t1\t7\t\n2\t4\t7\t\n3\t9\t7\t\n4\t16\t7\t\n",
                  "x\t\tz\t\ty\n1\t\t7\t\t1\n2\t\t\t\t4\n3\t\t7\t\t9\n4\t\t7\t\t16\n",
                  "x\tz\ty\tnote\n1\t\t1\ta\n2\t\t4\n3\t7\t9\t\n4\t\t16\t\n",
                  "\tx\ty\tnote\n0\t1\t1\t\n1\t2\t4\t\n2\t3\t9\t\n3\t4\t16\t\n",
                  "#\tx\ty\tz\n1\t1\t0\n2\t4\t0\n3\t9\t0\n4\t16\t0\n",
                  "\"x\" \"y\"\n\"1\" 1 1\n\"2\" 2 4\n\"3\" 3 9\n\"4\" 4 16\n",
                  "x\ty\nMazda RX4\t1\t1\nb\t2\t4\nc\t3\t9\nd\t4\t16\n",
                  "x y\n7 1 1\n3 2 4\n5 3 9\n1 4 16\n",
                  "\"x\",\"y\"\n\"1\",1,1\n\"2\",2,4\n\"3\",3,9\n\"4\",4,16\n",
                  "x y note\n1\t1 first\n2\t4\n3\t9\n4\t16\n", "x,y\n1,1,\n2,4,\n3,9,\n4,16,\n"});
  expect_refusal("x,y\n1,2,5\n2,4,5\n", "line 2: 3 cells, but the header has 2");
  expect_refusal("x\t\ty\t\tz\n1\t1\t7\n2\t7\n3\t9\t7\n", "line 3: 2 cells");
  expect_refusal("x z y w\n1 0 1 7\n2 4 7\n3 0 9 7\n", "line 3: 3 cells");
  expect_refusal("# x (m) y z\n1 1 7\n2 4 7\n", "3 cells, but the header has 4");
}

TEST(SavedTables, FindTheirHeader) {
  const std::string rows = "1 1 0\n2 4 0\n3 9 0\n4 16 0\n";
  expect_squares({"#! FIELDS x y der_x\n#! SET min_x -pi\n#! SET y 3\n" + rows,
                  "#! FIELDS x y z\n1 1 0\n2 4 0\n\n#! FIELDS x y z\n#! SET a 1\n3 9 0\n4 16 0\n",
                  "# y against x\n# x y z\n" + rows, "# x y z\n# y vs x\n" + rows,
                  "y vs x\n# x y z\n" + rows, "x,y,z\nm,m2,s\n1,1\n2,4\nx,y,z\n3,9,0\n4,16,0\n",
                  "## x y z\n# y is in metres\n" + rows,
                  "y against x\n\nx y z\n[m] [m^2] -\n" + rows,
                  "sep=;\nx;y\n1;1\n2;4\nx;y\n3;9\n4,0;1.6D+01\n",
                  "```\n| x | y |\n|---|---|\n| 1 | 1 |\n| 2 | 4 |\n| 3 | 9 |\n| 4 | 16 |\n```\n"});
  expect_refusal("#! FIELDS x y\n1 1\n#! FIELDS y x\n4 2\n", "line 3: the FIELDS change");
  expect_refusal("x,y\nNA,NA\n1,1\n", "'NA' is not a number");
}

TEST(SavedTables, LeaveOutSummariesThatTheNumbersBearOut) {
  const std::string rows = "id,x,y\na,1,1\nb,2,4\nc,3,9\nd,4,16\n";
  expect_squares({rows + "Total,10,30\n", rows + ",,\nGRAND TOTAL:,,30\n", rows + ",10,30\n",
                  rows + "Mean,2.5,8\nSD,1.29,6.56\nMax,4,16\nn,4,4\n", rows + "Median,2.5,6.5\n",
                  rows + "Summe,10,30\n\nSource: our own\n", rows + "All,10,30\n",
                  rows + "Grand Total,2.5,7.5\n", "x,y\n1,1\n2,4\n3,9\n4,16\nAverage,7.5\n",
                  "x,y\n1,1\n2,4\n3,9\n4,16\n,30\n",
                  ",x,y\n0,1,1\n1,2,4\n2,3,9\n3,4,16\nYhteensä,10,30\n",
                  "x y\n1 1\n2 4\n3 9\n4 16\nTotal 10 30\n",
                  "id,x,y\nTotal,10,30\na,1,1\nb,2,4\nc,3,9\nd,4,16\n",
                  "id,x,y\nA,1,1\nA,2,4\nA Total,3,5\nB,3,9\nB,4,16\nB Total,7,25\nTotal,10,30\n",
                  "firm,x,y\nShell,1,1\nTotal,2,4\nEni,3,9\nMax,4,16\n",
                  "kind,x,y\nmean,1,1\nmedian,2,4\nmean,3,9\nmedian,4,16\n"});
  expect_refusal(rows + "Total,11,32\n", "line 6: the row 'Total' looks like a summary");
  expect_refusal("x,y\n1,1\n2,4\n3,9\n6,14\n", "line 5: this last row is the sum");
  expect_refusal(rows + "e,5,\n", "line 6, column 'y': the value is missing");
  EXPECT_EQ(x_and_y("x,y\n-1,2\n2,-1\n-1,-1\n0,0\n")[0].size(), 4U);
}

TEST(SavedTables, NoteAllThatIsLeftOut) {
  Notes notes;
  x_and_y("Squares\n,x,y,who\n,m,m2,\n0,1,1,a\n#1,7,7,b\n2,2,4,c\nTotal,3,5,\n", &notes);
  const std::string all = std::format("{}", notes);
  for (const char *words : {"line 1: left out as a title", "column 1 has no name", "'who' is left",
                            "line 3: left out as a row of units", "line 5: left out as a comment",
                            "line 7: left out as a total"})
    EXPECT_TRUE(all.contains(words)) << words << " in " << all;
  notes.clear();
  x_and_y("x,y\n1,1\n", &notes);
  EXPECT_TRUE(notes.empty());
}

TEST(SavedTables, ReadAnyTextThatIsQuotedByTheStandard) {
  std::mt19937 random(5);
  const Texts bits{"a", " ", ",", ";", "\t", "\"\"", "\n", "\r\n", "#", "12", "é", "'", "|", "\\"};
  for (int trial = 0; trial < 300; ++trial) {
    const char separator = ",;\t|"[random() % 4];
    const std::size_t place = random() % 3;
    const auto line = [&](Texts cells) {
      std::string note = "\"n";
      for (auto n = random() % 6; n > 0; --n)
        note += bits[random() % bits.size()];
      cells.insert(cells.begin() + place, note + '"');
      return cells[0] + separator + cells[1] + separator + cells[2] + '\n';
    };
    std::string text = line({"x", "y"});
    for (int x = 1; x <= 4; ++x)
      text += line({std::to_string(x), std::to_string(x * x)});
    expect_squares({text});
  }
}

TEST(InputColumns, AreMatchedByNameOrElseInOrder) {
  const Scratch scratch;
  const auto chosen = [&](const std::string &text, const Texts &inputs) {
    return columns_for_inputs(CsvFile(scratch.write("data.csv", text), "y"), "y", inputs);
  };
  EXPECT_EQ(chosen("b,a,y\n1,2,3\n", {"a", "b"}), (Texts{"a", "b"}));
  EXPECT_EQ(chosen("B,y,more,A\n1,2,3,4\n", {"a", "b"}), (Texts{"A", "B"}));
  EXPECT_EQ(chosen("q,p,y\n1,2,3\n", {"x", "y"}), (Texts{"q", "p"}));
  EXPECT_EQ(chosen("Unnamed: 0,t,y,kind\n0,1,2,a\n1,3,4,a\n2,5,6,b\n", {"x"}), Texts{"t"});
  EXPECT_EQ(chosen("index,y\n1,2\n2,3\n", {"x"}), Texts{"index"});
  EXPECT_TRUE(refusal_of([&] {
                chosen("x0,x1,y\n1,2,3\n", {"x1", "x2"});
              }).contains("'x1' by its name, but 'x0' by its place"));
}

TEST(InputColumns, OfARegressionLeaveOutIndicesAndRemarks) {
  const Scratch scratch;
  const auto chosen = [&](const std::string &text) {
    return feature_columns(CsvFile(scratch.write("data.csv", text), "y"), "y");
  };
  EXPECT_EQ(chosen("Unnamed: 0.1,Unnamed: 0,index,a,y,name,Notes,blank\n"
                   "5,0,2,1,1,#1,ok,\n3,1,0,2,4,#2,ok,\n4,2,1,3,9,A3,odd,\n"),
            Texts{"a"});
  EXPECT_EQ(chosen("index,share,y\n1.33,5%,1\n1.5,7%,2\n"), (Texts{"index", "share"}));
  EXPECT_TRUE(refusal_of([&] {
                chosen("a,sex,y\n1,m,1\n2,f,4\n3,m,9\n");
              }).contains("'sex' holds categories"));
}

TEST(ListedNames, MayHoldCommas) {
  const Texts names{"a", "b", "a, b", "door (east, top)", "1) in, out"};
  EXPECT_EQ(listed_names("1) in, out, door (east, top), a", names),
            (Texts{"1) in, out", "door (east, top)", "a"}));
  EXPECT_EQ(listed_names("\"a, b\", \"a\",", names), (Texts{"a, b", "a"}));
  EXPECT_THROW(listed_names("a, b", names), InputError);
}

TEST(Libsvm, LeavesOutQueryIds) {
  const Scratch scratch;
  Notes notes;
  const Examples examples =
      read_libsvm(scratch.write("ranks", "3 qid:7 1:0.5 2:1 # a\n2 qid:8 1:2 2:4\n"), &notes);
  EXPECT_EQ(examples.targets, (std::vector<double>{3, 2}));
  EXPECT_EQ(examples.blocks.at(0).dense, (std::vector<double>{0, 0.5, 1, 0, 2, 4}));
  EXPECT_EQ(notes.size(), 1U);
}

} // namespace
} // namespace rhoflow::testing
