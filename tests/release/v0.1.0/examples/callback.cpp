// Trains until the loss is low enough: example-callback SPEC RUN_DIR TARGET_LOSS [key=value ...]
#include <iostream>

#include <maskwright/train/train.h>

int main(int argc, char** argv) {
  using namespace maskwright;
  if (argc < 4) return 2;
  const Spec spec = load_spec(argv[1], {argv + 4, argv + argc});
  const double target = std::stod(argv[3]);

  TrainOptions options{.run_dir = argv[2]};
  options.callback = [&](const Progress& progress) {
    if (progress.kind != Progress::Kind::kTraining) return true;
    std::cout << "step " << progress.step << " loss " << progress.values.at("loss") << '\n';
    return progress.values.at("loss") > target;  // false saves and stops.
  };
  const TrainResult result = train(spec, options);
  std::cout << (result.finished ? "finished" : "stopped") << " at step " << result.step << '\n';
}
