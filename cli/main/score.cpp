// Readers of other labels than COCO's open images, and the codecs take longer to load than a
// COCO-sized job takes to score. So this program leaves those labels to `maskwright score`.
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include <maskwright/cli/score_truth.h>
#include <maskwright/cli/verbs.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/data/formats/recognize.h>

namespace {

[[noreturn]] void hand_over(int argc, char** argv) {
  std::string program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("maskwright");
  std::string verb = "score";
  std::vector<char*> words{program.data(), verb.data()};
  words.insert(words.end(), argv + 1, argv + argc + 1);
  ::execv(program.c_str(), words.data());
  throw std::system_error(errno, std::generic_category(), "cannot start " + program);
}

}  // namespace

int main(int argc, char** argv) {
  using namespace maskwright;
  const auto read = [&](const std::filesystem::path& labels, Faults& faults) {
    if (!goes_to_coco(labels)) hand_over(argc, argv);
    return cli::Truth{read_coco(labels, {}, faults)};
  };
  return cli::run(argc, argv, [&](CLI::App& app) { cli::describe_score_of(app, read); });
}
