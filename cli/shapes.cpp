#include <memory>

#include <maskwright/cli/verbs.h>
#include <maskwright/core/log.h>
#include <maskwright/data/shapes.h>

namespace maskwright::cli {

void describe_shapes(CLI::App& app) {
  struct Flags {
    std::string output;
    ShapesOptions options;
  };
  const auto flags = std::make_shared<Flags>();
  ShapesOptions& options = flags->options;
  app.description("Generates a small data set of circles, squares and triangles.");
  app.option_defaults()->always_capture_default();
  app.add_option("-o,--output", flags->output,
                 "Folder for images/, masks/, train.json and val.json")
      ->required();
  app.add_option("--train", options.train_images, "Training images")
      ->check(CLI::Range(1, 1'000'000));
  app.add_option("--val", options.val_images, "Validation images")->check(CLI::Range(1, 1'000'000));
  app.add_option("--height", options.height, "Image height")->check(CLI::Range(16, 16'384));
  app.add_option("--width", options.width, "Image width")->check(CLI::Range(16, 16'384));
  app.add_option("--objects", options.max_objects, "Most objects in one image")
      ->check(CLI::Range(1, 10'000));
  app.add_option("--seed", options.seed, "The same seed gives the same data");
  app.callback([flags] {
    write_shapes(flags->output, flags->options);
    log_info("wrote {} training and {} validation images to {}", flags->options.train_images,
             flags->options.val_images, flags->output);
  });
}

}  // namespace maskwright::cli
