// NMS and multi-level RoIAlign without a model: example-roi_ops
#include <ATen/ATen.h>

#include <iostream>

#include <maskwright/core/ops/device.h>
#include <maskwright/core/ops/nms.h>
#include <maskwright/core/ops/roi_align.h>

int main() {
  using namespace maskwright;
  const auto on_device = at::TensorOptions(open_device("auto")).dtype(at::kFloat);

  // The pyramid of one image of 512 by 512. Each level is filled with its number.
  std::vector<Tensor> pyramid;
  for (int level = 2; level <= 5; ++level) {
    const int side = 512 >> level;
    pyramid.push_back(at::full({1, 8, side, side}, level, on_device).requires_grad_());
  }
  // [1 image, 3 boxes, x1 y1 x2 y2], best first.
  const Tensor boxes =
      at::tensor({10, 10, 60, 60, 12, 12, 62, 62, 20, 20, 500, 500}, on_device).view({1, 3, 4});
  const Tensor scores = at::tensor({0.9, 0.8, 0.7}, on_device).view({1, 3});

  // Shapes never change: a suppressed box keeps its slot and scores -infinity.
  const Tensor kept = ops::nms(boxes, scores, /*labels=*/{}, /*threshold=*/0.5).isfinite();
  const Tensor pooled = ops::roi_align(pyramid, boxes, {.output_size = 7});  // [3, 8, 7, 7]
  pooled.sum().backward();

  for (int64_t box = 0; box < 3; ++box) {
    std::cout << "box " << box << (kept[0][box].item<bool>() ? " kept" : " suppressed")
              << ", pooled from level " << pooled[box].mean().item<float>() << '\n';
  }
  std::cout << "gradient on level 5: " << pyramid[3].grad().sum().item<float>() << '\n';
}
