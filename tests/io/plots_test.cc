#include "solvers/formula/interval.h"
#include "solvers/io/report.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

namespace rhoflow {
namespace {

using Style = Series::Style;

TEST(Plots, TextStaysText) {
  const testing::Scratch scratch;
  OutputFolder folder(scratch / "out", false);
  const std::string text = "a_b^2 `echo run` \"; @x $1 '\\n é";
  const auto figures = Plotter(folder).draw({{"../|name",
                                              text + "<script>",
                                              {text},
                                              {text},
                                              {{text, {1, 2}, {3, 4}}},
                                              HeatMap{text, {1, 2}, {3, 4}, {1, 2, 3, 4}}}});
  folder.commit();
  ASSERT_EQ(figures.size(), 1U);
  EXPECT_TRUE(std::filesystem::exists(scratch / "out/plots/____name.svg"));
  std::size_t n_copies = 0;
  for (std::size_t at = 0; (at = figures[0].svg.find(text, at + 1)) != std::string::npos;)
    ++n_copies;
  EXPECT_GE(n_copies, 5U);
  const std::string tag = "<script>";
  const Report report{
      tag,     {true, tag}, {{tag, tag}}, {{tag, tag, {{tag}, {tag}}, {}, {"\">" + tag}}},
      figures, {tag},       tag};
  EXPECT_EQ(report_html(report).find("<script"), std::string::npos);
}

TEST(Plots, AwkwardNumbersAreDrawnOrLeftOut) {
  const testing::Scratch scratch;
  OutputFolder folder(scratch / "out", false);
  const std::vector<double> x{0, 1, 10, 1000, infinity};
  const std::vector<double> y{1, -1, 1e-9, 2, std::nan("")};
  std::vector<Series> all_styles;
  for (const Style style : {Style::line, Style::dashed, Style::points, Style::line_and_points,
                            Style::guide, Style::bars})
    all_styles.push_back({"", x, y, style, std::vector(5, 3.0)});
  const auto figures =
      Plotter(folder).draw({{"logarithmic", "kept", {"x", true}, {"y", true}, all_styles},
                            {"blank", "left out", {"x"}, {"y", true}, {{"", {1, 2}, {0, -1}}}},
                            {"point", "kept", {"x"}, {"y"}, {{"", {0}, {1e-21}, Style::points}}}});
  ASSERT_EQ(figures.size(), 2U);
  for (const Figure &figure : figures) {
    EXPECT_EQ(figure.title, "kept");
    EXPECT_NE(figure.svg.find("</svg>"), std::string::npos);
  }
}

} // namespace
} // namespace rhoflow
