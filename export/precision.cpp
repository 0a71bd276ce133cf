#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <cmath>

#include <maskwright/core/log.h>
#include <maskwright/export/onnx/histogram.h>
#include <maskwright/export/onnx/lower.h>
#include <maskwright/export/precision.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/recorder.h>

namespace maskwright::exporting {
namespace {

using Role = Op::Role;

// FP16 ends at 65,504. The margin is for other images, and for sums before their activation.
constexpr float kHalfLimit = 65504.0F / 16;
// A layer is not quantized if rounding adds more than this share to its output's variance.
constexpr double kMostNoise = 0.003;
constexpr size_t kNoiseSamples = 8;
constexpr float kLeastRange = 1e-12F;  // Keeps the scale of a dead channel positive.

/// Runs the model on the first `count` samples and shows `observer` the values that count: maps and
/// features, without the rows that were pooled from empty slots.
void observe(Model& model, const Graph& graph, const Samples& samples, size_t count,
             const Observer& observer) {
  std::set<int> wanted;
  std::map<int, int> boxes_of;  // For each value with a row for each box.
  std::map<int, Tensor> used;   // For each value of boxes, bool [R].
  for (const Node& node : graph.nodes) {
    if (node.op->role() == Role::kDecision) continue;
    wanted.insert(node.outputs[0]);
    if (node.op->role() == Role::kPooling) {
      boxes_of[node.outputs[0]] = node.inputs.back();
      used.try_emplace(node.inputs.back());
    } else if (boxes_of.contains(node.inputs[0])) {
      boxes_of[node.outputs[0]] = boxes_of[node.inputs[0]];
    }
  }
  const Observer filter = [&](int value, const Tensor& tensor) {
    if (used.contains(value)) used[value] = tensor.ne(0).any(-1).flatten();
    if (!wanted.contains(value)) return;
    const Tensor rows = boxes_of.contains(value) ? tensor.index({used[boxes_of[value]]}) : tensor;
    if (rows.numel() > 0) observer(value, rows);
  };
  for (size_t i = 0; i < count; ++i) {
    record(model, to_tensor(samples[i * samples.size() / count]), filter);
  }
}

float peak(const Tensor& x) {
  const auto [least, most] = x.aminmax();
  return std::max(-least.item<float>(), most.item<float>());
}

/// The largest magnitude of each output channel's weights, in steps; it broadcasts to the weight.
Tensor weight_scales(const Tensor& weight, const Product& op) {
  std::vector<int64_t> others;
  for (int64_t axis = 0; axis < weight.dim(); ++axis) {
    if (axis != op.output_dim()) others.push_back(axis);
  }
  return weight.abs().amax(others, true).clamp_min(kLeastRange) / kInt8Steps;
}

Quantization quantization_for(const Node& node, float input_scale) {
  const Product& op = *as_product(*node.op);
  const FoldedWeights layer = op.owner.folded();
  const Array scales = to_array(weight_scales(layer.weight, op));
  return {
      input_scale, {scales.as<float>().begin(), scales.as<float>().end()}, to_array(layer.bias)};
}

/// The products that may be quantized. Those that read the image or give a head's result are few
/// and cheap, and their error would reach the outputs undamped.
std::vector<size_t> int8_candidates(const Graph& graph) {
  std::set<int> images;
  std::set<int> results;
  for (const Node& node : graph.nodes) {
    if (node.op->role() == Role::kImage) images.insert(node.outputs[0]);
    if (node.op->role() == Role::kDecision) results.insert(node.inputs.begin(), node.inputs.end());
  }
  for (const Node& node : graph.nodes) {
    if (node.op->role() != Role::kPlacing) continue;
    if (images.contains(node.inputs[0])) images.insert(node.outputs[0]);
    if (results.contains(node.outputs[0])) results.insert(node.inputs[0]);
  }
  std::vector<size_t> candidates;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const Product* product = as_product(*node.op);
    if (product == nullptr || !product->can_quantize()) continue;
    if (images.contains(node.inputs[0]) || results.contains(node.outputs[0])) continue;
    candidates.push_back(index);
  }
  return candidates;
}

/// Sums for the mean and variance of each channel.
struct Moments {
  void add(const Tensor& rows) {
    count += rows.size(0);
    sum = sum + rows.sum(0).to(at::kDouble);
    squares = squares + rows.square().sum(0).to(at::kDouble);
  }
  [[nodiscard]] Tensor mean() const { return sum / count; }
  [[nodiscard]] double variance() const {
    return (squares / count - mean().square()).sum().item<double>();
  }

