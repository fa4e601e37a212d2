#include "solvers/io/examples_reader.h"
#include "solvers/sampling/regression_network.h"
#include "solvers/sampling/sample.h"
#include "solvers/studies/study.h"
#include "tests/support/files.h"
#include "tests/support/made_up_examples.h"

#include <boost/iostreams/device/file.hpp>
#include <boost/iostreams/filter/bzip2.hpp>
#include <boost/iostreams/filter/gzip.hpp>
#include <boost/iostreams/filter/lzma.hpp>
#include <boost/iostreams/filtering_stream.hpp>
#include <gtest/gtest.h>

#include <numeric>

namespace rhoflow {
namespace {

/// A dense block, then a sparse one that is far wider.
Examples mixed_examples() {
  ExamplesBuilder builder;
  for (std::uint32_t row = 0; row < Examples::block_rows + 70; ++row)
    builder.add_row(
        std::sin(row),
        std::array<ExamplesBuilder::Entry, 2>{
            {{0, 5 + std::cos(row)}, {row < Examples::block_rows ? 1 : 3 * row, row % 7 + 1.0}}});
  return builder.finish();
}

TEST(Network, BackPropagationAgreesWithDifferences) {
  for (const Examples &data : {testing::made_up_examples(1100, 7, 7),
                               testing::made_up_examples(1100, 5000, 20), mixed_examples()})
    for (const std::vector<unsigned> &layers : {std::vector<unsigned>{10, 10, 10}, {29, 5}, {}})
      for (const bool standardize : {false, true}) {
        const Regression regression{data, {}, layers, 0.7, standardize};
        const NetworkShape shape(regression);
        RegressionNetwork network(shape);
        std::vector<double> parameters(shape.n_parameters);
        std::vector<double> direction = parameters;
        std::vector<double> gradient = parameters;
        RandomStream{}.normal(0, parameters);
        RandomStream{}.normal(1, direction);
        network.evaluate(parameters.data(), 1, nullptr, gradient.data());
        const auto value_at = [&](double distance) {
          std::vector<double> moved = parameters;
          for (std::size_t k = 0; k < moved.size(); ++k)
            moved[k] += distance * direction[k];
          double value = 0;
          network.evaluate(moved.data(), 1, &value, nullptr);
          return value;
        };
        const double slope =
            std::inner_product(gradient.begin(), gradient.end(), direction.begin(), 0.0);
        EXPECT_NEAR((value_at(1e-7) - value_at(-1e-7)) / 2e-7, slope, 1e-5 * std::abs(slope));
      }
}

TEST(Network, ComputesReluLayersOnDenseAndSparseRows) {
  const Regression regression{mixed_examples(), {}, {1}, 1, false};
  const NetworkShape shape(regression);
  std::vector<double> parameters(shape.n_parameters, 1);
  parameters[0] = -9;
  const auto outputs = RegressionNetwork(shape).predict(parameters.data(), regression.training);
  for (std::size_t row = 0; row < outputs.size(); ++row)
    ASSERT_NEAR(outputs[row], 1 + std::max(0.0, std::cos(row) + row % 7 - 3), 1e-12) << row;
}

TEST(Regression, ALinearModelHasItsGaussianPosterior) {
  // On x = +-1 with y = 3x, the posterior is w ~ N(3n/(n + 4), 1/(n + 4)), b ~ N(0, 1/(n + 4)).
  const Examples data = examples_from_columns({{1, -1, 1, -1}, {3, -3, 3, -3}});
  SamplingProblem problem;
  problem.samplers = {{SamplingMethod::mala, {}, 1000, 200}};
  problem.n_chains = 400;
  Observer silent;
  const Results results = sample(problem, Regression{data, data, {}, 4, false}, silent);
  for (const auto &[quantity, exact] :
       {std::pair{"test_loss", 2.5}, {"posterior_test_loss", 2.25}}) {
    const Estimate &loss = *results.find(quantity, 1000);
    EXPECT_NEAR(loss.value, exact, 4 * loss.error);
    EXPECT_LT(loss.error, 0.1);
  }
}

TEST(Regression, ThePosteriorMeanPredictsDiabetesAsWellAsLeastSquares) {
  constexpr double least_squares = 2694;
  ParameterFile file(testing::source_path("parameters/diabetes_network.prm"));
  for (const std::string change :
       {"Method=ula, mala, metropolis", "Step size=2e-4, 2e-4, 2e-5", "Steps=5000"})
    file.override_with("Particles/" + change);
  Observer silent;
  const Results results = read_study(file)->solve(silent);
  for (const std::string suffix : {"_1", "_2", "_3"})
    EXPECT_NEAR(results.find("posterior_test_loss" + suffix, 5000)->value / least_squares, 1, 0.15);
  EXPECT_TRUE(results.shortfall); // So few steps give the loss roughly, but do not mix.
}

template <class Compressor>
std::filesystem::path write_compressed(const std::filesystem::path &path, const std::string &text) {
  boost::iostreams::filtering_ostream stream;
  stream.push(Compressor());
  stream.push(boost::iostreams::file_sink(path.string(), std::ios::binary));
  stream << text;
  return path;
}

std::string complaint_about(const std::filesystem::path &path) {
  try {
    read_libsvm(path);
  } catch (const InputError &error) {
    return error.what();
  }
  return "none";
}

TEST(Libsvm, CompressedAndUntidyFilesReadAlikeAndTruncatedOnesAreRefused) {
  namespace io = boost::iostreams;
  const testing::Scratch scratch;
  const std::string text = "\xEF\xBB\xBF# title\r\n+1.5\t2:-3e0 1:2 \r\r-2 1:4 2:5 # note";
  for (const auto &path : {scratch.write("plain", text),
                           write_compressed<io::bzip2_compressor>(scratch / "a.bz2", text),
                           write_compressed<io::gzip_compressor>(scratch / "a.gz", text),
                           write_compressed<io::lzma_compressor>(scratch / "a.xz", text)}) {
    const Examples examples = read_libsvm(path);
    EXPECT_EQ(examples.targets, (std::vector{1.5, -2.0}));
    EXPECT_EQ(examples.blocks.at(0).dense, (std::vector<double>{0, 2, -3, 0, 4, 5}));
    std::filesystem::resize_file(path, std::filesystem::file_size(path) - 8);
    EXPECT_NE(complaint_about(path), "none") << path;
  }
}

TEST(Libsvm, AMalformedLineIsNamed) {
  const testing::Scratch scratch;
  for (const std::string line : {"1 2", "1 22", "1 a:2", "1 1:", "1 1:nan", "1 1:2,5", "1:2 2:3",
                                 "1 -1:2", "1 1:2 1:3", "1 99999999999:1", "1 1:+-2"})
    EXPECT_NE(complaint_about(scratch.write("bad", "1 1:1\n\n" + line)).find("bad, line 3"),
              std::string::npos)
        << line;
}

TEST(Regression, CsvColumnsAreMatchedByName) {
  const testing::Scratch scratch;
  scratch.write("train.libsvm", "1 1:2 2:3\n4 1:5 2:7\n0 2:1\n");
  scratch.write("train.csv", "a,y,b\n2,1,3\n5,4,7\n0,0,1\n");
  scratch.write("test.csv", "y;b;a\n1;3;2\n4;7;5\n0;1;0\n");
  ParameterFile file(scratch.write("case.prm", "set Problem = sampling\n"));
  const auto loss = [&](const std::string &training, const std::string &test) {
    file.override_with("Regression/Training file=" + training);
    file.override_with("Regression/Test file=" + test);
    file.override_with("Particles/Steps=500");
    Observer silent;
    return read_study(file)->solve(silent).find("test_loss", 500)->value;
  };
  const double from_libsvm = loss("train.libsvm", "train.libsvm");
  EXPECT_THROW(loss("train.csv", "test.csv"), InputError);
  file.override_with("Regression/Target column=y");
  EXPECT_EQ(loss("train.csv", "test.csv"), from_libsvm);
}

} // namespace
} // namespace rhoflow
