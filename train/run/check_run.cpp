#include <maskwright/core/io/files.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/task.h>
#include <maskwright/core/text.h>
#include <maskwright/data/check/summary.h>
#include <maskwright/data/image/output.h>
#include <maskwright/data/pixel_defaults.h>
#include <maskwright/data/reading.h>
#include <maskwright/eval/report/check_page.h>
#include <maskwright/eval/report/contact_sheet.h>
#include <maskwright/train/run/check_run.h>
#include <maskwright/train/run/start.h>

namespace maskwright {
namespace {

constexpr const char* kPageKind = "check page";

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

/// Fills in the names that were not given, and refuses those that may not be written.
CheckFiles settle_files(const CheckFiles& named, const Spec& spec, const DataCheck& found) {
  Origins inputs = origins_of(spec, found.train.dataset);
  if (found.val)
    std::ranges::move(origins_of(spec, found.val->dataset).files, std::back_inserter(inputs.files));
  OutputGuard guard(std::move(inputs));
  const auto settle_one = [&](const std::filesystem::path& given, const std::filesystem::path& own,
                              const Recognizer& is_ours) {
    given.empty() ? guard.check_derived(own, is_ours) : guard.check_named(given, is_ours);
    return given.empty() ? own : given;
  };
  CheckFiles files;
  if (found.train.has_examples())
    files.samples = settle_one(named.samples, "samples.jpg", image_of_kind("samples", true));
  files.page =
      settle_one(named.page, named.samples.parent_path() / "check.html", sealed_as(kPageKind));
  return files;
}

}  // namespace

int64_t check_run(const Spec& given, const Machine& machine, const CheckFiles& named,
                  std::ostream& out) {
  const Start start = start_of(given, machine, /*may_download=*/false);
  DataCheck found = check_data(start.spec, start.history);
  const bool can_train = found.train.has_examples();
  const Spec spec = can_train ? settle(start, given, machine, found) : start.spec;
  out << describe_faults(found) << describe_classes(spec, found);
  const std::string sizes = can_train ? describe_sizes(spec, found.train.dataset) : "";
  if (can_train)
    out << "sizes are those that train takes on " << (machine.gpu ? "a GPU" : "the CPU") << '\n'
        << sizes;
  const CheckFiles files = settle_files(named, spec, found);
  cv::Mat samples;
  if (can_train) {
    samples = contact_sheet(spec, found.train.dataset);
    write_image(files.samples, samples, "samples");
    out << "augmented samples: " << printable(files.samples.string()) << '\n';
  }
  const std::string page = report::render(report::check_page(spec, found, sizes, samples));
  write_file(files.page, sealed(page + "<!-- ", kPageKind, " -->\n"));
  out << "all this, with pictures: " << printable(files.page.string()) << '\n';
  out.flush();
  return found.errors();
}

}  // namespace maskwright
