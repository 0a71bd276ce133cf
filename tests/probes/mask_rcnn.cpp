// probe-mask-rcnn CHECKPOINT OUT [key=value ...]: what a model makes of the first two images of
// data.train, as a safetensors file. It holds batch/NAME, and under plain/ and fused/ the
// detections and, if train.steps is set, one training pass: its samples, losses and gradients.
#include <maskwright/core/io/safetensors.h>
#include <maskwright/data/loader.h>
#include <maskwright/tasks/mask_rcnn/objective.h>

namespace maskwright {
namespace {

Tensors run(const Checkpoint& checkpoint, const Tensors& batch) {
  const auto model = std::dynamic_pointer_cast<MaskRcnn>(load_model(checkpoint));
  Tensors found;
  {
    const torch::NoGradGuard no_gradient;
    found = model->predict(batch.at("images"));
  }
  if (!checkpoint.spec.train.steps) return found;
  model->train();
  const TrainStep pass = mask_rcnn_pass(*model, batch, nullptr);
  found["anchor_indices"] = pass.heads.at("rpn").targets.at("indices");
  found["anchor_labels"] = pass.heads.at("rpn").targets.at("labels");
  found["roi_boxes"] = pass.heads.at("box_head").rois.boxes;
  found["roi_labels"] = pass.heads.at("box_head").targets.at("labels");
  if (model->mask_head) found["mask_targets"] = pass.heads.at("mask_head").targets.at("masks");
  Tensor total = at::zeros({});
  for (const auto& [name, loss] : pass.losses) {
    found["loss/" + name] = loss;
    total = total + loss;
  }
  total.backward();
  for (const auto& [name, tensor] : named_tensors(*model)) {
    if (tensor.grad().defined()) found["gradient/" + name] = tensor.grad();
  }
  return found;
}

}  // namespace
}  // namespace maskwright

int main(int argc, char** argv) {
  using namespace maskwright;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::filesystem::path out = arguments.at(1);
  Checkpoint checkpoint = read_checkpoint(arguments[0]);
  Spec& spec = checkpoint.spec;
  apply_overrides(spec, {arguments.begin() + 2, arguments.end()});
  const Dataset dataset = load_dataset(spec, spec.data.train, {.classes = checkpoint.classes});
  const Arrays batch = Loader(spec, dataset, {.batch_size = 2, .augment = false}).next().arrays;

  Safetensors dump;
  for (const auto& [name, array] : batch) dump.tensors["batch/" + name] = array;
  for (const bool fused : {false, true}) {
    const ExecutionScope scope({.fused = fused});
    for (const auto& [name, tensor] : run(checkpoint, to_tensors(batch))) {
      dump.tensors[(fused ? "fused/" : "plain/") + name] = to_array(tensor.detach());
    }
  }
  write_safetensors(out, dump);
}
