#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

#include <maskwright/core/log.h>
#include <maskwright/export/prune/layer_names.h>
#include <maskwright/export/prune/prune.h>
#include <maskwright/export/prune/speedup.h>
#include <maskwright/export/prune/weights.h>
#include <maskwright/models/model.h>
#include <maskwright/models/recorder.h>

namespace maskwright {
namespace {

using namespace pruning;

void check(const PruneOptions& options) {
  if (options.keep && !(*options.keep > 0 && *options.keep <= 1)) {
    refuse("--keep is {}, but is a share of the FLOPs: above 0 and at most 1, such as 0.5",
           *options.keep);
  }
  if (options.speedup && !(*options.speedup >= 1 && std::isfinite(*options.speedup)))
    refuse("--speedup is {}, but is a factor on the rate: 1 or more, such as 2", *options.speedup);
  if (std::isnan(options.threshold)) refuse("the pruning threshold is not a number");
  if (options.granularity < 1) {
    refuse("the pruning granularity is {}, but must be at least 1", options.granularity);
  }
  if (options.min_filters < 1) {
    refuse("the least number of filters is {}, but must be at least 1", options.min_filters);
  }
}

/// How the arithmetic is shared between the backbone and the heads depends on the image's size.
Graph record_at_full_size(Model& model) {
  const auto& size = model.spec.data.image_size;
  if (!size) return record(model);
  return record(model,
                at::zeros({1, (*size)[0], (*size)[1], model.spec.model.input_channels}, at::kByte));
}

/// Of the parameters of the module `path`, or of the whole model if it is empty.
int64_t count_parameters(const Model& model, const Tensors& weights, const std::string& path) {
  int64_t count = 0;
  for (const auto& parameter : model.named_parameters()) {
    if (path.empty() || parameter.key() == path + ".weight" || parameter.key() == path + ".bias" ||
        parameter.key().starts_with(path + ".norm.")) {
      count += weights.at(parameter.key()).numel();
    }
  }
  return count;
}

void add_costs(PruneResult& result, const Model& model, const ChannelMap& map, const Kept& kept,
               const Tensors& after) {
  const Tensors before = named_tensors(model);
  for (const LayerChannels& layer : map.layers) {
    const auto cost = [&](const Tensors& weights) {
      return ModelCost{count_parameters(model, weights, layer.name),
                       2 * layer.uses * weights.at(layer.name + ".weight").numel()};
    };
    const Tensor& weight = after.at(layer.name + ".weight");
    const bool outputs_first = !layer.transposed || layer.depthwise;
    result.layers.push_back(
        {.name = layer.name,
         .width_before = std::ssize(layer.outputs),
         .width_after = outputs_first ? weight.size(0) : weight.size(1) * layer.groups,
         .before = cost(before),
         .after = cost(after)});
  }
  for (const Work& work : map.other_work) {
    const int64_t width = std::ssize(kept_places(work.outputs, kept));
    result.layers.push_back(
        {.name = work.name,
         .width_before = std::ssize(work.outputs),
         .width_after = width,
         .before = {0, 2 * work.multiply_adds(std::ssize(work.inputs), std::ssize(work.outputs))},
         .after = {0, 2 * work.multiply_adds(std::ssize(kept_places(work.inputs, kept)), width)}});
  }
  for (const PrunedLayer& layer : result.layers) {
    result.before.flops += layer.before.flops;
    result.after.flops += layer.after.flops;
  }
  result.before.parameters = count_parameters(model, before, "");
  result.after.parameters = count_parameters(model, after, "");
}

double share(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

void warn_of_shortfall(const PruneResult& result, const PruneOptions& options) {
  const double kept = share(result.after.flops, result.before.flops);
  if (options.keep && kept > *options.keep) {
    log_warning(
        "{:.3g} of the FLOPs remain, not {}: every layer is excluded or at its least "
        "width; lower -nf or -pg to go further",
        kept, *options.keep);
  } else if (!options.keep && result.after.flops == result.before.flops) {
    log_warning("the threshold {} removes nothing; raise it, or use --keep", options.threshold);
  }
}

}  // namespace

PruneResult prune(const Checkpoint& checkpoint, const PruneOptions& options) {
  check(options);
  if (options.speedup) return cut_for_speed(checkpoint, options);
  PruneResult result = cut_channels(checkpoint, options);
  warn_of_shortfall(result, options);
  return result;
}

PruneResult pruning::cut_channels(const Checkpoint& checkpoint, const PruneOptions& options) {
  const at::NoGradGuard no_grad;
  const std::shared_ptr<Model> model = load_model(checkpoint);
  const Graph graph = record_at_full_size(*model);
  const ChannelMap map = trace_channels(graph, find_layers(graph, options.excluded_layers));
  const Kept kept = select_channels(map, filter_norms(*model, graph, map), options);
  const Tensors weights =
      narrowed_weights(*model, map, kept, removed_constants(*model, graph, map, kept));

  PruneResult result{.checkpoint = {.spec = checkpoint.spec,
                                    .classes = checkpoint.classes,
                                    .weights = to_arrays(weights)}};
  add_costs(result, *model, map, kept, weights);
  assign_weights(*model, weights);
  try {
    try_out(*model);
  } catch (const c10::Error& error) {
    refuse(
        "the pruned model does not run ({}). A layer that passes channels must have its tensors "
        "follow them, and keep no width of its own",
        error.what_without_backtrace());
  }
  return result;
}

std::string to_table(const PruneResult& result) {
  size_t name_width = 5;
  for (const PrunedLayer& layer : result.layers) {
    name_width = std::max(name_width, layer.name.size());
  }
  std::string table = fmt::format("{:<{}}  {:^12}  {:^22}  {:^22}\n", "layer", name_width, "width",
                                  "parameters", "MFLOPs");
  const auto add_row = [&](const std::string& name, const std::string& widths,
                           const ModelCost& before, const ModelCost& after) {
    table += fmt::format("{:<{}}  {:12}  {:9} -> {:9}  {:9.1f} -> {:9.1f}\n", name, name_width,
                         widths, before.parameters, after.parameters,
                         share(before.flops, 1'000'000), share(after.flops, 1'000'000));
  };
  for (const PrunedLayer& layer : result.layers) {
    add_row(layer.name, fmt::format("{:4} -> {:4}", layer.width_before, layer.width_after),
            layer.before, layer.after);
  }
  add_row("total", "", result.before, result.after);
  return table + fmt::format("kept {:.1f}% of the parameters and {:.1f}% of the FLOPs\n",
                             100 * share(result.after.parameters, result.before.parameters),
                             100 * share(result.after.flops, result.before.flops));
}

}  // namespace maskwright
