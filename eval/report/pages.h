#pragma once

#include <functional>
#include <string>
#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/eval/evaluation.h>
#include <maskwright/eval/report/history.h>

namespace maskwright::report {

struct Subject {
  const Evaluation& evaluation;
  const Dataset& dataset;
  History history;
  size_t worst_images = 0;
};

// What both pages use.

inline constexpr int kPictureSide = 448;

/// The matrix, and beside it the commonest mistakes. `unit` names what is counted.
[[nodiscard]] Html confusion_cards(const PairCounts& counts, const std::vector<std::string>& names,
                                   const std::string& unit);

/// Makes `count` comparisons on all cores. One whose files can no longer be read says so instead.
[[nodiscard]] Html gallery(size_t count, const std::function<Html(size_t)>& compare);

}  // namespace maskwright::report
