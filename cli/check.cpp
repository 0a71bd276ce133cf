#include <memory>

#include <maskwright/cli/verbs.h>
#include <maskwright/core/log.h>
#include <maskwright/data/check/summary.h>
#include <maskwright/data/image.h>
#include <maskwright/eval/report/contact_sheet.h>
#include <maskwright/train/run/defaults.h>
#include <maskwright/train/run/inherit.h>

namespace maskwright::cli {
namespace {

struct CheckFlags {
  std::string spec;
  std::vector<std::string> overrides;
  std::string samples = "samples.jpg";
};

void check(const CheckFlags& flags) {
  Spec given = load_spec(flags.spec, flags.overrides);
  if (is_checkpoint(given.model.pretrained)) {
    given = inherit_architecture(given, read_checkpoint_header(given.model.pretrained));
  }
  const DataCheck found = check_data(given);
  fmt::print("{}{}", describe_faults(found), describe_classes(given.task, found));
  if (found.train.has_examples()) {
    const Dataset& dataset = found.train.dataset;
    const Spec spec = with_defaults(given, dataset, {.gpu = given.device != "cpu"});
    fmt::print("{}", describe_sizes(spec, dataset));
    write_image(flags.samples, contact_sheet(spec, dataset));
    fmt::print("augmented samples: {}\n", flags.samples);
  }
  std::fflush(stdout);
  if (found.errors() > 0) {
    refuse("{}: faults in the data that would stop training: {}", flags.spec, found.errors());
  }
}

}  // namespace

void describe_check(CLI::App& app) {
  const auto flags = std::make_shared<CheckFlags>();
  app.description("Reads all of a spec's data and lists every fault. Trains nothing.");
  app.add_option("-e,--spec", flags->spec, "A YAML or TAO spec")->required();
  app.add_option("-o,--samples", flags->samples, "Where the picture of augmented samples goes")
      ->capture_default_str();
  app.add_option("overrides", flags->overrides, "key=value");
  app.callback([flags] { check(*flags); });
}

}  // namespace maskwright::cli
