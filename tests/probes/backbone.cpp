// probe-backbone NAME WEIGHTS IN OUT: the backbone's maps of the tensor `x`, on both paths.
#include <torch/utils.h>

#include <maskwright/core/io/safetensors.h>
#include <maskwright/models/model.h>

int main(int argc, char** argv) {
  using namespace maskwright;
  if (argc != 5) return 2;
  const auto model =
      build_model({.model = {.backbone = argv[1], .pretrained = argv[2]}}, {{{"1"}, "one"}});
  load_pretrained(*model);
  model->eval();
  const Tensor x = to_tensor(read_safetensors(argv[3]).tensors.at("x"))
                       .contiguous(at::MemoryFormat::ChannelsLast);
  const torch::NoGradGuard no_gradient;
  Tensors maps;
  for (const bool fused : {false, true}) {
    const ExecutionScope scope({.fused = fused});
    for (int i = 0; const Tensor& map : model->backbone->forward(x))
      maps[fmt::format("{}/{}", fused, i++)] = map;
  }
  write_safetensors(argv[4], {.tensors = to_arrays(maps)});
}
