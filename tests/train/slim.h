#pragma once

#include <maskwright/data/loader.h>
#include <maskwright/data/shapes.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/model.h>
#include <maskwright/tests/support/files.h>
#include <maskwright/train/run/defaults.h>

namespace maskwright::testing {

/// Five narrow convolutions with BatchNorm, so that a step takes milliseconds.
class SlimBackbone : public Backbone {
 public:
  /// Applied to the finest map that the heads use, to plant a fault.
  static inline std::function<Tensor(const Tensor&)> tamper;

  SlimBackbone() {
    for (const char* name : {"stem", "stage1", "stage2", "stage3", "stage4"}) {
      const ConvOptions options{.in = convs_.empty() ? 3 : 8,
                                .out = 8,
                                .kernel = 3,
                                .stride = 2,
                                .norm = true,
                                .activation = Activation::kRelu};
      convs_.push_back(register_module(name, std::make_shared<Conv>(options)));
    }
  }

  std::vector<Tensor> forward(const Tensor& x) override {
    std::vector<Tensor> maps;
    for (const auto& conv : convs_) {
      maps.push_back(conv->forward(maps.empty() ? x : maps.back()));
      if (tamper && maps.size() == 2) maps.back() = tamper(maps.back());
    }
    return maps;
  }

  [[nodiscard]] std::vector<int64_t> channels() const override { return {8, 8, 8, 8, 8}; }

 private:
  std::vector<std::shared_ptr<Conv>> convs_;
};

/// A few generated images, and the full spec of a slim model for them.
struct SlimTask {
  explicit SlimTask(const std::vector<std::string>& overrides = {}) {
    register_backbone("slim", [](const ModelSpec&) { return std::make_shared<SlimBackbone>(); });
    write_shapes(folder.path(), {.train_images = 12, .val_images = 2, .height = 64, .width = 64});
    spec = load_spec(
        folder.write("tiny.yaml", read_file("tests/support/tiny.yaml")),
        {"model.backbone=slim", "model.fpn.channels=8", "model.mask_head.channels=8",
         "model.mask_resolution=8", "model.rois_per_image=16", "model.box_head.fc_channels=16"});
    apply_overrides(spec, overrides);
    data = load_dataset(spec, spec.data.train);
    spec = with_defaults(spec, data, {.gpu = false});
  }
  SlimTask(const SlimTask&) = delete;
  SlimTask& operator=(const SlimTask&) = delete;
  ~SlimTask() { SlimBackbone::tamper = nullptr; }

  [[nodiscard]] std::shared_ptr<Model> model() const { return build_model(spec, data.classes); }
  [[nodiscard]] Arrays batch(const LoaderOptions& options = {}) const {
    return Loader(spec, data, options).next().arrays;
  }

  TemporaryFolder folder;
  Spec spec;
  Dataset data;
};

}  // namespace maskwright::testing
