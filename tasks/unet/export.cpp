#include <maskwright/export/onnx/task_export.h>

namespace maskwright {

using namespace exporting;

namespace {

/// logits: [1, K, H, W]. The chance of each pixel's best class against its second.
Tensor confidence_of(const Tensor& logits) {
  if (logits.size(1) == 1) return logits.abs().sigmoid();
  const Tensor best = std::get<0>(logits.topk(2, 1));
  return (best.select(1, 0) - best.select(1, 1)).sigmoid();
}

class Export : public TaskExport {
  std::map<std::string, int> sources(const Graph& graph, bool /*plain*/) const override {
    return {{"logits", graph.maker_of(graph.outputs.at(0).second).inputs[0]}};
  }

  std::vector<std::pair<std::string, Shaped>> outputs(
      Builder& b, std::map<std::string, Shaped> sources,
      const Description& description) const override {
    const auto [logits, sizes] = sources.at("logits");
    if (sizes[1] == 1 && !description.plain)
      return {{kSigmoidOutput, {b.op("Sigmoid", {logits}), sizes}}};
    // int32, because TensorRT 10 would keep an int64 output, which earlier versions narrowed.
    const Value best = b.cast(sizes[1] == 1 ? b.op("Greater", {logits, b.scalar(0)})
                                            : b.op("ArgMax", {logits}, {{"axis", int64_t{1}}}),
                              Type::kInt32);
    Ints pixels{sizes[0], sizes[2], sizes[3]};
    if (!description.plain) pixels.push_back(1);
    return {{description.plain ? "labels" : kLabelsOutput, {b.reshape(best, pixels), pixels}}};
  }

  void complete_reference(Tensors& prediction, const Tensor& last_map) const override {
    prediction["confidence"] = confidence_of(last_map);
  }
};

}  // namespace

const TaskExport& TaskExport::unet() {
  static const Export part;
  return part;
}

}  // namespace maskwright