  int64_t count = 0;
  Tensor sum = at::zeros({}, at::kDouble);
  Tensor squares = at::zeros({}, at::kDouble);
};

/// Measures what rounding does to each node's output. Its bias makes up for the mean of the error,
/// and a node whose remaining error is large is left unrounded, as is such a residual.
void mend_int8(Model& model, const Samples& samples, Network& network) {
  std::map<size_t, Moments> signals;
  std::map<size_t, Moments> errors;
  const auto rounded = [](const Tensor& x, const auto& scale) {
    return (x / scale).round_().clamp_(-kInt8Steps - 1, kInt8Steps).mul_(scale);
  };
  const Observer measure = [&](int value, const Tensor& x) {
    for (auto& [index, quantization] : network.int8_nodes) {
      const Node& node = network.graph.nodes[index];
      if (float& scale = quantization.residual_scale;
          scale > 0 && node.inputs[1] == value &&
          (rounded(x, scale) - x).square_().mean().item<double>() >
              kMostNoise * x.var().item<double>()) {
        scale = 0;
      }
      if (node.inputs[0] != value) continue;
      const Product& op = *as_product(*node.op);
      const Tensor weight = op.owner.folded().weight;
      const Tensor exact = op.multiply(x, weight);
      const Tensor coarse = op.multiply(rounded(x, quantization.input_scale),
                                        rounded(weight, weight_scales(weight, op)));
      signals[index].add(exact);
      errors[index].add(coarse - exact);
    }
  };
  observe(model, network.graph, samples, std::min(samples.size(), kNoiseSamples), measure);

  std::set<std::string> noisy;
  for (const auto& [index, error] : errors) {
    if (error.count < 2) continue;  // One row has no variance to judge by.
    if (error.variance() > kMostNoise * signals[index].variance()) {
      noisy.insert(network.graph.nodes[index].op->layer);
      network.int8_nodes.erase(index);
    } else {
      Array& bias = network.int8_nodes[index].bias;
      bias = to_array(to_tensor(bias) - error.mean().to(at::kFloat));
    }
  }
  if (!noisy.empty()) log_info("too sensitive for INT8: {}", fmt::join(noisy, ", "));
}

/// Takes FP16 from the INT8 layers, and from what follows them up to the next product: runtimes
/// carry INT8 through such nodes only if no cast stands in the way.
void keep_int8_chains(Network& network) {
  std::set<int> chained;
  for (size_t index = 0; index < network.graph.nodes.size(); ++index) {
    const Node& node = network.graph.nodes[index];
    if (as_product(*node.op) != nullptr
            ? network.int8_nodes.contains(index)
            : !node.inputs.empty() && chained.contains(node.inputs[0])) {
      network.half_nodes.erase(index);
      chained.insert(node.outputs[0]);
    }
  }
}

}  // namespace

void choose_fp16(Model& model, const Samples& samples, Network& network) {
  std::set<int> large;
  observe(model, network.graph, samples, std::min(samples.size(), kNoiseSamples),
          [&](int value, const Tensor& tensor) {
            if (!(peak(tensor) <= kHalfLimit)) large.insert(value);
          });
  const auto is_large = [&](int value) { return large.contains(value); };
  const std::vector<float> peaks = rehearse(network.graph, model.spec);
  int kept = 0;
  for (size_t index = 0; index < network.graph.nodes.size(); ++index) {
    const Node& node = network.graph.nodes[index];
    if (node.op->role() != Role::kMaps && node.op->role() != Role::kPlacing) continue;
    if (std::ranges::any_of(node.inputs, is_large) || is_large(node.outputs[0]) ||
        peaks[index] > kHalfLimit) {
      ++kept;
    } else {
      network.half_nodes.insert(index);
    }
  }
  if (kept > 0) log_info("{} layers stay in FP32, since they might overflow FP16", kept);
}

void measure_ranges(Model& model, const Samples& samples, Network& network) {
  log_info("calibrating on {} images", samples.size());
  std::map<int, Histogram> histograms;
  observe(model, network.graph, samples, samples.size(), [&](int value, const Tensor& tensor) {
    // The order of the numbers does not matter, so a channels-last map need not be copied.
    const Tensor numbers = tensor.is_non_overlapping_and_dense() ? tensor : tensor.contiguous();
    histograms[value].add({numbers.const_data_ptr<float>(), static_cast<size_t>(numbers.numel())});
  });
  for (const auto& [value, histogram] : histograms) {
    network.scales[value] = std::max(histogram.best_range(), kLeastRange) / kInt8Steps;
  }
}

void calibrate_int8(Model& model, const Samples& samples, Network& network) {
  measure_ranges(model, samples, network);
  bool unseen = false;
  for (const size_t index : int8_candidates(network.graph)) {
    const Node& node = network.graph.nodes[index];
    if (network.scales.contains(node.inputs[0])) {
      network.int8_nodes[index] = quantization_for(node, network.scales[node.inputs[0]]);
      // An unrounded residual would keep TensorRT from fusing the sum into the convolution.
      if (node.inputs.size() > 1 && network.scales.contains(node.inputs[1]))
        network.int8_nodes[index].residual_scale = network.scales[node.inputs[1]];
    } else {
      unseen = true;
    }
  }
  if (unseen) log_warning("nothing was detected in the calibration images, so a head is not INT8");
  mend_int8(model, samples, network);
  choose_fp16(model, samples, network);
  keep_int8_chains(network);
}

void adopt_qat(Network& network) {
  for (size_t index = 0; index < network.graph.nodes.size(); ++index) {
    const Node& node = network.graph.nodes[index];
    if (as_product(*node.op) == nullptr) continue;
    const Tensor& range = as_product(*node.op)->owner.input_range;
    if (!range.defined() || !(range.item<float>() > 0)) continue;
    const float scale = range.item<float>() / kInt8Steps;
    network.int8_nodes[index] = quantization_for(node, scale);
    network.scales[node.inputs[0]] = std::max(network.scales[node.inputs[0]], scale);
  }
}

}  // namespace maskwright::exporting
