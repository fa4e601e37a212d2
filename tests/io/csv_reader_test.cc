#include "solvers/io/csv_reader.h"
#include "solvers/problem/input_error.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

namespace rhoflow::testing {
namespace {

Columns read(const std::string &text) {
  const Scratch scratch;
  return CsvFile(scratch.write("data.csv", text), "f").read({"x", "f"});
}

TEST(CsvFile, ReadsTablesAsPeopleSaveThem) {
  const Columns clean{{1.5, -2}, {0.25, 3000}};
  for (const char *text :
       {"x,f\n1.5,0.25\n-2,3e3\n", "\xEF\xBB\xBFX,F\r\n1.5,0.25\r\n\r\n-2,+3000",
        "x;f\r1,5;0,25\r;\r-2;3000\r", "\"f\"\t\"x\"\n0.25\t1.5\n3000\t−2\n",
        "Values of f against x\n\n# measured\nx , f,\n1.5, 0.25,\n-2 ,3000,\n,,\n",
        "# x f\n  1.5   0.25\n  -2  3000\n", "x,f\n\"1,5\",\"0,25\"\n-2,3000\n",
        ",x,note,f\n0,1.5,\"two\nlines, too\",0.25\n1,-2,,3000\n"})
    EXPECT_EQ(read(text), clean) << text;
}

TEST(CsvFile, NamesWhatItCannotRead) {
  const std::vector<std::pair<std::string, std::string>> faults{
      {"x,f\n1,2\n3,\n", "data.csv, line 3, column 'f': the value is missing"},
      {"x,f\n1,2\n#N/A,3\n", "line 3, column 'x': '#N/A' is not a number"},
      {"x,f\n1,NaN\n", "line 2, column 'f': 'NaN' is not a number"},
      {"x,f\n1,2\n1,5,2,5\n", "line 3: 4 cells, but the header has 2"},
      {"x;f\n1;1,234\n2;999\n", "'1,234' in line 2 may have a decimal mark or a thousands"},
      {"x;f\n0,5;1.234\n", "'1.234' in line 2 may have"},
      {"x,ff\n1,2\n", "has no header that names 'f'"},
      {"x,f,f\n1,2,3\n", "more than one column 'f'"},
      {"x,f\n", "no rows"},
      {"x,f\n1,\"2\n", "ends inside a quoted cell"}};
  for (const auto &[text, words] : faults)
    try {
      read(text);
      ADD_FAILURE() << text;
    } catch (const InputError &error) {
      EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
    }
}

} // namespace
} // namespace rhoflow::testing
