#include <ATen/ATen.h>

#include <maskwright/core/error.h>
#include <maskwright/models/backbones/chain.h>
#include <maskwright/models/recorder.h>
#include <maskwright/models/unet.h>
#include <maskwright/tests/support/catch.h>
#include <maskwright/train/objective.h>

namespace maskwright {
namespace {

const Classes kTwo{{{"0"}, "background"}, {{"1"}, "polyp"}};
const Classes kThree{{{"0"}, "background"}, {{"1"}, "disc"}, {{"2"}, "square"}};

Spec unet_spec(const std::string& backbone) {
  Spec spec{.task = TaskKind::kUnet};
  spec.model.backbone = backbone;
  spec.model.pretrained = "none";
  return spec;
}

Tensors random_batch() {
  at::manual_seed(7);
  return {{"images", at::randint(256, {2, 32, 64, 3}, at::kByte)},
          {"labels", at::randint(2, {2, 32, 64}, at::kByte)}};
}

TEST_CASE("every encoder labels grey images of any size, and gives five maps") {
  Spec spec = unet_spec(GENERATE("resnet10", "vgg16", "efficientnet_b0", "shufflenet",
                                 "vanilla_unet", "vanilla_unet_dynamic"));
  INFO(spec.model.backbone);
  spec.model.input_channels = 1;
  const auto model = build_model(spec, kThree);
  for (const auto& [height, width] : {std::pair<int64_t, int64_t>{16, 48}, {28, 33}}) {
    const Graph graph = record(*model, at::zeros({1, height, width, 1}, at::kByte));
    CHECK(graph.shapes[graph.outputs.at(0).second] == std::vector<int64_t>{1, height, width});
  }

  model->eval();
  const at::NoGradGuard no_grad;
  const std::vector<Tensor> maps = model->backbone->forward(at::zeros({1, 1, 32, 32}));
  REQUIRE(maps.size() == 5);
  for (size_t i = 0; i < maps.size(); ++i) {
    CHECK(maps[i].sizes().vec() ==
          std::vector<int64_t>{1, model->backbone->channels()[i], 16 >> i, 16 >> i});
  }
}

TEST_CASE("a UNet trains all but its frozen blocks and the encoder's frozen BatchNorm") {
  Spec spec = unet_spec(GENERATE("resnet10", "vgg16", "efficientnet_b0", "shufflenet"));
  spec.model.freeze_blocks = {0, 2};
  spec.model.freeze_bn = GENERATE(true, false);
  const auto model = build_model(spec, kTwo);
  const auto frozen = [&](const std::string& name) {
    return name.starts_with("backbone.stem.") || name.starts_with("backbone.stage2.") ||
           (*spec.model.freeze_bn && name.starts_with("backbone.") &&
            name.find(".norm.") != std::string::npos);
  };
  model->train();
  const Tensors losses = make_objective(*model)(random_batch());
  (losses.at("cross_entropy") + losses.at("dice")).backward();
  for (const auto& parameter : model->named_parameters()) {
    INFO(spec.model.backbone << " " << parameter.key());
    CHECK(parameter->grad().defined() != frozen(parameter.key()));
  }
  for (const auto& buffer : model->named_buffers()) {
    INFO(spec.model.backbone << " " << buffer.key());
    if (buffer.key().ends_with("running_var")) {
      CHECK(buffer->eq(1).all().item<bool>() == frozen(buffer.key()));
    }
  }
}

TEST_CASE("a UNet learns from a teacher, which stays as it is") {
  Spec spec = unet_spec("resnet10");
  const auto student = build_model(spec, kTwo);
  const auto twin = build_model(spec, kTwo);
  student->eval();
  CHECK(make_objective(*student, twin.get())(random_batch()).at("distill").item<float>() ==
        Approx(0).margin(1e-6));

  spec.model.unet.activation = OutputActivation::kSigmoid;
  const auto teacher = build_model(spec, kTwo);
  const Tensor loss = make_objective(*student, teacher.get())(random_batch()).at("distill");
  CHECK(loss.item<float>() > 1e-5);
  loss.backward();
  for (const Tensor& parameter : student->parameters()) CHECK(parameter.grad().defined());
  for (const Tensor& parameter : teacher->parameters()) CHECK(!parameter.grad().defined());

  const auto other = build_model(unet_spec("resnet10"), kThree);
  CHECK_THROWS_WITH(make_objective(*student, other.get()), Mentions("same 2 classes"));
}

TEST_CASE("a UNet refuses settings that do not fit its classes") {
  Spec spec = unet_spec("resnet10");
  CHECK_THROWS_AS(build_model(spec, {kTwo[0]}), InputError);
  spec.model.unet.class_weights = {1, 2};
  CHECK_THROWS_WITH(build_model(spec, kThree), Mentions("class_weights"));
  spec.model.unet = {.activation = OutputActivation::kSigmoid};
  CHECK_THROWS_WITH(build_model(spec, kThree), Mentions("sigmoid"));
}

}  // namespace
}  // namespace maskwright
