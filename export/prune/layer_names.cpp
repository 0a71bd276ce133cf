#include <fmt/ranges.h>

#include <regex>

#include <maskwright/core/log.h>
#include <maskwright/export/prune/layer_names.h>

namespace maskwright::pruning {
namespace {

struct Renaming {
  const char* tao;
  const char* ours;
};

constexpr Renaming kTaoNames[] = {{"conv1", "backbone.stem"},
                                  {R"(l(\d))", "fpn.lateral$1"},
                                  {R"(post_hoc_d(\d))", "fpn.output$1"},
                                  {"p6", "fpn.output5"},
                                  {"fc6", "box_head.fc0"},
                                  {"fc7", "box_head.fc1"},
                                  {"class-predict", "box_head.classes"},
                                  {"box-predict", "box_head.deltas"},
                                  {R"(mask-conv-l(\d+))", "mask_head.conv$1"},
                                  {"mask_fcn_logits", "mask_head.logits"}};

/// TAO's `rpn` needs no entry: it is our module of that name.
std::string our_path(const std::string& name) {
  std::smatch parts;
  for (const Renaming& renaming : kTaoNames) {
    if (std::regex_match(name, parts, std::regex(renaming.tao))) return parts.format(renaming.ours);
  }
  if (std::regex_match(name, parts, std::regex(R"(block_(\d)([a-z])_conv_(\d|shortcut))"))) {
    return fmt::format("backbone.stage{}.{}.{}{}", parts.str(1), parts.str(2)[0] - 'a',
                       parts[3] == "shortcut" ? "" : "conv", parts.str(3));
  }
  return name;
}

}  // namespace

std::set<std::string> find_layers(const Graph& graph, const std::vector<std::string>& names) {
  std::set<std::string> layers;
  for (const Node& node : graph.nodes) {
    if (!node.op->layer.empty()) layers.insert(node.op->layer);
  }
  std::set<std::string> found;
  for (const std::string& name : names) {
    // No name is near so long, and std::regex recurses for each letter.
    const std::string path = name.size() < 256 ? our_path(name) : name;
    bool known = false;
    for (const std::string& layer : layers) {
      if (layer != path && !layer.starts_with(path + ".")) continue;
      found.insert(layer);
      known = true;
    }
    if (!known) {
      refuse("cannot exclude {}: the model has no such layer; it has {}", name,
             fmt::join(layers, ", "));
    }
  }
  return found;
}

}  // namespace maskwright::pruning
