#include <fmt/format.h>

#include <maskwright/core/onnx/rules.h>
#include <maskwright/export/onnx/task_export.h>

namespace maskwright {

using namespace exporting;

namespace {

class Export : public TaskExport {
  std::vector<std::string> limits_passed(const Spec& spec) const override {
    const ModelSpec& model = spec.model;
    const std::pair<const char*, int> counts[] = {
        {"model.rpn.test_pre_nms_top_k", model.rpn.test_pre_nms_top_k},
        {"model.rpn.test_post_nms_top_k", model.rpn.test_post_nms_top_k},
        {"model.detection.pre_nms_top_k", model.detection.pre_nms_top_k},
        {"model.detection.max_detections", model.detection.max_detections}};
    std::vector<std::string> passed;
    for (const auto& [key, count] : counts) {
      if (count <= kMaxTopK) continue;
      passed.push_back(fmt::format(
          "{} is {}, but TensorRT's TopK must stay under {}: an export selects in several passes, "
          "which is slower, and TensorRT's NMS may look at fewer boxes than that; lower it to "
          "avoid "
          "both",
          key, count, kTopKLimit));
    }
    return passed;
  }

  /// DeepStream's parser picks each mask's plane, so the file gives them all.
  std::map<std::string, int> sources(const Graph& graph) const override {
    std::map<std::string, int> values(graph.outputs.begin(), graph.outputs.end());
    if (values.contains("masks")) values["masks"] = graph.maker_of(values["masks"]).inputs[0];
    return values;
  }

  std::vector<std::pair<std::string, Shaped>> outputs(
      Builder& b, std::map<std::string, Shaped> sources,
      const Description& description) const override {
    const auto take = [&](const char* name) { return sources.extract(name).mapped(); };
    const auto [scores, sizes] = take("scores");
    const int64_t images = sizes[0];
    const int64_t count = sizes[1];
    const Value boxes = b.gather(take("boxes").value, b.ints({1, 0, 3, 2}), 2);
    const Value labels = b.reshape(take("labels").value, {images, count, 1});
    const Value rows = b.concat({boxes, labels, b.reshape(scores, {images, count, 1})}, 2);

    Shaped masks{.shape = {images, count, std::ssize(description.classes) + 1, 1, 1}};
    if (sources.contains("masks")) {
      const Shaped planes = take("masks");
      masks.shape[3] = planes.shape[2];
      masks.shape[4] = planes.shape[3];
      masks.value = b.reshape(planes.value,
                              {images, count, planes.shape[1], planes.shape[2], planes.shape[3]});
      // Fine masks have one plane, whatever the class.
      if (planes.shape[1] == 1) masks.value = b.op("Expand", {masks.value, b.ints(masks.shape)});
    } else {
      // The parser insists on masks. One positive logit makes each the whole box.
      masks.value =
          b.op("Expand", {b.reshape(scores, {images, count, 1, 1, 1}), b.ints(masks.shape)});
    }
    std::vector<std::pair<std::string, Shaped>> all{{kDetectionsOutput, {rows, {images, count, 6}}},
                                                    {kMasksOutput, masks}};
    all.insert(all.end(), sources.begin(), sources.end());
    return all;
  }
};

}  // namespace

const TaskExport& TaskExport::mask_rcnn() {
  static const Export part;
  return part;
}

}  // namespace maskwright
