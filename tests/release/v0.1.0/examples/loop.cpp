// A loop of one's own, with another loss and a LibTorch optimizer:
// example-loop SPEC MODEL [key=value ...]
#include <torch/optim/adamw.h>

#include <iostream>

#include <maskwright/core/ops/device.h>
#include <maskwright/data/loader.h>
#include <maskwright/train/objective.h>
#include <maskwright/train/run/defaults.h>

int main(int argc, char** argv) {
  using namespace maskwright;
  if (argc < 3) return 2;
  Spec spec = load_spec(argv[1], {argv + 3, argv + argc});
  const at::Device device = open_device(spec.device);
  const Dataset data = load_dataset(spec, spec.data.train, {.training = true});
  spec = with_defaults(spec, data, {.gpu = device.is_cuda()});

  const std::shared_ptr<Model> model = build_model(spec, data.classes);
  load_pretrained(*model);
  model->to(device);
  model->train();
  const Objective objective = make_objective(*model);
  torch::optim::AdamW optimizer(model->parameters(), *spec.train.learning_rate);
  Loader loader(spec, data, {.batch_size = *spec.train.batch_size});

  // The added loss holds the backbone near the weights that it started from.
  const std::vector<Tensor> weights = model->backbone->parameters();
  std::vector<Tensor> start;
  for (const Tensor& weight : weights) start.push_back(weight.detach().clone());

  for (int64_t step = 1; step <= *spec.train.steps; ++step) {
    Tensors batch = to_tensors(loader.next().arrays);
    for (auto& [name, tensor] : batch) tensor = tensor.to(device);

    Tensor drift = at::zeros({}, device);
    for (size_t i = 0; i < weights.size(); ++i)
      drift = drift + (weights[i] - start[i]).square().sum();
    Tensor total = 0.01 * drift;
    for (const auto& [name, loss] : objective(batch)) total = total + loss;

    optimizer.zero_grad();
    total.backward();
    optimizer.step();
    std::cout << "step " << step << " loss " << total.item<float>() << " drift "
              << drift.item<float>() << '\n';
  }
  write_checkpoint(argv[2], to_checkpoint(*model));
}
