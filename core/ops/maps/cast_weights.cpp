#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/maps/cast_weights.h>

namespace maskwright::ops {
namespace {

using kernels::kLanes;

thread_local WeightCache* cache = nullptr;

/// source: with a packed weight.
kernels::FoldWeights folding(const ConvWeights& source, const CastWeights& cast) {
  const int64_t items = cast.weight.numel() / kLanes;
  return {items,
          element_of(cast.weight),
          static_cast<int>(items / cast.weight.size(0)),
          cast.bias.defined() ? extent(cast.bias, 0) : 0,
          pointer<float>(source.weight),
          pointer<float>(source.bias),
          stored(source.norm),
          pointer(cast.weight),
          pointer(cast.bias)};
}

/// Rises whenever an op changes one of them in place.
int64_t version_of(const ConvWeights& source) {
  const NormTensors& norm = source.norm;
  int64_t sum = 0;
  for (const Tensor* tensor :
       {&source.weight, &source.bias, &norm.weight, &norm.bias, &norm.mean, &norm.variance})
    sum += tensor->defined() && !tensor->is_inference() ? tensor->_version() : 0;
  return sum;
}

kernels::MirrorWeights mirroring(const CastWeights& cast) {
  const Tensor& weight = cast.weight;
  return {weight.numel() / kLanes / kLanes,
          element_of(weight),
          extent(weight, 0),
          extent(weight, 2) * extent(weight, 3),
          extent(weight, 1),
          pointer(weight),
          pointer(cast.mirrored)};
}

}  // namespace

kernels::StoredNorm stored(const NormTensors& norm) {
  return {pointer<float>(norm.weight), pointer<float>(norm.bias), pointer<float>(norm.mean),
          pointer<float>(norm.variance), static_cast<float>(norm.epsilon)};
}

CastWeights cast_weights(const ConvLayer& layer, const Tensor& like, bool mirrored) {
  ConvWeights source = layer.weights;
  const bool has_bias = layer.rectify || source.bias.defined() || source.norm.weight.defined();
  WeightCache::Entry fresh;
  WeightCache::Entry* entry = &fresh;
  source.weight = packed(source.weight.detach());
  if (cache != nullptr && pointer(source.weight) == pointer(layer.weights.weight)) {
    const auto found =
        cache->entries_.find(parameter_behind(layer.weights.weight).unsafeGetTensorImpl());
    // An entry serves the first way in which its weight was used.
    const auto fits = [&](const WeightCache::Entry& known) {
      return !known.cast.weight.defined() ||
             (known.cast.weight.dtype() == like.dtype() && known.cast.bias.defined() == has_bias &&
              pointer(known.source.weight) == pointer(source.weight) &&
              known.source.bias.is_same(source.bias) &&
              known.source.norm.weight.is_same(source.norm.weight));
    };
    if (found != cache->entries_.end() && fits(found->second)) entry = &found->second;
  }

  CastWeights& cast = entry->cast;
  const auto sizes = source.weight.sizes();
  if (!cast.weight.defined()) {
    const CastWeights made{
        empty_map(sizes, like),
        has_bias ? at::empty({sizes[layer.geometry.transposed ? 1 : 0]}, like.options())
                 : Tensor()};
    launch(like.device(), folding(source, made));
    entry->source = source;
    cast = made;
  } else if (entry->version != version_of(source)) {  // A program's forward pass has changed them.
    launch(like.device(), folding(source, cast));
    if (cast.mirrored.defined()) launch(like.device(), mirroring(cast));
  }
  entry->version = version_of(source);
  if (mirrored && !cast.mirrored.defined()) {
    cast.mirrored = empty_map({sizes[1], sizes[0], sizes[2], sizes[3]}, like);
    launch(like.device(), mirroring(cast));
  }
  return cast;
}

ConvWeights derived_weights(const Tensor& key, const std::function<ConvWeights()>& make) {
  if (cache == nullptr || cache->changing_ || !cache->entries_.contains(key.unsafeGetTensorImpl()))
    return make();
  ConvWeights& derived = cache->entries_.at(key.unsafeGetTensorImpl()).derived;
  if (!derived.weight.defined()) {
    derived = make();
    derived.weight = packed(derived.weight).detach();
    cache->entries_.try_emplace(parameter_behind(derived.weight).unsafeGetTensorImpl());
  }
  return derived;
}

WeightCache::WeightCache(const std::vector<Tensor>& parameters) {
  for (const Tensor& parameter : parameters) entries_.try_emplace(parameter.unsafeGetTensorImpl());
}

void WeightCache::refresh() {
  changing_ = true;
  struct Jobs {
    at::Device device = at::kCPU;
    std::vector<kernels::FoldWeights> folds;
    std::vector<kernels::MirrorWeights> mirrors;
  };
  std::map<at::ScalarType, Jobs> by_type;
  for (auto& [key, entry] : entries_) {
    const CastWeights& cast = entry.cast;
    if (!cast.weight.defined()) continue;
    entry.version = version_of(entry.source);
    Jobs& jobs = by_type[cast.weight.scalar_type()];
    jobs.device = cast.weight.device();
    jobs.folds.push_back(folding(entry.source, cast));
    if (cast.mirrored.defined()) jobs.mirrors.push_back(mirroring(cast));
  }
  for (const auto& [type, jobs] : by_type) {
    launch_all(jobs.device, jobs.folds);
    launch_all(jobs.device, jobs.mirrors);
  }
}

WeightCache::Scope::Scope(WeightCache& own) : outer_(std::exchange(cache, &own)) {}
WeightCache::Scope::~Scope() { cache = outer_; }

}  // namespace maskwright::ops
