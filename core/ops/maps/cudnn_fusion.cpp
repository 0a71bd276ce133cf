#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <map>
#include <mutex>
#include <set>

#include <maskwright/core/log.h>
#include <maskwright/core/ops/gpu_features.h>
#include <maskwright/core/ops/launch.h>
#include <maskwright/core/ops/maps/cudnn_fusion.h>

namespace maskwright::ops {
namespace {

Tensor call_cudnn(const Tensor& x, const ConvWeights& cast, const ConvGeometry& g,
                  const Tensor& residual) {
  const std::array<int64_t, 2> stride{g.stride, g.stride};
  const std::array<int64_t, 2> padding{g.padding, g.padding};
  const std::array<int64_t, 2> dilation{g.dilation, g.dilation};
  return residual.defined()
             ? at::cudnn_convolution_add_relu(x, cast.weight, residual, 1, cast.bias, stride,
                                              padding, dilation, 1)
             : at::cudnn_convolution_relu(x, cast.weight, cast.bias, stride, padding, dilation, 1);
}

/// Without a residual, ATen has cuDNN add its uninitialized output times 0. A kernel that really
/// multiplies would pass on any NaN in that memory, so this hands it nothing but NaN.
bool passes_trial(const Tensor& like) {
  const auto wave = [&](at::IntArrayRef sizes) {
    const Tensor steps =
        at::arange(c10::multiply_integers(sizes), like.options().dtype(at::kFloat));
    return packed(steps.sin().view(sizes), like.scalar_type());
  };
  const Tensor x = wave({2, 64, 24, 24});
  const ConvWeights cast{wave({64, 64, 3, 3}), wave({64})};
  const Tensor plain = at::relu(at::conv2d(x, cast.weight, cast.bias, 1, 1)).to(at::kFloat);
  (void)at::full_like(x, NAN);  // The allocator gives this block out next.
  const Tensor fused = call_cudnn(x, cast, {.padding = 1}, {}).to(at::kFloat);
  return ((fused - plain).norm() < 0.02 * plain.norm()).item<bool>();
}

class Experience {
 public:
  bool is_sound_on(const Tensor& x) {
    const std::scoped_lock lock(mutex_);
    const auto [entry, first] = sound_.emplace(std::pair(x.get_device(), x.scalar_type()), true);
    if (first && !passes_trial(x)) {
      entry->second = false;
      log_warning("cuDNN's fused convolution and ReLU is wrong on this GPU, so they run apart");
    }
    return entry->second;
  }

  bool has_failed(const std::function<std::string()>& layer) {
    const std::scoped_lock lock(mutex_);
    return !failed_.empty() && failed_.contains(layer());
  }

  void note_failure(const std::string& layer, const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    if (failed_.empty()) {
      log_warning(
          "cuDNN cannot fuse convolution and ReLU in some layers, where they run apart ({})",
          cause_of(error));
    }
    failed_.insert(layer);
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<int64_t, at::ScalarType>, bool> sound_;
  std::set<std::string> failed_;
};

}  // namespace

Tensor cudnn_rectified(const Tensor& x, const ConvWeights& cast, const ConvGeometry& g,
                       const Tensor& residual) {
  static Experience experience;
  if (!gpu_has(x.device(), GpuFeature::kFusion) || g.transposed || g.groups != 1) return {};
  const auto layer = [&] {
    return fmt::format(
        "{} {} {} {}", x.toString(), fmt::join(x.sizes(), ","), fmt::join(cast.weight.sizes(), ","),
        std::tuple(x.get_device(), g.stride, g.padding, g.dilation, residual.defined()));
  };
  try {
    if (experience.has_failed(layer) || !experience.is_sound_on(x)) return {};
    return call_cudnn(x, cast, g, residual);
  } catch (const std::exception& error) {
    if (is_out_of_memory(error)) throw;
    experience.note_failure(layer(), error);
    return {};
  }
}

}  // namespace maskwright::ops
