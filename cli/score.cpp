#include <maskwright/cli/score_truth.h>
#include <maskwright/cli/verbs.h>
#include <maskwright/data/formats/labels.h>

namespace maskwright::cli {

void describe_score(CLI::App& app) {
  describe_score_of(app, [](const std::filesystem::path& labels, Faults& faults) {
    return Truth{read_truth(labels, faults), label_files(labels)};
  });
}

}  // namespace maskwright::cli
