#include "tests/fuzz/fuzz_target.h"

#include "solvers/problem/input_error.h"
#include "tests/support/files.h"

namespace rhoflow::testing {

std::filesystem::path saved_as(const std::string &name, const std::string &bytes) {
  static const Scratch scratch;
  // Writing over a file would make ext4 flush it to the disk.
  std::filesystem::remove(scratch / name);
  return scratch.write(name, bytes);
}

void require(bool condition, const char *expectation) {
  if (!condition)
    throw std::logic_error(expectation);
}

} // namespace rhoflow::testing

extern "C" int LLVMFuzzerTestOneInput(const char *bytes, std::size_t size) {
  using rhoflow::testing::require;
  try {
    rhoflow::testing::try_input({bytes, size});
  } catch (const rhoflow::InputError &error) {
    require(*error.what() != '\0', "a refusal gives its cause");
  } catch (const rhoflow::FormulaError &error) {
    require(*error.what() != '\0', "a refusal gives its cause");
  }
  return 0;
}
