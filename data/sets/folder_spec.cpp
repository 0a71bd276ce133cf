#include <maskwright/core/log.h>
#include <maskwright/data/dataset.h>
#include <maskwright/data/formats/labels.h>

namespace maskwright {
namespace fs = std::filesystem;

Spec spec_for_labels(const fs::path& labels, const std::vector<std::string>& overrides,
                     const fs::path& settings) {
  constexpr double kShare = 0.2;
  // A run is resumed and scored from anywhere, so its paths are whole.
  std::error_code error;
  fs::path place = fs::canonical(labels, error);
  if (error) refuse("{}: {}", labels.string(), error.message());
  // A linked label file goes with the images beside the link.
  if (!fs::is_directory(place))
    place = fs::canonical(fs::absolute(labels).parent_path()) / labels.filename();
  const LabelSplits found = find_label_sets(place);

  Spec spec = settings.empty() ? Spec() : load_spec(settings, overrides);
  DataSpec& data = spec.data;
  spec.origins.data.insert(spec.origins.data.end(), {data.train, data.val, found.test});
  data.train = found.train;
  data.val = is_given(found.val) ? found.val : found.test;
  data.more_train.clear();
  data.held_out.clear();
  if (!is_given(found.val) && is_given(found.test))
    log_info("{} has a test set and no validation set, so the test set is scored", labels.string());

  std::vector<std::string> changes = overrides;
  if (!found.train.masks.empty()) changes.insert(changes.begin(), "task=unet");
  apply_overrides(spec, changes);
  spec.named_keys.insert(found.train.masks.empty() ? "data.train.annotations" : "data.train.masks");
  if (!has_val_set(spec.data) && !spec.named_keys.contains("data.split")) spec.data.split = kShare;
  return spec;
}

}  // namespace maskwright
