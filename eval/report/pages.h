#pragma once

#include <string>
#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/eval/evaluation.h>
#include <maskwright/eval/report/history.h>
#include <maskwright/eval/report/review.h>

namespace maskwright::report {

struct Subject {
  const Evaluation& evaluation;
  const Dataset& dataset;
  History history;
  size_t worst_images = 0;
  const LabelReview* review = nullptr;
};

// What both pages use.

inline constexpr size_t kMostDoubts = 50;

/// The matrix, and beside it the commonest mistakes. `unit` names what is counted.
[[nodiscard]] Html confusion_cards(const PairCounts& counts, const std::vector<std::string>& names,
                                   const std::string& unit);

/// The ranking of training labels, and the figures of its first images.
[[nodiscard]] Html doubts_section(const LabelReview& review, const std::vector<std::string>& heads,
                                  const std::vector<std::vector<Html>>& rows, const Html& figures);

/// Says that the run overfits if a figure is far better on the reviewed images than on the others.
void add_gap_finding(Page& page, const Subject& subject, std::string_view figure, double training,
                     double validation);

}  // namespace maskwright::report
