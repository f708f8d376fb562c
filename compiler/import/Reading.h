// A file does not say which of its dynamic sizes is the batch, or which input marks the padding. A
// reading is one answer to that, with all that follows from it.

#pragma once

#include "compiler/import/ImportedModel.h"
#include "compiler/import/Schedule.h"

namespace kiln::aten {

struct Reading {
  /// The outputs to compute, and the steps that they need.
  std::vector<Output> outputs;
  std::shared_ptr<const Schedule> schedule;
  std::map<std::string, Extent::Kind> symbols;
  Point example;
  int64_t maxLength = 1;
  /// Whether the mask is taken to mark every token as real.
  bool removesPadding = false;

  // A trial build finds these.
  pef::SignatureT signature;
  Findings findings;
  std::set<std::string> unusedParameters;
};

/// Tries the possible readings, and returns the best. Throws the error of the first if none works.
Reading findReading(const Program &program, const ImportSettings &settings);

} // namespace kiln::aten
