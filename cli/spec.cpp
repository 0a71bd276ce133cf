#include <iostream>
#include <memory>

#include <maskwright/cli/verbs.h>
#include <maskwright/core/checkpoint.h>
#include <maskwright/core/io/safetensors.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/fields.h>

namespace maskwright::cli {
namespace {

struct Flags {
  std::string file;
  std::vector<std::string> overrides;
  bool reference = false;
};

void print_spec(const Flags& flags) {
  if (flags.file.empty()) refuse("name a spec: maskwright spec FILE [key=value ...]");
  Spec spec;
  if (is_checkpoint(flags.file) || flags.file.ends_with(".safetensors")) {
    spec = read_checkpoint(flags.file).spec;
    apply_overrides(spec, flags.overrides);
  } else {
    spec = load_spec(flags.file, flags.overrides);
  }
  // Only training reads these weights, so only there is this an error.
  if (const std::string advice = foreign_weights_advice(spec.model.pretrained); !advice.empty()) {
    log_warning("{}: {}", spec.model.pretrained, advice);
  }
  std::cout << to_yaml(spec);
}

}  // namespace

void describe_spec(CLI::App& app) {
  const auto flags = std::make_shared<Flags>();
  app.description("Prints a spec as YAML, with all its keys.");
  app.add_option("file", flags->file, "A YAML or TAO spec, or a checkpoint");
  app.add_option("overrides", flags->overrides, "key=value");
  app.add_flag("--reference", flags->reference, "Print the reference of all keys, as Markdown");
  app.callback([flags] {
    if (flags->reference) {
      std::cout << spec_detail::reference_page();
    } else {
      print_spec(*flags);
    }
  });
}

}  // namespace maskwright::cli
