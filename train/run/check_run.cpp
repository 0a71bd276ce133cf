#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/task.h>
#include <maskwright/core/text.h>
#include <maskwright/data/check/summary.h>
#include <maskwright/data/image/output.h>
#include <maskwright/data/pixel_defaults.h>
#include <maskwright/data/reading.h>
#include <maskwright/eval/report/contact_sheet.h>
#include <maskwright/train/run/check_run.h>
#include <maskwright/train/run/start.h>

namespace maskwright {
namespace {

/// The spec that `train` would settle on. Adds the faults that only it shows.
Spec settle(Start start, const Spec& given, const Machine& machine, DataCheck& found) {
  inherit_for_data(start, found.train.dataset);
  Spec spec = choose_for_data(start, found.train.dataset, machine);
  raise_limits(spec, given, found.train.dataset);
  if (found.val) raise_limits(spec, given, found.val->dataset);

  const auto check_fit = [&](CheckedSet& set, bool scored) {
    Faults faults(Faults::Mode::kGather);
    check_channels(spec, set.dataset, faults);
    task<TaskData>(spec).check_limits(spec, set.dataset, scored, faults);
    std::ranges::move(faults.groups(), std::back_inserter(set.faults));
  };
  check_fit(found.train, false);
  if (found.val) check_fit(*found.val, true);
  return spec;
}

std::filesystem::path write_samples(const Spec& spec, const DataCheck& found,
                                    const std::filesystem::path& named) {
  std::filesystem::path file = named.empty() ? "samples.jpg" : named;
  Origins inputs = origins_of(spec, found.train.dataset);
  if (found.val)
    std::ranges::move(origins_of(spec, found.val->dataset).files, std::back_inserter(inputs.files));
  OutputGuard guard(std::move(inputs));
  const Recognizer is_ours = image_of_kind("samples", true);
  named.empty() ? guard.check_derived(file, is_ours) : guard.check_named(file, is_ours);
  write_image(file, contact_sheet(spec, found.train.dataset), "samples");
  return file;
}

}  // namespace

int64_t check_run(const Spec& given, const Machine& machine, const std::filesystem::path& samples,
                  std::ostream& out) {
  const Start start = start_of(given, machine, /*may_download=*/false);
  DataCheck found = check_data(start.spec, start.history);
  const bool can_train = found.train.has_examples();
  const Spec spec = can_train ? settle(start, given, machine, found) : start.spec;
  out << describe_faults(found) << describe_classes(spec, found);
  if (can_train) {
    out << "sizes are those that train takes on " << (machine.gpu ? "a GPU" : "the CPU") << '\n'
        << describe_sizes(spec, found.train.dataset);
    const std::filesystem::path file = write_samples(spec, found, samples);
    out << "augmented samples: " << printable(file.string()) << '\n';
  }
  out.flush();
  return found.errors();
}

}  // namespace maskwright
