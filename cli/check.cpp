#include <memory>

#include <maskwright/cli/verbs.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/log.h>
#include <maskwright/core/text.h>
#include <maskwright/data/check/summary.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/output.h>
#include <maskwright/data/reading.h>
#include <maskwright/eval/report/contact_sheet.h>
#include <maskwright/train/run/defaults.h>
#include <maskwright/train/run/inherit.h>

namespace maskwright::cli {
namespace {

struct CheckFlags {
  std::string spec;
  std::vector<std::string> overrides;
  std::string samples;
};

void check(const CheckFlags& flags) {
  Spec given = load_spec(flags.spec, flags.overrides);
  if (is_checkpoint(given.model.pretrained)) {
    given = inherit_architecture(given, read_checkpoint(given.model.pretrained));
  }
  const DataCheck found = check_data(given);
  fmt::print("{}{}", describe_faults(found), describe_classes(given, found));
  if (found.train.has_examples()) {
    const Dataset& dataset = found.train.dataset;
    const Spec spec = with_defaults(given, dataset, {.gpu = given.device != "cpu"});
    fmt::print("{}", describe_sizes(spec, dataset));
    const std::string samples = flags.samples.empty() ? "samples.jpg" : flags.samples;
    Origins inputs = origins_of(spec, dataset);
    if (found.val)
      std::ranges::move(origins_of(spec, found.val->dataset).files,
                        std::back_inserter(inputs.files));
    OutputGuard guard(std::move(inputs));
    const Recognizer is_ours = image_of_kind("samples", true);
    flags.samples.empty() ? guard.check_derived(samples, is_ours)
                          : guard.check_named(samples, is_ours);
    write_image(samples, contact_sheet(spec, dataset), "samples");
    fmt::print("augmented samples: {}\n", printable(samples));
  }
  if (found.errors() > 0) std::fflush(stdout);
  if (found.errors() > 0) {
    refuse("{}: faults in the data that would stop training: {}", flags.spec, found.errors());
  }
}

}  // namespace

void describe_check(CLI::App& app) {
  const auto flags = std::make_shared<CheckFlags>();
  app.description("Reads all of a spec's data and lists every fault. Trains nothing.");
  app.add_option("-e,--spec", flags->spec, "A YAML or TAO spec")->required();
  app.add_option("-o,--samples", flags->samples,
                 "Where the picture of augmented samples goes; samples.jpg by default");
  app.add_option("overrides", flags->overrides, "key=value");
  app.callback([flags] { check(*flags); });
}

}  // namespace maskwright::cli
