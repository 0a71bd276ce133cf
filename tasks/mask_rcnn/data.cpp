#include <map>

#include <maskwright/data/targets.h>
#include <maskwright/data/task_data.h>
#include <maskwright/tasks/mask_rcnn/batches.h>
#include <maskwright/tasks/mask_rcnn/limits.h>
#include <maskwright/tasks/mask_rcnn/sizes.h>

namespace maskwright {

namespace {

class Data : public TaskData {
  void check_targets(const Dataset& dataset, const Spec& spec, Faults& faults) const override {
    check_something_to_learn(dataset,
                             {.masks = spec.model.include_mask,
                              .cure = "; set model.include_mask=false to train boxes only"},
                             faults);
  }

  void check_limits(const Spec& spec, const Dataset& dataset, bool scored,
                    Faults& faults) const override {
    check_object_limits(spec, dataset, scored, faults);
  }

  bool varies_canvas(const Spec& spec) const override { return spec.data.aspect_buckets; }

  std::unique_ptr<BatchFiller> batch_filler(const Spec& spec, const Dataset& dataset,
                                            const LoaderOptions& options) const override {
    return make_object_filler(spec, dataset, options);
  }

  Presence presence(const Dataset& dataset, const ImageRecord& image) const override {
    std::map<int, int64_t> counts;
    for (const Object& object : dataset.objects_of(image)) {
      if (!object.crowd) ++counts[object.category];
    }
    return {counts.begin(), counts.end()};
  }

  std::string describe_amount(int64_t amount, int64_t /*total*/) const override {
    return std::to_string(amount);
  }

  std::string describe_sizes(const Spec& spec, const Dataset& dataset) const override {
    return describe_objects(spec, dataset) + describe_object_limits(spec, dataset);
  }
};

}  // namespace

const TaskData& TaskData::mask_rcnn() {
  static const Data part;
  return part;
}

}  // namespace maskwright
