#include <iostream>
#include <memory>

#include <maskwright/cli/run_input.h>
#include <maskwright/cli/verbs.h>
#include <maskwright/train/machine.h>
#include <maskwright/train/run/check_run.h>

namespace maskwright::cli {

void describe_check(CLI::App& app) {
  struct Flags {
    RunInput input;
    CheckFiles files;
  };
  const auto flags = std::make_shared<Flags>();
  app.description(
      "Reads all the data of a folder or a spec and lists every fault. Trains nothing.");
  flags->input.add_options(app);
  app.add_option("-o,--samples", flags->files.samples,
                 "Where the picture of augmented samples goes; samples.jpg by default");
  app.add_option("--page", flags->files.page,
                 "Where the page of findings and labelled images goes; check.html beside the "
                 "samples by default");
  app.callback([flags] {
    const Spec spec = flags->input.spec();
    if (const int64_t errors = check_run(spec, machine_for(spec), flags->files, std::cout))
      refuse("{}: faults in the data that would stop training: {}", flags->input.name(), errors);
  });
}

}  // namespace maskwright::cli
