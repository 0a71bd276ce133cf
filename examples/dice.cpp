// Dice in place of the mask loss: example-dice SPEC DIR [key=value ...]
#include <maskwright/models/train_step.h>
#include <maskwright/train/train.h>

using namespace maskwright;

static void use_dice(TrainStep& step) {
  const HeadStep& head = step.heads.at("mask_head");
  const Tensor found = head.outputs.at("logits").sigmoid();  // [N, R, M, M]
  const Tensor truth = head.targets.at("masks");
  const Tensor dice = (2 * (found * truth).sum({2, 3}) + 1) / ((found + truth).sum({2, 3}) + 1);
  step.losses.erase("mask");
  step.losses["dice"] = head.rois.mean(1 - dice);
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  train(load_spec(argv[1], {argv + 3, argv + argc}), {.run_dir = argv[2], .losses = use_dice});
}
