#pragma once

#include "solvers/io/csv_reader.h"

namespace rhoflow {

/// The columns beside `target` that a regression learns from: all but an index and remarks.
std::vector<std::string> feature_columns(const CsvFile &table, const std::string &target);

/// The column for each input: those with the inputs' names or else, in order, the columns of
/// numbers, of which there may then be too few or too many. Throws an `InputError` if names and
/// order contradict each other.
std::vector<std::string> columns_for_inputs(const CsvFile &table, const std::string &target,
                                            const std::vector<std::string> &inputs,
                                            Notes *notes = nullptr);

} // namespace rhoflow
