#include <torch/autograd.h>

#include <maskwright/core/io/safetensors.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/model_predictor.h>
#include <maskwright/models/recorder.h>
#include <maskwright/tests/support/files.h>
#include <maskwright/tests/support/tiny_model.h>

using namespace maskwright;
using namespace maskwright::testing;

TEST_CASE("a predictor gives what the plain model gives, batch after batch") {
  Spec spec = tiny_detector_spec();
  spec.precision = Precision::kFp32;
  const auto model = tiny_detector(spec);
  model->eval();
  const auto predictor = make_predictor(*model, 3);
  const ExecutionScope plain({.fused = false});
  for (int call = 0; call < 3; ++call) {  // On a GPU: a plain run, the capture and a replay.
    const Tensor images = tiny_batch().at("images").roll(call, 0);
    const Tensors got = to_tensors(predictor->predict(to_array(images)).get());
    const Tensors wanted = model->predict(images);
    REQUIRE(wanted.at("scores").min().item<float>() > 0.2);
    for (const auto& [name, tensor] : wanted) {
      CAPTURE(call, name);
      CHECK(distance(got.at(name), tensor) < 1e-3);
    }
  }
}

TEST_CASE("a tensor that no block made is reported") {
  struct Sloppy : Backbone {
    bool in_place;
    std::shared_ptr<Conv> stem =
        register_module("stem", std::make_shared<Conv>(ConvOptions{3, 8, 3, 2}));
    explicit Sloppy(bool in_place) : in_place(in_place) {}
    std::vector<Tensor> forward(const Tensor& x) override {
      std::vector<Tensor> maps{in_place ? stem->forward(x).relu_() : stem->forward(x).relu()};
      while (maps.size() < 5) maps.push_back(blocks::max_pool(maps.back(), 2, 2));
      return maps;
    }
    std::vector<int64_t> channels() const override { return {8, 8, 8, 8, 8}; }
  };
  const bool in_place = GENERATE(false, true);
  register_backbone("sloppy", [=](const ModelSpec&) { return std::make_shared<Sloppy>(in_place); });
  Spec spec = tiny_detector_spec();
  spec.model.backbone = "sloppy";
  CHECK_THROWS_WITH(
      record(*tiny_detector(spec)),
      Mentions(in_place ? "changed in place" : "no block made") && Mentions("backbone.stem"));
}

TEST_CASE("a checkpoint with other classes gives all but the class layers") {
  const TemporaryFolder folder;
  Spec spec = tiny_detector_spec();
  const auto source = tiny_detector(spec);
  write_checkpoint(folder / "source.safetensors", to_checkpoint(*source));
  spec.model.pretrained = folder / "source.safetensors";
  spec.seed += 1;
  for (const Classes& classes :
       {source->classes, Classes{{{"1"}, "cat"}, {{"2"}, "dog"}}, Classes{{{"1"}, "cat"}}}) {
    const auto model = build_model(spec, classes);
    load_pretrained(*model);
    const Tensors old = named_tensors(*source);
    for (const auto& [name, tensor] : named_tensors(*model)) {
      CAPTURE(name);
      CHECK(same(tensor, old.at(name)) ==
            (classes == source->classes || !model->is_class_tensor(name)));
    }
  }
}

TEST_CASE("backbone weights load by their published names, or are refused by name") {
  const TemporaryFolder folder;
  Spec spec = tiny_detector_spec();
  const auto source = tiny_detector(spec);
  const size_t naming = GENERATE(0, 1);
  Safetensors file;
  for (const auto& [name, tensor] : named_tensors(*source->backbone)) {
    file.tensors[source->backbone->published_names(name).at(naming)] = to_array(tensor);
  }
  spec.model.pretrained = folder / "backbone.safetensors";
  write_safetensors(spec.model.pretrained, file);
  spec.model.all_projections = true;  // The added projections must change nothing.
  const auto model = build_model(spec, source->classes);
  load_pretrained(*model);
  source->eval();
  model->eval();
  const Tensor x = at::randn({1, 3, 64, 64});
  CHECK(distance(model->backbone->forward(x).back(), source->backbone->forward(x).back()) < 1e-4);

  spec.model.backbone = "resnet18";
  CHECK_THROWS_WITH(load_pretrained(*build_model(spec, source->classes)),
                    Mentions("weights for resnet10"));
}

TEST_CASE("a checkpoint whose tensors do not fit its spec is refused") {
  Checkpoint checkpoint = to_checkpoint(*tiny_detector(tiny_detector_spec()));
  const std::string name = GENERATE("backbone.stem.norm.bias", "box_head.classes.bias");
  checkpoint.weights[name] = Array::zeros(DType::kFloat32, {2});
  CHECK_THROWS_WITH(load_model(checkpoint), Mentions(name));
}

TEST_CASE("a ResNet's later maps depend on the earlier ones that it returns") {
  const auto backbone = make_backbone({.backbone = "resnet50"});
  at::manual_seed(0);
  for (const auto& item : backbone->named_parameters()) {
    if (item.key().ends_with("norm.weight")) item.value().detach().fill_(0.5);
  }
  backbone->eval();
  const Tensor x = at::randn({1, 3, 32, 32});
  const auto gradient = [&](bool fused) {
    const ExecutionScope scope({.fused = fused, .accumulate_in_place = true});
    const std::vector<Tensor> maps = backbone->forward(x);
    return torch::autograd::grad({maps[4].square().sum()}, {maps[3]})[0];
  };
  CHECK(distance(gradient(true), gradient(false)) < 1e-3);
}
