// Predicts with maskwright::runtime alone: example-runtime MODEL IMAGE PICTURE [key=value ...]
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <iostream>

#include <maskwright/runtime/draw.h>
#include <maskwright/runtime/open_model.h>
#include <maskwright/runtime/predict.h>

int main(int argc, char** argv) try {
  using namespace maskwright;
  if (argc < 4) throw InputError("give MODEL IMAGE PICTURE [key=value ...]");
  const auto model = open_model(argv[1], {.overrides = {argv + 4, argv + argc}, .images = 1});
  cv::Mat image = cv::imread(argv[2]);
  if (image.empty()) throw InputError(std::string(argv[2]) + ": cannot be read as an image");
  cv::cvtColor(image, image, cv::COLOR_BGR2RGB);

  const Prediction found = predict(*model, image);
  for (const Detection& object : found.detections) {
    const auto [x, y, width, height] = object.box;
    std::cout << model->classes()[object.category].name << ' ' << object.score << ' ' << x << ' '
              << y << ' ' << width << ' ' << height << '\n';
  }
  const cv::Mat picture = found.labels.empty()
                              ? draw_detections(image, found.detections, model->classes())
                              : draw_labels(image, found.labels);
  cv::cvtColor(picture, image, cv::COLOR_RGB2BGR);
  return cv::imwrite(argv[3], image) ? 0 : 1;
} catch (const maskwright::InputError& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
