#include <fmt/format.h>

#include <maskwright/core/onnx/rules.h>
#include <maskwright/export/onnx/task_export.h>

namespace maskwright {

using namespace exporting;

namespace {

std::vector<std::pair<std::string, Shaped>> plain_outputs(Builder& b,
                                                          std::map<std::string, Shaped> sources) {
  std::vector<std::pair<std::string, Shaped>> all;
  for (const std::string name : {"boxes", "scores", "labels", "masks"}) {
    if (!sources.contains(name)) continue;
    Shaped output = sources.extract(name).mapped();
    if (name == "labels") output.value = b.cast(output.value, Type::kInt32);
    if (name == "masks") output.value = b.op("Sigmoid", {output.value});
    all.emplace_back(name, output);
  }
  all.insert(all.end(), sources.begin(), sources.end());
  return all;
}

/// `x` spread over the other sizes of `shape`, at any batch size.
Value spread(Builder& b, const Value& x, Ints shape) {
  shape[0] = 1;
  return b.op("Expand", {x, b.ints(shape)});
}

class Export : public TaskExport {
  void trim_counts(ModelSpec& model, std::optional<int> objects) const override {
    constexpr int kLeastDetections = 30;
    constexpr int kLeastProposals = 200;
    const auto lower = [](int& count, int wanted) { count = std::min(count, wanted); };
    DetectionSpec& detection = model.detection;
    if (objects) lower(detection.max_detections, std::max(kLeastDetections, 2 * *objects));
    lower(model.rpn.test_post_nms_top_k, std::max(kLeastProposals, 3 * detection.max_detections));
    lower(model.rpn.test_pre_nms_top_k, 2 * model.rpn.test_post_nms_top_k);
    lower(detection.pre_nms_top_k, 4 * model.rpn.test_post_nms_top_k);
  }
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
  std::map<std::string, int> sources(const Graph& graph, bool plain) const override {
    std::map<std::string, int> values(graph.outputs.begin(), graph.outputs.end());
    if (!plain && values.contains("masks"))
      values["masks"] = graph.maker_of(values["masks"]).inputs[0];
    return values;
  }

  std::vector<std::pair<std::string, Shaped>> outputs(
      Builder& b, std::map<std::string, Shaped> sources,
      const Description& description) const override {
    if (description.plain) return plain_outputs(b, std::move(sources));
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
      if (planes.shape[1] == 1) masks.value = spread(b, masks.value, masks.shape);
    } else {
      // The parser insists on masks. One positive logit makes each the whole box.
      masks.value = spread(b, b.reshape(scores, {images, count, 1, 1, 1}), masks.shape);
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
