#pragma once

#include <CLI/CLI.hpp>

#include <filesystem>
#include <string>
#include <vector>

#include <maskwright/core/log.h>
#include <maskwright/data/dataset.h>

namespace maskwright::cli {

/// What `train` and `check` work on: a folder of labels, a spec or both, and overrides.
class RunInput {
 public:
  void add_options(CLI::App& app) {
    app.add_option("-e,--spec", file_, "A YAML or TAO spec; beside FOLDER, all but the data")
        ->type_name("SPEC");
    app.add_option("FOLDER", words_,
                   "Labelled images or a label file; then key=value, such as train.steps=500");
  }

  [[nodiscard]] Spec spec() const {
    if (has_labels()) return spec_for_labels(words_[0], {words_.begin() + 1, words_.end()}, file_);
    if (file_.empty())
      refuse("name a folder of labelled images or a label file, or a spec with -e");
    return load_spec(file_, words_);
  }

  [[nodiscard]] std::string name() const { return has_labels() ? words_[0] : file_.string(); }

 private:
  [[nodiscard]] bool has_labels() const {
    if (words_.empty()) return false;
    std::error_code ignored;
    // Beside a spec, a word that names nothing is more likely an override that lacks its value.
    return std::filesystem::exists(words_[0], ignored) ||
           (file_.empty() && words_[0].find('=') == std::string::npos);
  }

  std::filesystem::path file_;
  std::vector<std::string> words_;
};

}  // namespace maskwright::cli
