// A head that predicts one more number for each object, here the `depth` that its annotation has:
// example-head SPEC DIR IMAGE [key=value ...]
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <iostream>

#include <maskwright/export/export.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/roi_head.h>
#include <maskwright/runtime/onnx_predictor.h>
#include <maskwright/runtime/predict.h>
#include <maskwright/train/train.h>

using namespace maskwright;

namespace {

class DepthHead : public RoiHead {
 public:
  /// Its keys are model.heads.depth.hidden and model.heads.depth.loss_weight.
  explicit DepthHead(HeadSpec& keys) : weight_(keys.number("loss_weight", 1)) {
    const int width = keys.integer("hidden", 64);
    hidden_ = register_module("hidden", std::make_shared<Linear>(LinearOptions{
                                            keys.channels, width, kSide, Activation::kRelu}));
    value_ = register_module("value", std::make_shared<Linear>(LinearOptions{width, 1}));
  }

  [[nodiscard]] int pool_size() const override { return kSide; }

  Tensors forward(const Tensor& pooled, const Rois& /*rois*/) override {
    return {{"depth", value_->forward(hidden_->forward(pooled))}};  // [N * R, 1]
  }

  [[nodiscard]] Tensors targets(const Rois& rois, const Tensors& batch) const override {
    const Tensor depth =
        rois.gather(batch.at("attributes")).select(2, 0);  // NaN where there is none.
    return {{"depth", depth.nan_to_num()}, {"valid", rois.valid & depth.isfinite()}};
  }

  [[nodiscard]] Tensors losses(const Tensors& outputs, const Tensors& targets,
                               const Rois& rois) const override {
    const Tensor error = outputs.at("depth").flatten() - targets.at("depth").flatten();
    return {{"depth", weight_ * rois.mean(error.abs())}};
  }

 private:
  static constexpr int kSide = 3;
  double weight_;
  std::shared_ptr<Linear> hidden_, value_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  register_roi_head("depth", [](HeadSpec& keys) { return std::make_shared<DepthHead>(keys); });
  Spec spec = load_spec(argv[1], {argv + 4, argv + argc});
  spec.model.heads.try_emplace("depth");
  spec.data.attributes = {"depth"};
  const std::filesystem::path folder = argv[2];

  const TrainResult result = train(spec, {.run_dir = folder / "run"});
  export_model(read_checkpoint(result.best), {.output = folder / "depth.onnx"});

  cv::Mat image = cv::imread(argv[3]);
  cv::cvtColor(image, image, cv::COLOR_BGR2RGB);
  const auto predictor = make_onnx_predictor(folder / "depth.onnx");
  for (const Detection& object : predict(*predictor, image).detections) {
    std::cout << predictor->classes()[object.category].name << ' ' << object.score << ' '
              << object.extras.at("depth")[0] << '\n';
  }
}
