#include <algorithm>

#include <maskwright/core/io/files.h>
#include <maskwright/eval/report/pages.h>
#include <maskwright/eval/report/report.h>
#include <maskwright/eval/task_scoring.h>

namespace maskwright {
namespace report {

Html confusion_cards(const PairCounts& counts, const std::vector<std::string>& names,
                     const std::string& unit) {
  constexpr size_t kListed = 8;
  constexpr size_t kMostNamesSideBySide = 9;
  std::vector<std::pair<std::pair<int, int>, int64_t>> mistakes;
  std::copy_if(counts.begin(), counts.end(), std::back_inserter(mistakes),
               [](const auto& cell) { return cell.first.first != cell.first.second; });
  std::ranges::stable_sort(mistakes, std::greater(), [](const auto& cell) { return cell.second; });
  mistakes.resize(std::min(mistakes.size(), kListed));
  std::vector<std::vector<Html>> rows;
  for (const auto& [pair, count] : mistakes) {
    rows.push_back({html("{} → {}", names[pair.first], names[pair.second]), text(grouped(count))});
  }
  Html cards = card("", confusion_matrix(counts, names));
  if (!rows.empty()) cards += card("Commonest mistakes", table({"True → predicted", unit}, rows));
  return names.size() <= kMostNamesSideBySide ? grid(cards) : cards;
}

Html doubts_section(const LabelReview& review, const std::vector<std::string>& heads,
                    const std::vector<std::vector<Html>>& rows, const Html& figures) {
  constexpr size_t kShown = 10;
  const std::string looked =
      fmt::format("The model looked at {} of the {}.", grouped(std::ssize(review.images)),
                  counted(std::ssize(review.dataset.images), "training image", "training images"));
  const std::string_view title = "Training labels to check";
  if (rows.empty()) return section(title, looked + " It agrees with all their labels.", {});
  return section(title,
                 looked +
                     " It disagrees most with these labels, though it was trained on them. Each is "
                     "a fault in the labels, or a hard case.",
                 card("", table(heads, rows, kShown)) + figures);
}

void add_gap_finding(Page& page, const Subject& subject, std::string_view figure, double training,
                     double validation) {
  constexpr double kWideGap = 0.15;
  constexpr int64_t kFewestImages = 16;  // The figures of fewer differ that much by chance.
  const LabelReview& review = *subject.review;
  if (&review.dataset == &subject.dataset || std::ssize(review.images) < kFewestImages ||
      validation < 0 || training - validation < kWideGap) {
    return;
  }
  page.findings.insert(
      page.findings.begin(),
      html("<b>The model overfits its training images</b>: {} is {} on them and {} on the "
           "validation images. Add images like the latter, or augmentation.",
           figure, points(training), points(validation)));
}

}  // namespace report

bool is_report(std::string_view contents) {
  return contents.substr(0, 1024).find(R"(<meta name="generator" content="Maskwright report )") !=
         std::string_view::npos;
}

void write_report(const std::filesystem::path& file, const Evaluation& evaluation,
                  const Dataset& dataset, const ReportOptions& options) {
  const report::Subject subject{evaluation, dataset, report::read_history(options.metrics),
                                static_cast<size_t>(std::max(options.worst_images, 0)),
                                options.review};
  report::Page page = task<TaskScoring>(evaluation).page(subject);
  page.title = options.title.empty() ? "Evaluation" : options.title;
  // Only the last part of the path: the page is made to be passed on.
  const std::string source = std::filesystem::path(dataset.name).filename();
  if (!source.empty()) page.subtitle += " · " + source;
  write_file(file, report::render(page));
}

}  // namespace maskwright
