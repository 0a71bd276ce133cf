// What a program that links the library may count on.
#include <ATen/ATen.h>
#include <opencv2/imgproc.hpp>

#include <csignal>

#include <maskwright/core/error.h>
#include <maskwright/core/ops/gpu_features.h>
#include <maskwright/core/ops/maps/cudnn_fusion.h>
#include <maskwright/eval/draw.h>
#include <maskwright/eval/evaluate.h>
#include <maskwright/export/export.h>
#include <maskwright/models/model_predictor.h>
#include <maskwright/runtime/predict.h>
#include <maskwright/tests/support/tensors.h>
#include <maskwright/tests/train/slim.h>
#include <maskwright/train/train.h>

namespace maskwright {
namespace {

using testing::SlimBackbone;
using testing::SlimTask;

constexpr const char* kTrained = "tests/release/v0.1.0/pruned.safetensors";

cv::Mat shapes_image() {
  return read_image({.bytes = {"tests/release/v0.1.0/images/val/0041.png"}});
}

TEST_CASE("a checkpoint from a GPU that is not here predicts on what there is") {
  const testing::TemporaryFolder folder;
  Checkpoint checkpoint = read_checkpoint(kTrained);
  checkpoint.spec.device = "cuda:77";
  write_checkpoint(folder / "model", checkpoint);
  checkpoint = read_checkpoint(folder / "model");
  CHECK(predict(*make_predictor(checkpoint, 1), shapes_image()).detections.at(0).score > 0.8);

  apply_overrides(checkpoint.spec, {"device=cuda:77"});
  CHECK_THROWS_AS(make_predictor(checkpoint, 1), InputError);
}

TEST_CASE("predict takes the images that the loader takes") {
  const auto predictor = make_predictor(read_checkpoint(kTrained), 1);
  const cv::Mat rgb = shapes_image();
  const Detections wanted = predict(*predictor, rgb).detections;
  REQUIRE(wanted.at(0).score > 0.8);
  cv::Mat rgba;
  cv::cvtColor(rgb, rgba, cv::COLOR_RGB2RGBA);
  for (const cv::Mat& bytes : {rgb, rgba}) {
    cv::Mat deep;
    bytes.convertTo(deep, CV_16U, 257);
    for (const cv::Mat& image : {bytes, deep}) {
      CHECK((predict(*predictor, image).detections == wanted));
      CHECK(cv::norm(draw_detections(image, wanted, predictor->classes()),
                     draw_detections(rgb, wanted, predictor->classes())) == 0);
    }
  }
  CHECK_THROWS_AS(predict(*predictor, cv::Mat()), InputError);
  CHECK_THROWS_AS(predict(*predictor, cv::Mat(8, 8, CV_8UC(5))), InputError);
}

TEST_CASE("train leaves LibTorch's flags and the signal handlers as they were") {
  const SlimTask slim({"train.steps=30000", "device=auto"});
  at::Context& context = at::globalContext();
  context.setBenchmarkCuDNN(false);
  context.setAllowTF32CuDNN(true);
  cv::setNumThreads(2);
  std::signal(SIGHUP, SIG_DFL);
  bool tuned = false;
  train(slim.spec, {.run_dir = slim.folder / "run", .callback = [&](const Progress&) {
                      tuned = context.benchmarkCuDNN();
                      return false;
                    }});
  CHECK(tuned);
  CHECK_FALSE(context.benchmarkCuDNN());
  CHECK(context.allowTF32CuDNN());
  CHECK(cv::getNumThreads() == 2);
  CHECK(std::signal(SIGHUP, SIG_DFL) == SIG_DFL);
  context.setAllowTF32CuDNN(false);
}

TEST_CASE("a run that fails in the middle of a step saves the steps before it") {
  const SlimTask slim({"train.steps=8", "train.log_every=1", "train.accumulate=2"});
  const auto weights = [&](const char* run) {
    return to_tensors(read_checkpoint(slim.folder / run / "last.safetensors").weights);
  };
  train(slim.spec, {.run_dir = slim.folder / "whole"});

  TrainOptions options{.run_dir = slim.folder / "broken"};
  SECTION("as memory runs out") {
    options.callback = [](const Progress& progress) {
      if (progress.step < 3) return true;
      SlimBackbone::tamper = [calls = 0](const Tensor& map) mutable {
        if (++calls == 2) throw std::bad_alloc();
        return map;
      };
      return true;
    };
    CHECK_THROWS_WITH(train(slim.spec, options), Mentions("too little free memory"));
    SlimBackbone::tamper = nullptr;
  }
  SECTION("as its callback throws") {
    options.callback = [](const Progress& progress) {
      return progress.step < 3 ? true : throw std::logic_error("the host's own");
    };
    CHECK_THROWS_AS(train(slim.spec, options), std::logic_error);
  }
  CHECK(read_checkpoint(options.run_dir / "last.safetensors").notes.at("step") == "3");
  train(slim.spec, {.run_dir = options.run_dir});
  const Tensors resumed = weights("broken");
  for (const auto& [name, tensor] : weights("whole")) CHECK(resumed.at(name).equal(tensor));
}

TEST_CASE("the library's writers keep what a model was made from") {
  const SlimTask slim;
  const Checkpoint checkpoint = to_checkpoint(*slim.model());
  const std::filesystem::path labels = slim.folder / "val.json";
  const std::string before = read_file(labels);
  const Dataset val = load_dataset(slim.spec, slim.spec.data.val);
  const Evaluation evaluation = evaluate(*make_predictor(checkpoint, 2), val);
  for (const auto& file :
       {labels, slim.folder / "tiny.yaml", slim.folder / "images/val/0013.png"}) {
    CHECK_THROWS_AS(write_checkpoint(file, checkpoint), InputError);
    CHECK_THROWS_AS(write_figures(file, evaluation), InputError);
    CHECK_THROWS_AS(export_model(checkpoint, {.output = slim.folder / "a.onnx", .engine = {file}}),
                    InputError);
  }
  CHECK(read_file(labels) == before);

  write_checkpoint(slim.folder / "model", checkpoint);
  write_checkpoint(slim.folder / "model", read_checkpoint(slim.folder / "model"));
}

TEST_CASE("a predictor keeps its graph on other threads", "[gpu]") {
  if (!testing::find_gpu()) return;
  const SlimTask slim({"device=cuda"});
  const auto predictor = make_predictor(*slim.model(), 2);
  const Array images = slim.batch().at("images");
  int passes = 0;
  SlimBackbone::tamper = [&](const Tensor& map) { return ++passes, map; };
  const Tensor first = to_tensor(predictor->predict(images).get().at("scores"));
  REQUIRE(first.max().item<float>() > 0);
  for (int call = 0; call < 6; ++call) {
    const Arrays outputs =
        std::async(std::launch::async, [&] { return predictor->predict(images).get(); }).get();
    CHECK(to_tensor(outputs.at("scores")).allclose(first));
  }
  CHECK(passes == 3);  // Plainly on two threads, and once for the capture.
}

TEST_CASE("a layer that cuDNN refuses leaves the others fused", "[gpu]") {
  const auto gpu = testing::find_gpu();
  if (!gpu) return;
  const auto map = [&](at::IntArrayRef sizes) {
    return at::randn(sizes, at::dtype(at::kHalf).device(*gpu))
        .contiguous(at::MemoryFormat::ChannelsLast);
  };
  const Tensor bias = map({1, 16, 1, 1}).flatten();
  CHECK_FALSE(
      ops::cudnn_rectified(map({1, 24, 9, 9}), {map({16, 16, 3, 3}), bias}, {}, {}).defined());
  CHECK(ops::cudnn_rectified(map({1, 16, 9, 9}), {map({16, 16, 3, 3}), bias}, {}, {}).defined() ==
        gpu_has(*gpu, GpuFeature::kFusion));
}

}  // namespace
}  // namespace maskwright
