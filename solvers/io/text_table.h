#pragma once

#include <string>
#include <vector>

namespace rhoflow {

/// Rows of cells that are ready for people to read. The first row is the header.
using TextTable = std::vector<std::vector<std::string>>;

/// Lines with their columns aligned, and no line end after the last.
std::string aligned(const TextTable &table);
/// A `tabular` that needs no package. Numbers such as 1.2e-05 are set as powers of ten.
std::string latex_tabular(const TextTable &table);
/// Quoted if need be. Text that a spreadsheet would take for a formula gets an apostrophe first.
std::string csv_cell(std::string text);

} // namespace rhoflow
